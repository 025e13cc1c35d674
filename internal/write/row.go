package write

import (
	"context"
	"errors"
	"fmt"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Update changes the row with the given key if the guards of p pass.
func Update(p *stmt.Plan, key any) *Op { return rowOp(p, key, p.Update, false) }

// Delete removes the row with the given key if the guards of p pass.
func Delete(p *stmt.Plan, key any) *Op { return rowOp(p, key, p.Delete, true) }

func rowOp(p *stmt.Plan, key any, query func(*stmt.RowID) stmt.Query, deletes bool) *Op {
	o := &Op{plan: p, deletes: deletes, attempt: (*Op).writeRow}
	o.Row, o.Err = p.Row(key)
	return o.build(func() stmt.Query { return query(&o.Row) })
}

func (o *Op) writeRow(ctx context.Context, h *conn.Handle) error {
	if o.readsBack() {
		return together(ctx, h, o.withReadBack)
	}
	return o.guarded(ctx, h)
}

func (o *Op) withReadBack(ctx context.Context, tx *conn.Handle) error {
	if o.deletes {
		// The row must be there, and ours, before it is read: one that appeared
		// after the read would be deleted unread.
		if err := o.explain(ctx, tx, dialect.LockDelete); err != nil {
			return err
		}
		if err := o.readBack(ctx, tx, o.Row); err != nil {
			return err
		}
		return o.guarded(ctx, tx)
	}
	if err := o.guarded(ctx, tx); err != nil {
		return err
	}
	return o.readBack(ctx, tx, o.Row)
}

// guarded sends the write, and explains a refusal. If the explanation finds
// nothing wrong, either the row changed in between or the server left an identical
// row uncounted. The write is then redone under the row lock, where neither
// can mislead.
func (o *Op) guarded(ctx context.Context, h *conn.Handle) error {
	if written, err := o.send(ctx, h); written || err != nil {
		return err
	}
	if !h.InTx() || !h.Dialect().WritesPastSnapshot { // or else a plain read would not show what the write saw
		if err := o.explain(ctx, h, dialect.NoLock); err != nil {
			return err
		}
	}
	if h.InTx() {
		return o.locked(ctx, h)
	}
	return together(ctx, h, o.locked)
}

func (o *Op) locked(ctx context.Context, tx *conn.Handle) error {
	lock := dialect.LockUpdate
	if o.deletes {
		lock = dialect.LockDelete
	}
	if err := o.explain(ctx, tx, lock); err != nil {
		return err
	}
	if written, err := o.send(ctx, tx); written || err != nil {
		return err
	}
	// The row is ours, but a guard on the time can have lapsed since it was tested.
	if err := o.explain(ctx, tx, lock); err != nil {
		return err
	}
	if o.plan.Dialect.CountsChanges && o.plan.Version == "" && !o.deletes {
		return nil // the guards held before and after, so the row matched and has these values
	}
	return o.Row.Wrap(errors.New("every guard passes, yet the server wrote nothing: look for a trigger, a rule or a row security policy"))
}

func (o *Op) send(ctx context.Context, h *conn.Handle) (written bool, err error) {
	res, err := h.Write(ctx, o.query, o.returned())
	if err == nil && res.Rows > 1 {
		err = fmt.Errorf("the statement wrote %d rows: Table.Key is not unique, or the key's type is not its column's", res.Rows)
	}
	return res.Rows > 0, o.Row.Wrap(undone(ctx, h, res, err))
}

// explain returns the error of the guard that refuses the row now, or nil.
func (o *Op) explain(ctx context.Context, h *conn.Handle, lock dialect.LockMode) error {
	if err := CheckExternal(ctx, h, o.plan); err != nil {
		return err
	}
	e := o.plan.NewExplainer()
	switch n, err := h.Read(ctx, e.Query(o.Row, lock), conn.Into(e.Targets(new(int64))...)); {
	case err != nil:
		return o.Row.Wrap(err)
	case n == 0:
		return NotFound(o.Row)
	}
	return e.Verdict(o.Row)
}

// readsBack reports whether Returning needs a statement of its own.
func (o *Op) readsBack() bool { return len(o.plan.Returning) > 0 && !o.plan.Dialect.Returning }

// returned scans the write's own RETURNING, if it has one.
func (o *Op) returned() func(conn.Row) error {
	if len(o.plan.Returning) == 0 || o.readsBack() {
		return nil
	}
	return conn.Into(o.plan.Targets...)
}

// readBack scans the Returning columns of a row that tx has locked.
func (o *Op) readBack(ctx context.Context, tx *conn.Handle, row stmt.RowID) error {
	n, err := tx.Read(ctx, o.plan.ReadBack(row), conn.Into(o.plan.Targets...))
	if err == nil && n == 0 {
		return NotFound(row)
	}
	return row.Wrap(err)
}
