package rowlatch

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// A TxOption configures [InTx].
type TxOption func(*txOptions) error

type txOptions conn.TxOptions

// Isolation sets the transaction's isolation level. The default is the
// server's. SQLite is always serializable.
func Isolation(level sql.IsolationLevel) TxOption {
	return func(o *txOptions) error {
		o.Isolation = level
		return conn.CheckIsolation("Isolation", level)
	}
}

// Attempts sets how many times the function may run. The default is 20, and 1
// turns retries off. By default, up to 200 runs are not counted: those on PostgreSQL
// above READ COMMITTED that fail only because they had to wait for a lock.
func Attempts(n int) TxOption {
	return func(o *txOptions) error {
		if n < 1 {
			return fmt.Errorf("rowlatch: Attempts(%d): the least is 1", n)
		}
		o.Attempts = n
		return nil
	}
}

// maxSavepoints stops a function that calls InTx without end, before the server or the stack does.
const maxSavepoints = 1000

type depthKey struct{}

// InTx runs fn in a transaction, and commits if fn returns nil. If fn returns
// an error or panics, or ctx ends, it rolls back and passes that on. It waits up
// to five seconds for that rollback, even after ctx has ended, so that the rows
// are free when it returns. On a wrapped *sql.Conn it waits as long for a COMMIT
// that is under way. tx is valid only until fn returns, and [Current] finds it in fn's context.
//
// After a deadlock or a serialization failure (see [IsRetryable]) it pauses and
// runs fn again, so fn should have no effects outside the database: see
// [AfterCommit]. A COMMIT that gets no answer is [ErrUnknownOutcome], and is
// never retried. Once the server has rolled back, tx refuses further
// statements, and InTx does not succeed even if fn returns nil.
//
// On MySQL it also runs fn again if that has read, locked rows and read again, since
// its snapshot could hide what their last holder wrote. The rows are then locked before the first read.
//
// If db is a transaction, InTx is a savepoint within it. It then runs fn once,
// and fails if asked for a stricter [Isolation] than the outer one is known to have. Savepoints
// nest at most 1,000 deep.
func InTx(ctx context.Context, db *DB, fn func(ctx context.Context, tx *DB) error, opts ...TxOption) error {
	if fn == nil {
		return errors.New("rowlatch: InTx was given a nil function")
	}
	var o txOptions
	for _, opt := range opts {
		if opt == nil {
			continue
		}
		if err := opt(&o); err != nil {
			return err
		}
	}
	if db.handle().Err() == nil && db.handle().InTx() {
		depth, _ := ctx.Value(depthKey{}).(int)
		if depth == maxSavepoints {
			return fmt.Errorf("rowlatch: InTx is nested more than %d deep", maxSavepoints)
		}
		ctx = context.WithValue(ctx, depthKey{}, depth+1)
	}
	o.Count = new(conn.Outcome)
	return db.handle().Report(ctx, conn.Operation{Name: "tx"}, o.Count, func(ctx context.Context) error {
		return db.handle().Transact(ctx, conn.TxOptions(o), func(ctx context.Context, tx *conn.Handle) error {
			return conn.Enclose(ctx, tx, func(ctx context.Context) error { return fn(ctx, (*DB)(tx)) })
		})
	})
}

// Current returns the transaction that ctx is inside, if [InTx] or idempotency.Do began one on
// db's pool, and otherwise db. A repository that holds the pool calls it first, and
// so joins its caller's transaction. Without it, a call on the pool commits by itself, whatever its context.
//
// Once that transaction has committed, as in a function given to [AfterCommit], Current returns
// db again. If its writes were undone, Current returns a handle that refuses every call, so a late write does not outlive the rollback.
// So it does inside an InTx on a wrapped transaction that hides which pool it is from, as ent's does.
// A transaction runs one statement at a time, so goroutines must not use it at once: start background work from [AfterCommit], or give it [WithoutTx].
func Current(ctx context.Context, db *DB) *DB { return (*DB)(conn.Current(ctx, db.handle())) }

// WithoutTx returns a context like ctx in which [Current] finds no transaction. It is for work that is to
// commit by itself, such as the record of a failed attempt, or that goes on in a goroutine of its own.
func WithoutTx(ctx context.Context) context.Context { return conn.Outside(ctx) }

// AfterCommit has fn run once tx has committed, after the functions registered
// before it and before [InTx] returns. It does not run if the transaction, or
// the savepoint it was registered in, rolls back, or if the outcome is unknown.
// If tx is not a transaction, fn runs at once. If fn panics, the others still run.
//
// So fn is lost if the process dies or the commit gets no answer, and a replay by package idempotency
// does not make up for that. It suits waking a worker or dropping a cache entry. An event that must not be lost belongs
// in a table that the transaction writes, from which a worker publishes it.
//
// For a wrapped transaction, whose commit rowlatch does not see, AfterCommit
// returns [errors.ErrUnsupported].
func AfterCommit(tx *DB, fn func()) error {
	if fn == nil {
		return errors.New("rowlatch: AfterCommit was given a nil function")
	}
	h := tx.handle()
	if err := h.Err(); err != nil {
		return err
	}
	if h.InTx() {
		h.Note(dialect.SomeEffect)
		return h.Tx().AfterCommit(fn)
	}
	fn()
	return nil
}

// IsRetryable reports whether err is a deadlock or a serialization failure,
// after which the whole transaction can safely run again. It understands the
// drivers' own errors too.
func IsRetryable(err error) bool { return conn.IsRetryable(err) }
