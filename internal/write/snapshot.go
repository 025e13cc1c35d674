package write

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// TxGuard is a [stmt.External] that has more to do in a transaction.
type TxGuard interface {
	// Enter is called before each statement that tests the guard in tx. An error stops the statement.
	Enter(ctx context.Context, tx *conn.Handle) error
	// RefuseIn takes the place of Refuse.
	RefuseIn(ctx context.Context, tx *conn.Handle) error
}

// enter prepares h for a statement that tests the external guards of p.
func enter(ctx context.Context, h *conn.Handle, p *stmt.Plan) error {
	for _, s := range p.External {
		if g, ok := s.External.(TxGuard); ok && h.InTx() {
			if err := g.Enter(ctx, h); err != nil {
				return p.Wrap(err)
			}
		}
	}
	return nil
}

// refuse returns the error of an external guard that has not passed on h.
func refuse(ctx context.Context, h *conn.Handle, guard stmt.External) error {
	if g, ok := guard.(TxGuard); ok && h.InTx() {
		return g.RefuseIn(ctx, h)
	}
	return guard.Refuse()
}

// checkSnapshot refuses a write that may rest on a read from before the writer had its lock.
func (o *Op) checkSnapshot(ctx context.Context, h *conn.Handle) error {
	if !h.InTx() {
		return nil
	}
	if err := enter(ctx, h, o.plan); err != nil {
		return err
	}
	if err := h.Misled(); err != nil {
		return err
	}
	if t := o.plan.Shape; len(t.Triggers) > 0 || t.Unseen != 0 || t.View {
		h.MayBeginSnapshot()
	}
	if !h.MayHaveRead() || !o.restsOnLock(ctx, h) || h.SawCurrent(o.Row) {
		return nil
	}
	if h.Origin() == nil { // only the first look leaves no snapshot, so it must not be spent on the wrong table
		if err := catalog.Confirm(ctx, h, o.plan); err != nil {
			return err
		}
	}
	if o.Row.Values == nil {
		return h.Peek(ctx, func() error { return o.compareAll(ctx, h) })
	}
	stale := h.Peek(ctx, func() error { return CompareSnapshot(ctx, h, o.plan, []stmt.RowID{o.Row}, dialect.LockUpdate) })
	if stale != nil && h.Err() == nil && conn.IsRetryable(stale) {
		if err := o.explain(ctx, h, o.Lock()); err != nil {
			return err
		}
	}
	return stale
}

// restsOnLock reports whether o replaces stored values, and only a lock of unknown age shows that they are the
// latest: that behind a fencing token, or one that the snapshot of h may predate.
func (o *Op) restsOnLock(ctx context.Context, h *conn.Handle) bool {
	tests := func(role stmt.Role) bool {
		return slices.ContainsFunc(o.plan.Guards, func(s *stmt.Spec) bool { return s.Role == role })
	}
	return o.event != shape.Insert && !tests(stmt.RoleVersion) &&
		(o.event == shape.Delete || slices.ContainsFunc(o.plan.Changes, func(s *stmt.Spec) bool { return s.Kind == stmt.KindSet })) &&
		(tests(stmt.RoleToken) || len(o.plan.External) == 0 && h.MayPredateHold(ctx))
}

// compareAll is [CompareSnapshot] for the rows that o, an [UpdateAll], would change, now or by the snapshot.
//
// Two reads of them all are enough if they agree. They can differ with no row changed, since the clock moves
// and READ COMMITTED lets rows in, and the server may have no room to sort whole rows. It then goes by their keys.
func (o *Op) compareAll(ctx context.Context, tx *conn.Handle) error {
	p := o.plan
	columns, keyed := p.Picks()
	keyed = keyed && !slices.ContainsFunc(columns, func(name string) bool { c := p.Shape.Column(name); return c == nil || c.Nullable })
	if !keyed { // nothing shows which rows the limit will leave it
		p = p.With()
		p.Order, p.Limit = nil, 0
	}
	if len(p.Order) == 0 {
		err := CompareSnapshot(ctx, tx, p, []stmt.RowID{{Table: p.String()}}, dialect.LockUpdate)
		if !keyed || !errors.Is(err, conn.ErrStale) {
			return err
		}
	}
	if p.Limit > 0 && len(p.Order) > 0 {
		o.breakTies(columns)
	}
	p = p.With()
	p.Key = columns
	key, met := rowkey.NewReader(p), map[string]bool{}
	var rows []stmt.RowID
	for _, lock := range []dialect.LockMode{dialect.LockUpdate, dialect.NoLock} {
		_, err := tx.Unhooked().Read(ctx, pickKeys(p, key, nil, lock), func(r conn.Row) error {
			if err := r.Scan(key.Targets()...); err != nil {
				return err
			}
			if text := key.Text(); !met[text] {
				met[text], rows = true, append(rows, stmt.RowID{Table: p.String(), Columns: columns, Values: key.Values()})
			}
			return nil
		})
		if err != nil {
			return p.Wrap(err)
		}
	}
	return CompareSnapshot(ctx, tx, p, rows, dialect.LockUpdate)
}

// breakTies ends the order of o with key, since an UPDATE picks among equals otherwise than a SELECT does.
// It keeps the direction, so that an index that gave the order still does.
func (o *Op) breakTies(key []string) {
	p := o.plan
	for _, column := range key {
		if !slices.ContainsFunc(p.Order, func(s *stmt.Spec) bool { return s.Column == column }) {
			next := *p.Order[len(p.Order)-1]
			next.Column = column
			p.Order = append(slices.Clip(p.Order), &next)
		}
	}
	o.query = o.build(o)
}

// CompareSnapshot takes lock on rows, and returns [conn.StaleSnapshot] if a plain read in
// tx shows one of them otherwise than it is. That read begins a snapshot if there is none.
// A row without key values stands for all that an [UpdateAll] of p would change.
func CompareSnapshot(ctx context.Context, tx *conn.Handle, p *stmt.Plan, rows []stmt.RowID, lock dialect.LockMode) error {
	const perStatement = 100
	reads := []dialect.LockMode{lock, dialect.NoLock}
	if p.Shape.View { // a column that shows the time differs from one read to the next
		reads = append(reads, lock)
	}
	for rows := range slices.Chunk(rows, perStatement) {
		seen := make([][]uint64, len(reads))
		for i, lock := range reads {
			var err error
			if seen[i], err = hashColumns(ctx, tx, p, rows, lock); err != nil {
				return p.Wrap(err)
			}
		}
		for i, current := range seen[0] {
			if current != seen[1][i] && (!p.Shape.View || current == seen[2][i]) {
				return rows[i/(len(p.Shape.Columns)+1)].Wrap(conn.StaleSnapshot())
			}
		}
	}
	tx.BeginsSnapshot()
	return nil
}

var columnSeed = maphash.MakeSeed()

// hashColumns returns, row after row, a hash of the row's index and of each of its columns. Those of a missing row are zero.
func hashColumns(ctx context.Context, tx *conn.Handle, p *stmt.Plan, rows []stmt.RowID, lock dialect.LockMode) ([]uint64, error) {
	b := p.New()
	for i, row := range rows {
		b.Sep(i, " UNION ALL ").SQL("(SELECT " + strconv.Itoa(i))
		for _, c := range p.Shape.Columns {
			if c.Generated && !p.Shape.View { // it follows from the others, or on MariaDB from the clock
				b.SQL(", NULL")
			} else {
				b.SQL(", ").Name(c.Name)
			}
		}
		if row.Values == nil {
			p.OrderBy(p.Where(p.From(b), row, p.Guards))
		} else {
			p.Where(p.From(b), row)
		}
		b.SQL(p.Dialect.Locks[lock] + ")")
	}
	var index int
	values, targets := make([]any, len(p.Shape.Columns)), []any{&index}
	for i := range values {
		targets = append(targets, &values[i])
	}
	hashes := make([]uint64, len(rows)*len(targets))
	_, err := tx.Unhooked().Read(ctx, b.Query(), func(r conn.Row) error {
		if err := r.Scan(targets...); err != nil {
			return err
		}
		row := hashes[index*len(targets):]
		row[0]++
		for i, v := range values {
			text, ok := v.([]byte)
			if !ok {
				text = fmt.Appendf(nil, "\x00%v", v)
			}
			row[i+1] += maphash.Bytes(columnSeed, text)
		}
		return nil
	})
	return hashes, err
}
