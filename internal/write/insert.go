package write

import (
	"context"
	"errors"
	"slices"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Insert adds the row that the changes of p describe.
func Insert(p *stmt.Plan) *Op {
	return (&Op{plan: p, event: shape.Insert, build: func(o *Op) stmt.Query { return o.plan.Insert(false) }, attempt: (*Op).insert}).check()
}

// Contend is [Insert] for a caller that expects to lose races, and then reads the winner's row. It is [Op.Unnamed].
func Contend(p *stmt.Plan) *Op {
	o := Insert(p)
	o.Unnamed = true
	return o
}

// insertion is one try at an insert. Its plan has what rowlatch adds to the caller's.
type insertion struct {
	Op
	effects shape.Effect
	// sole is set if no index would refuse a second row with the key.
	sole bool
	// quiet is set if the statement can skip a duplicate.
	quiet bool
	// saved is set if it has run in a transaction or a savepoint of its own, and taken if it has seen a row with its key.
	saved, taken bool
}

// errSkipped says that a quiet statement has met a duplicate.
var errSkipped = errors.New("a duplicate was skipped")

// insert is quiet where an error could cost a transaction. A quiet statement does not say which key it has met, so a
// loud one follows it, and has the last word: it stores the row if what was in the way has gone.
func (o *Op) insert(ctx context.Context, h *conn.Handle) error {
	p := Versioned(o.plan)
	in := o.insertion(p, o.Unnamed || !p.Dialect.ErrorsAbort || h.MayHideTx() || h.InTx() && (!o.Postponed || len(rivalKeys(p)) > 0))
	err := in.try(ctx, h)
	if errors.Is(err, errSkipped) && !o.Unnamed {
		in = o.insertion(insisting(p), false)
		err = in.try(ctx, h)
	}
	switch {
	case errors.Is(err, errSkipped):
		return Exists(in.Row, shape.Key{})
	case !unjudged(err):
		return err
	case in.saved || o.Postponed || !h.InTx() && !h.MayHideTx() || !p.Dialect.ErrorsAbort:
		return &clash{error: err, plan: in.plan, row: in.Row, effects: in.effects, inserts: true, taken: in.taken}
	}
	return foreign{err} // a trigger's, which has aborted the transaction
}

// insisting returns p, made to fail on a duplicate even if a constraint says to do otherwise.
func insisting(p *stmt.Plan) *stmt.Plan {
	t := *p.Shape
	t.Pin.Hint = p.Dialect.Abort
	p = p.With()
	p.Shape = &t
	return p
}

// insertion returns a try at p, which is quiet if that is wanted and possible.
func (o *Op) insertion(p *stmt.Plan, quiet bool) *insertion {
	in := &insertion{Op: *o, effects: p.Effects(shape.Insert)}
	in.plan = p
	in.Row = keyOf(p, p.Key, 0)
	in.sole = in.Row.Values != nil && (needsSoleCheck(p) || p.Born && !p.Unique())
	// ON CONFLICT is an error on a table with a rule or a deferrable constraint.
	in.quiet = quiet && p.Dialect.OnConflict && !p.Shape.NoReturning && !p.Shape.Blind && p.Shape.Unseen == 0 &&
		(p.Effects(shape.Insert)|p.Effects(shape.Update))&(shape.Rewrites|shape.Replaces) == 0 &&
		!slices.ContainsFunc(p.Shape.Indexes, func(x shape.Index) bool { return x.Deferred })
	return in
}

func (in *insertion) try(ctx context.Context, h *conn.Handle) error {
	p := in.plan
	switch {
	case in.effects&shape.Replaces != 0:
	case in.effects&shape.Skips != 0:
		if err := in.atomically(ctx, h, in.counted); !errors.Is(err, errUncounted) {
			return err
		}
	case in.sole, !in.quiet && h.InTx() && p.Dialect.ErrorsAbort && !in.Postponed:
		return in.atomically(ctx, h, in.counted)
	case !in.quiet && !in.readsBack() && h.MayHideTx():
		in.saved = true
		return h.Shielded(ctx, in.counted)
	case !in.readsBack():
		return in.counted(ctx, h)
	case in.Internal && h.InTx() && in.Row.Values != nil, p.Shape.Engine != "" && in.locatable():
		res, err := in.send(ctx, h)
		if err != nil {
			return err
		}
		return AbortAfter(ctx, h, in.readNew(ctx, h, res))
	default:
		return in.atomically(ctx, h, in.counted)
	}
	in.quiet = false
	return in.atomically(ctx, h, in.diverted)
}

func (in *insertion) atomically(ctx context.Context, h *conn.Handle, fn conn.TxFunc) error {
	in.saved = true
	return in.together(ctx, h, fn)
}

// keyTaken returns the error for a key that rowlatch itself has found another row to have.
func (in *insertion) keyTaken() error {
	return Exists(in.Row, shape.Key{Columns: slices.Clone(in.plan.Key)})
}

// counted inserts the row where a count of 1 is true.
func (in *insertion) counted(ctx context.Context, h *conn.Handle) error {
	if in.readsBack() && !in.locatable() {
		if err := in.drawKey(ctx, h); err != nil {
			return err
		}
	}
	if err := in.lineUp(ctx, h, in.sole); err != nil {
		return err
	}
	res, err := in.send(ctx, h)
	if err != nil {
		return err
	}
	if in.sole {
		if n, err := count(ctx, h, in.plan, in.Row, stmt.ReadLock(in.plan.Dialect)); err != nil {
			return in.Row.Wrap(err)
		} else if n > 1 {
			return in.keyTaken()
		}
	}
	return in.readNew(ctx, h, res)
}

// result is what an INSERT has told of its row.
type result struct {
	conn.Result
	key stmt.RowID // as the server returned it, if it did
}

// write sends the statement. If the row is to be read afterwards, it has the key returned too.
func (in *insertion) write(ctx context.Context, h *conn.Handle) (res result, err error) {
	p := in.plan
	if in.effects&shape.Replaces != 0 { // RETURNING would have what a trigger chose to return
		p = p.With()
		p.Returning = nil
	}
	var key []any
	if (in.readsBack() || in.effects&shape.Replaces != 0 && in.Row.Values == nil) && p.Returns(shape.Insert) &&
		!slices.ContainsFunc(p.Key, func(column string) bool { return p.Shape.Column(column) == nil && !p.Shape.Blind }) {
		key = make([]any, len(p.Key))
		for i, column := range p.Key {
			p = p.With(&stmt.Spec{Name: "Returning", Kind: stmt.KindReturning, Column: column, Value: &key[i]})
		}
	}
	var each func(conn.Row) error
	if len(p.Returning) > 0 && p.Returns(shape.Insert) {
		each = conn.Into(p.Targets()...)
	}
	res.Result, err = h.Write(ctx, p.Insert(in.quiet), each)
	if row, err := p.Row(key); err == nil {
		res.key = row
	}
	return res, err
}

// send returns nil if the statement has counted a row.
func (in *insertion) send(ctx context.Context, h *conn.Handle) (result, error) {
	p := in.plan
	res, err := in.write(ctx, h)
	switch {
	case p.Claims != "" && dialect.ManyRows.Has(err):
	case err != nil || res.Rows > 0:
		return res, p.Wrap(in.undone(ctx, h, res.Result, err))
	default:
		if in.quiet && in.Postponed && !in.Unnamed {
			if err := in.rival(ctx, h); err != nil {
				return res, err
			}
		}
		if err := catalog.Confirm(ctx, h, p); err != nil {
			return res, err
		}
	}
	if err := CheckExternal(ctx, h, p); err != nil {
		return res, err
	}
	if err == nil && !in.quiet && len(p.Shape.Vindexed) > len(p.Shape.ShardedBy) { // vtgate drops a row whose value a lookup vindex has already
		return res, Exists(in.Row, shape.Key{})
	}
	if err == nil && (in.effects&shape.Skips != 0 || !in.quiet) {
		return res, errUncounted
	}
	return res, errSkipped
}

// diverted inserts a row that a trigger or a rule may store elsewhere, or not at all, and looks for it.
func (in *insertion) diverted(ctx context.Context, tx *conn.Handle) error {
	if in.Row.Values == nil {
		if err := in.drawKey(ctx, tx); err != nil {
			return err
		}
	}
	p, known := in.plan, in.Row.Values != nil
	if err := in.lineUp(ctx, tx, known); err != nil {
		return err
	}
	if known {
		if n, err := count(ctx, tx, p, in.Row, ""); err != nil {
			return in.Row.Wrap(err)
		} else if n > 0 {
			return in.unless(ctx, tx, in.nameTaken(ctx, tx))
		}
	}
	res, err := in.write(ctx, tx)
	if err != nil {
		return p.Wrap(err)
	}
	if !known {
		in.Row = res.key
		defer func() { in.Row = keyOf(p, p.Key, 0) }()
	}
	switch {
	case in.Row.Values != nil:
		err = in.arrived(ctx, tx, known && len(p.Scope) == 0 || !known && res.Rows > 0)
	case res.Rows == 0:
		err = errors.New("nothing shows that the row was stored, and it has no key to look for")
	}
	if err != nil {
		return in.unless(ctx, tx, p.Wrap(in.astray(err)))
	}
	if len(p.Returning) == 0 {
		return nil
	}
	return in.locate(ctx, tx, res)
}

// nameTaken is for a key that another row has. If an index should refuse the new row, it has the server say which.
func (in *insertion) nameTaken(ctx context.Context, tx *conn.Handle) error {
	if in.Unnamed || in.effects&shape.Replaces != 0 || !in.plan.Unique() {
		return in.keyTaken()
	}
	in.plan, in.taken = insisting(in.plan), true
	if _, err := in.write(ctx, tx); err != nil {
		return in.plan.Wrap(err)
	}
	return in.keyTaken()
}

// arrived returns nil if the row that now has the key is the one that was inserted. A trigger may
// have amended its values, so where the key was free or is the server's, to be there is enough.
func (in *insertion) arrived(ctx context.Context, tx *conn.Handle, free bool) error {
	var proof []*stmt.Spec
	if !free {
		proof = stored(in.plan, in.plan.Changes)
	}
	whole := in.Op
	whole.plan = in.plan.Unscoped()
	err := whole.landed(ctx, tx, proof)
	if errors.Is(err, ErrNotUnique) {
		return in.landed(ctx, tx, proof) // the others are outside the scope
	}
	return err
}

// unless returns err, unless the statement was not for this table or an external guard refuses.
func (in *insertion) unless(ctx context.Context, tx *conn.Handle, err error) error {
	if dialect.CodeOf(err) != (dialect.Code{}) {
		return err
	}
	if first := catalog.Confirm(ctx, tx, in.plan); first != nil {
		return first
	}
	if first := CheckExternal(ctx, tx, in.plan); first != nil {
		return first
	}
	return err
}
