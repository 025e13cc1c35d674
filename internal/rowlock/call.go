// Package rowlock locks rows until a transaction ends, and reads them in the statements that
// lock them, for package pessimistic and for optimistic.Store.
package rowlock

import (
	"context"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// Request is what [Lock] and [Next] are both given.
type Request struct {
	Op    string // the function that the user called, for messages
	Event string // the operation's name for an observer
	Tx    *conn.Handle
	Plan  *stmt.Plan
	Rows  rowkey.Rows // receives the locked rows, and may be nil
	Whole bool        // it receives more of them than their keys
}

// call is what Lock and Next have in common.
type call struct {
	event  string
	tx     *conn.Handle
	plan   *stmt.Plan
	rows   rowkey.Rows
	whole  bool
	server dialect.Server
}

func newCall(r Request) (*call, error) {
	p := r.Plan
	if p.Dialect != nil && !r.Tx.InTx() { // the table and the handle are sound
		return nil, p.Wrap(fmt.Errorf("%s needs a transaction, since row locks end with it: call it within rowlatch.InTx", r.Op))
	}
	return &call{event: r.Event, tx: r.Tx, plan: p, rows: r.Rows, whole: r.Whole}, p.Err
}

// columns continues a select list with what the caller wants of each row.
func (c *call) columns(b *stmt.Builder) *stmt.Builder {
	if c.rows != nil {
		c.rows.Columns(b.SQL(", "), c.plan)
	}
	return b
}

// scan reads a row whose select list was continued by [call.columns], and returns its place in c.rows.
func (c *call) scan(r conn.Row, first []any) (place int, _ error) {
	if c.rows == nil {
		return 0, r.Scan(first...)
	}
	return c.rows.Add(r.Scan, first)
}

// readsAfter reports whether the rows are tested and read by a second statement, once all are held.
// A view's subqueries would show what was there before the lock.
func (c *call) readsAfter() bool {
	return c.plan.Shape.Subqueries && (c.whole || len(c.plan.Guards) > 0) || c.mayShowSnapshot()
}

// unread calls lock, whose statements then read nothing for the caller.
func (c *call) unread(lock func() error) error {
	rows := c.rows
	c.rows = nil
	defer func() { c.rows = rows }()
	return lock()
}

// useFunc is how a call comes by its table's description.
type useFunc func(context.Context, *conn.Handle, *stmt.Plan, func() error) error

// useOnce is for a lock that must not be taken twice.
func useOnce(ctx context.Context, h *conn.Handle, p *stmt.Plan, fn func() error) error {
	return catalog.Use(ctx, h, p, catalog.Plain, fn)
}

// work is the part of a call in which Lock and Next differ.
type work interface {
	lock(context.Context) error
	verdict(context.Context) error
	rowIDs() []stmt.RowID // of the rows that are locked
}

// run reports w as one operation. External guards are tested once the rows
// are held: a lease can be lost during the wait, and its guard would hold up a
// takeover for as long. lock and verdict run again if the table turns out to have changed.
func (c *call) run(ctx context.Context, use useFunc, w work, retake conn.TxFunc) error {
	p, out := c.plan, conn.Outcome{Attempts: 1}
	return c.tx.Report(ctx, conn.Operation{Name: c.event, Table: p.String()}, &out, func(ctx context.Context) error {
		began := time.Now()
		err := p.Ready()
		if err == nil {
			err = p.Wrap(c.prepare(ctx))
		}
		if out.Wait = time.Since(began); err != nil {
			return err
		}
		take := func() error {
			if p.Shape.View { // the lock does not reach its subqueries
				c.tx.MayBeginSnapshot()
			}
			err := write.Lockable(p)
			if err == nil {
				err = p.Wrap(busy(w.lock(ctx)))
			}
			if out.Wait = time.Since(began); err == nil {
				err = write.CheckExternal(ctx, c.tx, p)
			}
			if err != nil {
				return err
			}
			return w.verdict(ctx)
		}
		granted := conn.Granted{Retake: retake, Compare: c.compare(w.rowIDs)}
		if err := c.tx.LockRows(ctx, granted, func() error { return use(ctx, c.tx, p, take) }); err != nil {
			return err
		}
		if err := c.tx.Confine(ctx); err != nil || !c.whole {
			return p.Wrap(err)
		}
		return c.show(ctx, w.rowIDs())
	})
}

// prepare refuses a server on which a row lock protects nothing. On SQLite it
// takes the write lock, which a deferred transaction does not have yet.
func (c *call) prepare(ctx context.Context) (err error) {
	if c.server, err = c.tx.Server(ctx); err != nil {
		return err
	}
	if err := c.server.CheckLocks(); err != nil {
		return err
	}
	if c.server.MultiPrimary {
		return errs.Unsupported("on a multi-primary cluster a row lock holds on one node only; guard the write with optimistic.Version or a statemachine transition")
	}
	return busy(catalog.LockDatabase(ctx, c.tx, c.plan))
}

func (c *call) read(ctx context.Context, b *stmt.Builder, each func(conn.Row) error) error {
	_, err := c.tx.Read(ctx, b.Query(), each)
	return err
}

// busy makes a lock wait that was given up match ErrLocked.
func busy(err error) error {
	if dialect.LockTimeout.Has(err) {
		return locked(err)
	}
	return err
}

func locked(cause error) error {
	return fmt.Errorf("%w by another transaction: %w", rowlatch.ErrLocked, cause)
}
