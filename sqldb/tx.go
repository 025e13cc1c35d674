package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// transaction is one that we began.
type transaction struct {
	foreign
	*ownTx
}

// ownTx is a transaction with a context of its own. Given the caller's, database/sql
// would roll back in the background when that ends, with no way to wait for it: the call
// would return with its rows locked, and the ROLLBACK could follow the connection's next write.
type ownTx struct {
	sqlTx    *sql.Tx
	rollback func() error // sends one ROLLBACK, for which every caller waits
	sever    func()       // ends the context, upon which pgx gives up a COMMIT or ROLLBACK that gets no answer
	unwatch  func() bool  // keeps the end of the caller's context from rolling back, if it is not too late
	lone     bool         // it is on a *sql.Conn, which no pool keeps from the caller's next statement
	standby  conn.StandbyWatch
	on       *mysqlConn  // nil on other servers
	fragile  bool        // any error aborts it
	doubted  atomic.Bool // a statement has failed, or the user may have sent one
}

// timed shows a driver the caller's deadline, on a context that the deadline does not end.
type timed struct {
	context.Context
	deadline func() (time.Time, bool)
}

func (t timed) Deadline() (time.Time, bool) { return t.deadline() }

type beginner interface {
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

func begin(ctx context.Context, db beginner, d *dialect.Dialect, level sql.IsolationLevel, on *mysqlConn) (conn.Tx, error) {
	if !d.RowLocks {
		level = sql.LevelDefault // always serializable
	}
	own, err := beginOwn(ctx, db, d, level, on)
	if err != nil {
		return nil, err
	}
	if !d.RowLocks {
		// The write lock stands in for row locks, so it is taken now whatever the
		// DSN says. database/sql has no other way to ask for it.
		if _, err := own.sqlTx.ExecContext(ctx, "ROLLBACK; BEGIN IMMEDIATE"); err != nil {
			_ = own.abandon(ctx) // frees the connection; there is nothing to undo
			return nil, err
		}
	}
	if d.CancelsStandbyWait {
		own.standby = watchStandby(physicalOf(own.sqlTx))
	}
	// A function that runs on after its context has ended keeps no rows locked.
	own.unwatch = context.AfterFunc(ctx, func() {
		on.giveUpSoon(ctx)
		_ = own.abandon(ctx)
	})
	return transaction{foreign{own.sqlTx}, own}, nil
}

// beginOwn lets ctx interrupt the wait for a connection and for BEGIN, and nothing later.
func beginOwn(ctx context.Context, db beginner, d *dialect.Dialect, level sql.IsolationLevel, on *mysqlConn) (*ownTx, error) {
	if ctx.Err() != nil {
		_ = on.end(ctx, func() error { return nil })
		return nil, conn.Cancelled(ctx)
	}
	c, lone := db.(*sql.Conn)
	lone = lone && (on == nil || !on.pooled)
	life, sever := context.WithoutCancel(ctx), func() {}
	// An interruption may cost the connection, which for SQLite may be the whole database.
	if ctx.Done() != nil && (!lone || !d.InProcess) {
		life, sever = context.WithCancel(timed{life, ctx.Deadline})
	}
	detach := context.AfterFunc(ctx, sever)
	tx, err := db.BeginTx(life, &sql.TxOptions{Isolation: level})
	interrupted := !detach()
	if err != nil {
		sever()
		_ = on.end(ctx, func() error { return err })
		if interrupted {
			err = conn.Cancelled(ctx)
		}
		return nil, err
	}
	own := &ownTx{sqlTx: tx, sever: sever, lone: lone, on: on, fragile: d.ErrorsAbort}
	own.rollback = sync.OnceValue(func() error { return on.end(ctx, tx.Rollback) })
	if !interrupted {
		return own, nil
	}
	// BEGIN got through as ctx ended. If database/sql is first to roll back, a pool waits
	// for that, but a lone connection would not. It is lost, as if BEGIN had been interrupted.
	if errors.Is(own.abandon(ctx), sql.ErrTxDone) && lone {
		ctx, cancel := conn.Cleanup(ctx)
		defer cancel()
		_ = bounded(ctx, func() error { discard(c); return nil })
	}
	return nil, conn.Cancelled(ctx)
}

// undo rolls back, or waits for the rollback that is under way, until ctx ends.
func (t *ownTx) undo(ctx context.Context) error {
	defer t.sever()
	return bounded(ctx, t.rollback)
}

// abandon is undo for a context that may have ended.
func (t *ownTx) abandon(ctx context.Context) error {
	ctx, cancel := conn.Cleanup(ctx)
	defer cancel()
	return t.undo(ctx)
}

func (t transaction) Rollback(ctx context.Context) error {
	t.unwatch()
	return t.undo(ctx)
}

func (t transaction) Commit(ctx context.Context) error {
	if t.abortedUnseen(ctx) {
		t.unwatch()
		_ = t.abandon(ctx) // nothing is committed, whatever becomes of this
		return conn.NotSent(errAborted)
	}
	if !t.unwatch() {
		_ = t.abandon(ctx) // nothing is committed, whatever becomes of this
		return conn.NotSent(conn.Cancelled(ctx))
	}
	defer t.sever()
	commit := sync.OnceValue(func() error { return t.on.end(ctx, t.sqlTx.Commit) })
	err := bounded(ctx, commit)
	if err != nil && t.lone {
		// The caller's next statement could overtake this COMMIT, and be undone with the transaction.
		grace, cancel := conn.Cleanup(ctx)
		defer cancel()
		if late := bounded(grace, commit); grace.Err() == nil {
			err = late
		}
	}
	if err != nil && ctx.Err() != nil {
		t.on.giveUpSoon(ctx)
	}
	if saysAborted(err) {
		return conn.NotSent(err)
	}
	return t.standby.Check(context.WithoutCancel(ctx), err) // the driver has not seen ctx end
}

// bounded returns when end does, or when ctx ends. The COMMIT and ROLLBACK of
// database/sql take no context, and on a frozen link they wait for the socket.
func bounded(ctx context.Context, end func() error) error {
	if ctx.Done() == nil {
		return end()
	}
	done := make(chan error, 1)
	go func() { done <- end() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return conn.Cancelled(ctx)
	}
}
