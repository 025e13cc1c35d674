package write

import (
	"context"
	"errors"
	"slices"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Only the server knows which key a write has hit: the competing row may be hidden or gone, and the value may be a
// default's or a trigger's. So the key is taken from the server's error, and where that is in doubt, none is named.

// clash is the server's error for a duplicate, before it is known in which key, and whether that is the table's.
type clash struct {
	error
	plan    *stmt.Plan
	row     stmt.RowID
	effects shape.Effect
	inserts bool
	// aborted is set if it has left its transaction refusing statements, and taken if a row with the key has been seen.
	aborted, taken bool
	origin         catalog.Origin
}

func (c *clash) Unwrap() error { return c.error }

// foreign is the server's error for a duplicate that is not to become an ExistsError, such as one in another table.
type foreign struct{ error }

func (e foreign) Unwrap() error { return e.error }

// rejected is an update's ExistsError. It has the driver's error too, but not its text, which shows the value.
type rejected struct{ exists, cause error }

func (e rejected) Error() string { return e.exists.Error() }

func (e rejected) Unwrap() []error { return []error{e.exists, e.cause} }

// unjudged reports whether err is a duplicate that nobody has looked into.
func unjudged(err error) bool {
	return dialect.Duplicate.Has(err) && errs.KindOf(err) == 0 && !errs.IsUnknown(err) && !errs.Has[foreign](err)
}

// clashOf returns the clash that err is, or nil. o has just failed with it on h.
func (o *Op) clashOf(h *conn.Handle, err error) *clash {
	if c, ok := errors.AsType[*clash](err); ok || !unjudged(err) || o.event != shape.Update {
		return c
	}
	c := &clash{error: err, plan: o.plan, row: o.Row, effects: o.plan.Effects(shape.Update), aborted: h.InTx() && h.Dialect().ErrorsAbort}
	c.row.Table = o.plan.String()
	return c
}

// duplicate returns the error with which o has just failed on h, as an ExistsError if it is one.
func (o *Op) duplicate(ctx context.Context, h *conn.Handle, err error) error {
	c := o.clashOf(h, err)
	switch {
	case c == nil:
		return err
	case o.Unnamed && c.inserts && c.effects == 0: // an update can cascade
		return c.exists(shape.Key{})
	}
	if err := c.trace(ctx, h); err != nil {
		return err
	}
	if o.Postponed {
		return c
	}
	verdict, sure := c.judge(ctx, h)
	if sure || h.InTx() || !c.plan.Shape.Traces || Undoable(c.plan) != nil {
		return verdict
	}
	// Only the session that has met the error can tell where it arose, so the write is made again in a transaction.
	return o.together(ctx, h, o.run)
}

// Duplicate is for the error of an update of p's table that has been sent on h, and not by an [Op]. It returns
// that as an ExistsError if it is one.
func Duplicate(ctx context.Context, h *conn.Handle, p *stmt.Plan, err error) error {
	c := (&Op{plan: p, event: shape.Update}).clashOf(h, err)
	if c == nil {
		return err
	}
	if err := c.trace(ctx, h); err != nil {
		return err
	}
	verdict, _ := c.judge(ctx, h)
	return verdict
}

// AtCommit is for the error of a transaction of our own that has run ops. It returns that as
// an ExistsError if a deferred constraint has found a duplicate in the table of one of them.
func AtCommit(ctx context.Context, h *conn.Handle, err error, ops ...*Op) error {
	if !unjudged(err) || h.InTx() {
		return err
	}
	for _, o := range ops {
		if t := o.plan.Shape; t != nil && slices.ContainsFunc(t.Indexes, func(x shape.Index) bool { return x.Deferred }) {
			if m, _ := catalog.Violated(ctx, h, t, err); m.Own && !m.Loose { // without an answer, the driver's error stands
				row := stmt.RowID{Table: o.plan.String()}
				if len(ops) == 1 { // or else it could be any op's
					row.Columns, row.Values = o.Row.Columns, o.Row.Values
				}
				return rejected{Exists(row, m.Key), err}
			}
		}
	}
	return err
}

// Settle returns the error of an Op that was [Op.Postponed] as its caller gets it. The Op's transaction is over.
func Settle(ctx context.Context, h *conn.Handle, err error) error {
	if c, ok := errors.AsType[*clash](err); ok {
		c.aborted = false
		err, _ = c.judge(ctx, h)
	}
	return err
}

// trace finds out whether a trigger has met the duplicate, where h can tell and the error does not.
func (c *clash) trace(ctx context.Context, h *conn.Handle) (err error) {
	if c.plan.Shape.Traces && c.effects != 0 && h.InTx() && h.Err() == nil {
		c.origin, err = catalog.Trace(ctx, h, c.plan.Shape)
	}
	return c.row.Wrap(err)
}

// judge returns the error for c. It reports false if it is in doubt whether the key that the server names is this table's.
func (c *clash) judge(ctx context.Context, h *conn.Handle) (verdict error, sure bool) {
	t := c.plan.Shape
	if c.aborted || h.Err() != nil {
		h = nil
	}
	m, err := catalog.Violated(ctx, h, t, c.error)
	own := m.Own && c.origin != catalog.InTrigger
	proven := own && (!m.Loose || c.effects == 0 || c.origin == catalog.InStatement)
	missing := false
	if row := c.given(m.Columns); m.Own && !proven && err == nil && h != nil && len(row.Values) > 0 {
		lock, n := "", int64(0)
		if h.InTx() {
			lock = stmt.ReadLock(t.Dialect)
		}
		n, err = count(ctx, h, c.plan.By(m.Columns), row, lock)
		proven, missing = n > 0, n == 0 && err == nil
	}
	switch {
	case err != nil && h.InTx(): // which may be lost
		return c.row.Wrap(err), true
	case proven:
		return c.exists(m.Key), true
	case c.taken:
		return c.exists(shape.Key{Columns: slices.Clone(c.plan.Key)}), true
	case own && missing && len(t.Triggers) > 0:
		return foreign{c.error}, false
	case own:
		return c.exists(shape.Key{}), false
	case c.origin != catalog.InTrigger && (c.effects == 0 && !m.Other || c.origin == catalog.InStatement || len(t.Indexes) == 0 || t.View && !t.Dialect.TypedArgs):
		return c.exists(shape.Key{}), true
	}
	return foreign{c.error}, true
}

// given returns the values that an insert has given to the columns of a key, if any other row that has them is its duplicate.
func (c *clash) given(columns []string) stmt.RowID {
	if c.inserts && slices.ContainsFunc(c.plan.Shape.Indexes, func(x shape.Index) bool { return !x.Partial && slices.Equal(x.Columns, columns) }) {
		return keyOf(c.plan, columns, 0)
	}
	return stmt.RowID{}
}

func (c *clash) exists(key shape.Key) error {
	if c.inserts {
		return Exists(c.row, key)
	}
	return rejected{Exists(c.row, key), c.error}
}
