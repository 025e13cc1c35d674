package rowlatch

import (
	"cmp"
	"context"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// An Observer is told of the start and end of each operation. It is called from
// many goroutines and must not block. Package otelrowlatch has one for
// OpenTelemetry.
type Observer interface {
	// Start returns the context in which the operation runs, derived from ctx.
	Start(ctx context.Context, op Operation) context.Context
	// End is called once for each Start, with the context that Start returned.
	End(ctx context.Context, op Operation, out Outcome)
}

// Operation describes a call to an [Observer].
type Operation struct {
	// Name is one of a small set, such as "update", "tx", "optimistic.update",
	// "lease.lock" for the wait for a lease and "lease.hold" for holding it.
	Name string
	// Table is the table concerned, if any.
	Table string
	// Lock is the name of the lock concerned, if any. Lock names are unbounded in
	// number: keep them out of metric labels.
	Lock string
}

// Outcome says how an [Operation] ended.
type Outcome struct {
	// Err is what the caller gets. For a hold that was lost it matches [ErrLockLost].
	Err error
	// Guard names what refused, or is empty: "lock", "locked", "missing",
	// "exists", "token", "status", "version" or "condition", and from package
	// idempotency "mismatch", "in_progress" or "claim". It is "limit" when a
	// rate limit refuses, which as a rule is no error.
	Guard string
	// Attempts counts the tries, and Conflicts those of them that lost a race.
	Attempts  int
	Conflicts int
	// Wait is the time spent queueing or waiting for a lock, and Hold the time
	// for which a lock was held.
	Wait time.Duration
	Hold time.Duration
	// Group is how many calls shared the commit or the read, this one included. It is 1 for
	// a call on a handle from [DB.Grouped] that ran alone, and 0 on any other handle.
	// For a rate limit it is 0 if the process gave the answer by itself.
	Group int
}

// Observe returns a handle like db that reports to o, as do its transactions
// and the lockers made from it. It replaces db's observer, and nil removes it.
func (db *DB) Observe(o Observer) *DB {
	if o == nil {
		return (*DB)(conn.WithObserver(db.handle(), nil))
	}
	return (*DB)(conn.WithObserver(db.handle(), func(ctx context.Context, op conn.Operation) (context.Context, func(conn.Outcome)) {
		ctx = o.Start(ctx, Operation(op))
		return ctx, func(out conn.Outcome) {
			out.Guard = cmp.Or(errs.KindOf(out.Err).Label(), out.Guard)
			o.End(ctx, Operation(op), Outcome(out))
		}
	}))
}
