package write

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// UpdateAll changes the rows that pass the guards of p.
func UpdateAll(p *stmt.Plan) *Op {
	return (&Op{plan: p, event: shape.Update, build: func(o *Op) stmt.Query { return o.plan.UpdateAll() }, attempt: (*Op).updateAll}).check()
}

func (o *Op) updateAll(ctx context.Context, h *conn.Handle) (err error) {
	p := o.plan
	switch effects := p.Effects(shape.Update); {
	case effects&shape.Replaces != 0, effects&shape.Rewrites != 0 && p.Picking():
		err = o.together(ctx, h, o.oneByOne)
	case p.Picking() && !identified(p), effects&shape.Skips != 0 && (len(p.External) > 0 || !p.Dialect.RowLocks), p.Shape.Engine != "":
		err = o.together(ctx, h, o.atOnce)
	default:
		err = o.atOnce(ctx, h)
	}
	if err != nil {
		o.Rows = 0
	}
	return err
}

func identified(p *stmt.Plan) bool {
	_, unique := p.Picks()
	return unique
}

func (o *Op) atOnce(ctx context.Context, h *conn.Handle) error {
	p := o.plan
	res, err := h.Write(ctx, o.query, nil)
	switch o.Rows = res.Rows; {
	case err != nil:
		return p.Wrap(err)
	case p.Limit > 0 && res.Rows > int64(p.Limit):
		return p.Wrap(o.undone(ctx, h, res, ErrNotUnique))
	case res.Rows > 0:
		return nil
	}
	return confirmNone(ctx, h, p)
}

// confirmNone returns nil if a statement of p has found no row only because none passes its guards.
func confirmNone(ctx context.Context, h *conn.Handle, p *stmt.Plan) error {
	if err := CheckExternal(ctx, h, p); err != nil {
		return err
	}
	return catalog.Confirm(ctx, h, p)
}

// oneByOne locks the rows, and then checks the write to each.
func (o *Op) oneByOne(ctx context.Context, tx *conn.Handle) error {
	p := o.plan.With()
	if columns, unique := p.Picks(); unique {
		p.Key = columns
	}
	key := rowkey.NewReader(p)
	lock := dialect.LockUpdate
	if p.Shape.Unlockable {
		lock = dialect.NoLock // each row is held and tested again
	}
	var keys [][]any
	_, err := tx.Read(ctx, pickKeys(p, key, lock), func(r conn.Row) error {
		err := r.Scan(key.Targets()...)
		keys = append(keys, key.Values())
		return err
	})
	if o.Rows = 0; err != nil {
		return p.Wrap(err)
	}
	if len(keys) == 0 {
		return confirmNone(ctx, tx, p)
	}
	o.Rows, err = UpdateEach(p, keys, func(one *Op) error { return one.checked(ctx, tx) })
	return err
}

// pickKeys selects the keys of the rows that an [UpdateAll] of p would change.
func pickKeys(p *stmt.Plan, key *rowkey.Reader, lock dialect.LockMode) stmt.Query {
	return p.OrderBy(p.Where(p.From(key.Columns(p.New().SQL("SELECT "))), stmt.RowID{}, p.Guards)).SQL(p.Dialect.Locks[lock]).Query()
}

// UpdateEach has run make the update p to each of the rows that were picked, and counts those
// that it changed. It passes over a row that a guard has come to refuse, or that is gone.
func UpdateEach(p *stmt.Plan, keys [][]any, run func(*Op) error) (changed int64, err error) {
	for _, key := range keys {
		own := p.With()
		own.Shared = false
		one := Update(own, key)
		if one.Err != nil {
			return 0, one.Err
		}
		if err := run(one); err == nil {
			changed++
		} else if kind := errs.KindOf(err); kind == 0 || kind == errs.LockLost {
			return 0, err
		}
	}
	return changed, nil
}
