// Package conn runs statements and transactions over either adapter, and says
// what a failure means: nothing was written, try again, or nobody knows.
//
// It also reports operations to the observer, and keeps what belongs to a pool.
//
// A sibling package opens a user's handle with (*conn.Handle)(db).
package conn

import (
	"context"
	"database/sql"

	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Row is the current row of a result.
type Row interface {
	Scan(targets ...any) error
}

// Statement is a query and what to do with its rows.
type Statement struct {
	stmt.Query
	// Each is called for every row. It is nil for a statement that returns none.
	Each func(Row) error
	// Stores is set by [Handle.Write].
	Stores bool
	// Probes is set for the queries of [Handle.Server], so that a driver which needs their answer does not ask again.
	Probes bool
	// Aside is set for the statements of [Handle.Aside].
	Aside bool
}

// Result is what a statement did.
type Result struct {
	// Rows counts the rows returned if the statement has Each, else those
	// affected. MySQL leaves out rows that the write did not change, unless the
	// connection has clientFoundRows.
	Rows int64
	// InsertID is the auto-increment value that MySQL generated, or 0.
	InsertID int64
}

// Driver is what an adapter provides for a pool, a connection or a transaction.
type Driver interface {
	// Run sends s at most once. It wraps an error with [NotSent] only if the
	// server cannot have run s.
	Run(ctx context.Context, s Statement) (Result, error)
}

// Beginner is a Driver that is not in a transaction.
type Beginner interface {
	Driver
	Begin(ctx context.Context, level sql.IsolationLevel) (Tx, error)
}

// Stateful is a Driver that can tell what it runs on.
type Stateful interface {
	// State returns [StateOf] the driver's own pool or connection.
	State() *State
}

// Pool is a Driver with many connections.
type Pool interface {
	Beginner
	Stateful
	// Contextual reports whether the pool may choose a role, a schema or a database by a caller's context.
	Contextual() bool
	// Sharing says how far grouped calls may do without their contexts.
	Sharing() Sharing
	// Lend takes a connection of the pool, which giveBack returns to it.
	Lend(ctx context.Context) (_ Driver, giveBack func(), _ error)
	// Dedicate returns a connection that is the caller's alone. The caller can do without a spare one.
	Dedicate(ctx context.Context, spare bool) (Session, error)
	// Budget is the size of the pool if dedicated connections count against it
	// and it has a limit, and otherwise 0.
	Budget() int
	// Source is the State of the pool that the budget is taken from: this one, or one that it lies on.
	Source() *State
}

// Session is a Driver on one dedicated connection.
type Session interface {
	Beginner
	// Destroy closes the connection, and with it all that the server keeps for
	// the session. It never goes back to a pool.
	Destroy()
	// BackendPID returns the process id that PostgreSQL, or a pooler in its
	// place, announced on connecting. It reports false unless the driver is pgx.
	BackendPID() (uint32, bool)
	// WaitForNotification blocks until a channel that the session listens on is
	// notified, or the connection fails. The end of ctx leaves the session usable.
	// It returns [errors.ErrUnsupported] unless the driver is pgx, or if the user's
	// own OnNotification handler took the message.
	WaitForNotification(ctx context.Context) (payload string, err error)
}

// Tx is a Driver in a transaction.
type Tx interface {
	Driver
	// Commit and Rollback return soon after ctx ends, and give up the connection.
	Commit(ctx context.Context) error
	Rollback(ctx context.Context) error
}

// Checker is a [Tx] that can run on a server with [dialect.Server.SilentAborts].
type Checker interface {
	// Checked returns the transaction, made to report the aborts that the server does not.
	Checked() Tx
}

// Into returns a [Statement.Each] that scans into targets.
func Into(targets ...any) func(Row) error {
	return func(r Row) error { return r.Scan(targets...) }
}

// Rows is the part of a result set that pgx and database/sql share.
type Rows interface {
	Row
	Next() bool
	Err() error
}

// Drain passes rows to each. The caller closes rows.
func Drain(rows Rows, each func(Row) error) (Result, error) {
	var res Result
	for rows.Next() {
		res.Rows++
		if err := each(rows); err != nil {
			return res, err
		}
	}
	return res, rows.Err()
}
