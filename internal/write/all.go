package write

import (
	"context"
	"fmt"
	"slices"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// All is an [Op] that changes any number of rows.
type All struct {
	*Op
	Keys *Keys
}

// UpdateAll changes the rows that pass the guards of p.
func UpdateAll(p *stmt.Plan) All {
	keys, err := newKeys(p)
	o := &Op{Err: err, plan: p, event: shape.Update}
	o.build = func(o *Op) stmt.Query { return All{o, keys}.statement() }
	o.attempt = func(o *Op, ctx context.Context, h *conn.Handle) error { return All{o, keys}.updateAll(ctx, h) }
	return All{o.check(), keys}
}

// Count is [Op.Do], and returns how many rows were changed.
func (o All) Count(ctx context.Context, h *conn.Handle, name string) (int64, error) {
	if err := o.Do(ctx, h, name); err != nil {
		return 0, err
	}
	o.Keys.Deliver()
	return o.Rows, nil
}

func (o All) statement() stmt.Query {
	if o.Keys != nil && o.plan.Returns(shape.Update) {
		return o.plan.UpdateAll(o.Keys.list)
	}
	return o.plan.UpdateAll(nil)
}

func (o All) updateAll(ctx context.Context, h *conn.Handle) (err error) {
	p := o.plan
	switch effects := p.Effects(shape.Update); {
	case effects&shape.Replaces != 0, effects&shape.Rewrites != 0 && p.Picking():
		err = o.together(ctx, h, o.oneByOne)
	case o.Keys != nil && !p.Returns(shape.Update):
		err = o.together(ctx, h, o.byKeys)
	case o.Keys != nil && !o.Keys.report.Holds(p): // a key that cannot be read undoes the write
		err = o.together(ctx, h, o.atOnce)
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

func (o All) atOnce(ctx context.Context, h *conn.Handle) error {
	p := o.plan
	var each func(conn.Row) error
	if o.Keys != nil {
		o.Keys.keep(nil)
		each = func(r conn.Row) error { return o.Keys.Scan(r, nil) }
	}
	res, err := h.Write(ctx, o.query, each)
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
func (o All) oneByOne(ctx context.Context, tx *conn.Handle) error {
	p := o.plan.With()
	if columns, unique := p.Picks(); unique {
		p.Key = columns
	}
	lock := dialect.LockUpdate
	if p.Shape.Unlockable {
		lock = dialect.NoLock // each row is held and tested again
	}
	keys, err := o.pick(ctx, tx, p.Key, lock)
	if err != nil || len(keys) == 0 {
		return err
	}
	o.Rows, err = UpdateEach(p, keys, o.Keys, func(one *Op) error { return one.checked(ctx, tx) })
	return err
}

// byKeys locks the rows and then updates those, so that their keys are known although the update returns none.
// It does not test the guards again: at a later time and on newer data, they could choose other rows.
func (o All) byKeys(ctx context.Context, tx *conn.Handle) error {
	p := o.plan.Picked()
	all, err := o.pick(ctx, tx, p.Key, dialect.LockUpdate)
	if err != nil || len(all) == 0 {
		return err
	}
	if err := CheckExternal(ctx, tx, p); err != nil {
		return err
	}
	uncounted := p.Dialect.CountsChanges && p.Version == "" // so the count does not show that each key finds its row
	for keys := range slices.Chunk(all, KeysPerStatement) {
		least := len(keys)
		if uncounted {
			least = 0
		}
		doubtful := slices.ContainsFunc(keys, func(key []any) bool { return rowkey.Doubtful(p, key) })
		if doubtful || !p.Shape.Identifies(p.IsKey) || uncounted && !rowkey.Exact(p) {
			if err := findEachOnce(ctx, tx, p, keys); err != nil {
				return p.Wrap(err)
			}
		}
		if err := UpdateLocked(ctx, tx, p, keys, least); err != nil {
			return p.Wrap(err)
		}
	}
	o.Rows = int64(len(all))
	return o.Keys.Confirm(ctx, tx)
}

func findEachOnce(ctx context.Context, tx *conn.Handle, p *stmt.Plan, keys [][]any) error {
	switch n, err := tx.Read(ctx, p.CountKeys(keys), conn.Into(new(int64))); {
	case err != nil:
		return err
	case n > int64(len(keys)):
		return ErrNotUnique
	case n < int64(len(keys)):
		return errGone
	}
	return nil
}

// UpdateLocked makes the update p to the rows with the given keys, which tx has locked. The server must count at least least of them.
func UpdateLocked(ctx context.Context, tx *conn.Handle, p *stmt.Plan, keys [][]any, least int) error {
	res, err := tx.Write(ctx, p.UpdateKeys(keys), nil)
	if err == nil && (res.Rows < int64(least) || res.Rows > int64(len(keys))) {
		return fmt.Errorf("%d rows were locked and %d written: look for a Table.Key that is NULL or not unique, or at %s",
			len(keys), res.Rows, p.Shape.Culprits(shape.Update))
	}
	return err
}

// pick returns the values of columns in each row that o is to change.
func (o All) pick(ctx context.Context, tx *conn.Handle, columns []string, lock dialect.LockMode) (keys [][]any, _ error) {
	p := o.plan.With()
	p.Key, o.Rows = columns, 0
	key := rowkey.NewReader(p)
	_, err := tx.Read(ctx, pickKeys(p, key, o.Keys, lock), func(r conn.Row) error {
		err := o.Keys.Scan(r, key.Targets())
		keys = append(keys, key.Values())
		return err
	})
	if err == nil && len(keys) == 0 {
		return nil, confirmNone(ctx, tx, p)
	}
	return keys, p.Wrap(err)
}

// pickKeys selects the keys of the rows that an [UpdateAll] of p would change, and what report reads.
func pickKeys(p *stmt.Plan, key *rowkey.Reader, report *Keys, lock dialect.LockMode) stmt.Query {
	selects := report.Columns(key.Columns(p.New().SQL("SELECT ")))
	return p.OrderBy(p.Where(p.From(selects), stmt.RowID{}, p.Guards)).SQL(p.Dialect.Locks[lock]).Query()
}

// UpdateEach has run make the update p to each of the rows that were picked, and counts those
// that it changed. It passes over a row that a guard has come to refuse, or that is gone,
// and drops that from report, which has scanned the same rows.
func UpdateEach(p *stmt.Plan, keys [][]any, report *Keys, run func(*Op) error) (int64, error) {
	var changed []int
	for i, key := range keys {
		own := p.With()
		own.Shared = false
		one := Update(own, key)
		if one.Err != nil {
			return 0, one.Err
		}
		if err := run(one); err == nil {
			changed = append(changed, i)
		} else if kind := errs.KindOf(err); kind == 0 || kind == errs.LockLost || kind == errs.Exists {
			return 0, err
		}
	}
	report.keep(changed)
	return int64(len(changed)), nil
}
