package write

import (
	"context"
	"errors"
	"fmt"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// ErrNotUnique is the error for a key that finds more than one row.
var ErrNotUnique = errors.New("several rows have this key: Table.Key is not unique, so give it all the columns of a unique key, or narrow it with a Scope")

// Update changes the row with the given key if the guards of p pass.
func Update(p *stmt.Plan, key any) *Op {
	return rowOp(p, key, shape.Update, func(o *Op) stmt.Query { return o.plan.Update(&o.Row) })
}

// Delete removes the row with the given key if the guards of p pass.
func Delete(p *stmt.Plan, key any) *Op {
	return rowOp(p, key, shape.Delete, func(o *Op) stmt.Query { return o.plan.Delete(&o.Row) })
}

func rowOp(p *stmt.Plan, key any, event shape.Event, build func(*Op) stmt.Query) *Op {
	o := &Op{plan: p, event: event, build: build, attempt: (*Op).writeRow}
	o.Row, o.Err = p.Row(key)
	p.Subject = &o.Row
	return o.check()
}

// Plain reports whether an update of p's table is one statement that says all that happened.
func Plain(p *stmt.Plan) bool { return p.Single() && p.Effects(shape.Update)&^shape.Fires == 0 }

func (o *Op) writeRow(ctx context.Context, h *conn.Handle) error {
	defer func(given *stmt.Plan) { o.plan = given }(o.plan)
	o.plan = o.plan.Narrowed()
	effects := o.plan.Effects(o.event)
	switch {
	case !o.plan.Single() || effects&(shape.Replaces|shape.Rewrites) != 0, o.readsBack() && o.event == shape.Delete:
		return o.together(ctx, h, o.checked)
	case effects&shape.Skips != 0:
		// A count of 1 is true. After any other, what the triggers did is undone before a closer look.
		if err := o.together(ctx, h, o.hopeful); !errors.Is(err, errUncounted) {
			return err
		}
		return o.together(ctx, h, o.checked)
	case !o.readsBack():
		return o.guarded(ctx, h)
	case o.Internal && h.InTx(), o.plan.Shape.Engine != "":
		if err := o.guarded(ctx, h); err != nil {
			return err
		}
		return AbortAfter(ctx, h, o.readBack(ctx, h))
	}
	return o.together(ctx, h, func(ctx context.Context, tx *conn.Handle) error {
		if err := o.guarded(ctx, tx); err != nil {
			return err
		}
		return o.readBack(ctx, tx)
	})
}

// AbortAfter is for the error, if any, of a step after a write that cannot be taken back by itself.
// It gives up the transaction. Outside one it is too late, and the error says so.
func AbortAfter(ctx context.Context, h *conn.Handle, err error) error {
	switch {
	case err == nil:
	case !h.InTx():
		return errs.Unknown(err)
	default:
		h.Tx().Abort(ctx, err)
	}
	return err
}

var errUncounted = errors.New("no row was counted")

func (o *Op) hopeful(ctx context.Context, tx *conn.Handle) error {
	res, err := tx.Write(ctx, o.query, o.returned())
	switch {
	case err != nil:
		return o.Row.Wrap(err)
	case res.Rows != 1:
		return errUncounted
	}
	return o.readBack(ctx, tx)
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
	switch {
	case h.InTx():
		return o.locked(ctx, h)
	case o.plan.Shape.Engine != "":
		return o.unlocked(ctx, h)
	}
	return o.together(ctx, h, o.locked)
}

// Lock returns the weakest lock that protects o.
func (o *Op) Lock() dialect.LockMode {
	if o.event == shape.Delete {
		return dialect.LockDelete
	}
	return dialect.LockUpdate
}

func (o *Op) locked(ctx context.Context, tx *conn.Handle) error {
	if err := o.explain(ctx, tx, o.Lock()); err != nil {
		return err
	}
	if written, err := o.send(ctx, tx); written || err != nil {
		return err
	}
	return o.uncounted(ctx, tx)
}

// uncounted judges a write that counted no row although the row was locked and its guards passed.
func (o *Op) uncounted(ctx context.Context, tx *conn.Handle) error {
	// A guard on the time can have lapsed since it was tested.
	if err := o.explain(ctx, tx, o.Lock()); err != nil {
		return err
	}
	if o.plan.Dialect.CountsChanges && o.plan.Version == "" && o.event == shape.Update {
		return nil // the guards held before and after, so the row matched and has these values
	}
	return o.Row.Wrap(fmt.Errorf("every guard passes, yet the server wrote nothing: look at %s", o.plan.Shape.Culprits(o.event)))
}

// unlocked stands in for [Op.locked] where the engine has no row locks.
func (o *Op) unlocked(ctx context.Context, h *conn.Handle) error {
	const tries = 20
	if o.event == shape.Update && o.plan.Version == "" {
		if proof, err := o.expect(ctx, h); err != nil || o.landed(ctx, h, proof) == nil && o.explain(ctx, h, dialect.NoLock) == nil {
			return err // the row has these values already
		}
	}
	for range tries {
		if written, err := o.send(ctx, h); written || err != nil {
			return err
		}
		if err := o.explain(ctx, h, dialect.NoLock); err != nil {
			return err
		}
	}
	return Undoable(o.plan)
}

func (o *Op) send(ctx context.Context, h *conn.Handle) (written bool, err error) {
	res, err := h.Write(ctx, o.query, o.returned())
	if err == nil && res.Rows > 1 { // its index has just been dropped
		err = ErrNotUnique
	}
	return res.Rows > 0, o.Row.Wrap(o.undone(ctx, h, res, err))
}

// explain returns the error of the guard that refuses the row now, or nil.
func (o *Op) explain(ctx context.Context, h *conn.Handle, lock dialect.LockMode) error {
	if err := CheckExternal(ctx, h, o.plan); err != nil {
		return err
	}
	lock, err := Hold(ctx, h, o.plan, o.Row, lock)
	if err != nil {
		return err
	}
	switch n, verdict, err := judge(ctx, h, o.plan, o.Row, lock); {
	case err != nil:
		return o.Row.Wrap(err)
	case n == 0:
		return Missing(ctx, h, o.plan, o.Row, lock)
	case n > 1:
		return o.Row.Wrap(ErrNotUnique)
	default:
		return verdict
	}
}

// judge returns how many rows have the key, and the refusal of the first guard of p that the last of them fails.
func judge(ctx context.Context, h *conn.Handle, p *stmt.Plan, row stmt.RowID, lock dialect.LockMode) (n int64, verdict, err error) {
	e := p.NewExplainer()
	if n, err = h.Read(ctx, e.Query(row, lock), conn.Into(e.Targets(new(int64))...)); n == 0 || err != nil {
		return 0, nil, err
	}
	return n, e.Verdict(row), nil
}

// Missing returns the error for a row that a read of p, which took lock, has not found.
func Missing(ctx context.Context, h *conn.Handle, p *stmt.Plan, row stmt.RowID, lock dialect.LockMode) error {
	if err := catalog.Confirm(ctx, h, p); err != nil {
		return err
	}
	if p.Wide != nil { // a guard refuses the rows that have the key, if any has
		if _, verdict, err := judge(ctx, h, p.Wide, row, lock); err != nil {
			return row.Wrap(err)
		} else if verdict != nil {
			return verdict
		}
	}
	if !p.Shape.RowSecurity || lock == dialect.NoLock {
		return NotFound(row)
	}
	// A lock is granted only on rows that may be updated. The second try tells those from one that has just been inserted.
	for _, lock := range []dialect.LockMode{dialect.NoLock, lock} {
		n, err := count(ctx, h, p, row, p.Dialect.Locks[lock])
		if err != nil {
			return row.Wrap(err)
		} else if (n == 0) == (lock == dialect.NoLock) {
			return NotFound(row)
		}
	}
	return row.Wrap(fmt.Errorf("this account may read the row and not change it, because of %s", p.Shape.Security()))
}

// count returns how many rows within the scope have the key.
func count(ctx context.Context, h *conn.Handle, p *stmt.Plan, row stmt.RowID, suffix string) (int64, error) {
	return h.Read(ctx, p.Where(p.From(p.New().SQL("SELECT 1")), row).SQL(suffix).Query(), conn.Into(new(int64)))
}

// readsBack reports whether Returning needs a statement of its own.
func (o *Op) readsBack() bool {
	p := o.plan
	return len(p.Returning) > 0 && (!p.Returns(o.event) || o.event != shape.Delete && p.Effects(o.event)&shape.Follows != 0)
}

// returned scans the write's own RETURNING, if it has one.
func (o *Op) returned() func(conn.Row) error {
	if len(o.plan.Returning) == 0 || !o.plan.Returns(o.event) {
		return nil
	}
	if o.readsBack() && o.plan.Effects(o.event)&shape.Replaces != 0 {
		return func(conn.Row) error { return nil } // it has what a trigger chose to return
	}
	return conn.Into(o.plan.Targets()...)
}

// readBack scans the Returning columns of the row that tx has updated, if the write could not return them as they are now.
func (o *Op) readBack(ctx context.Context, tx *conn.Handle) error {
	if !o.readsBack() || o.event == shape.Delete {
		return nil
	}
	scopes := []*stmt.Plan{o.plan.Unscoped()} // the write may have moved the row out of the scope
	if !scopes[0].Unique() {
		scopes = []*stmt.Plan{o.plan.Lasting(), scopes[0]}
	}
	for _, p := range scopes {
		switch n, err := tx.Read(ctx, p.ReadBack(o.Row), conn.Into(p.Targets()...)); {
		case err != nil || n == 1:
			return o.Row.Wrap(err)
		case n > 1:
			return o.Row.Wrap(ErrNotUnique)
		}
	}
	if o.plan.Returns(o.event) && o.plan.Effects(o.event)&shape.Replaces == 0 {
		return nil // it has left the view, and RETURNING had the last sight of it
	}
	if o.Vanished = o.Internal && o.plan.Shape.View; o.Vanished {
		return nil
	}
	return o.Row.Wrap(errors.New("after the write the row is no longer to be found by its key, so its columns cannot be returned"))
}
