package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// lockInOrder locks the rows of c by the names of their tables, and within a table as pessimistic.Lock does.
func (r *round) lockInOrder(ctx context.Context, c *call) error {
	sheets := slices.DeleteFunc(slices.Clone(r.book), func(s *sheet) bool { return write.Lockable(s.plan) != nil })
	slices.SortFunc(sheets, func(a, b *sheet) int {
		x, y := a.plan, b.plan
		return cmp.Or(cmp.Compare(x.Name, y.Name), cmp.Compare(cmp.Or(x.Shape.Schema, x.Schema), cmp.Or(y.Shape.Schema, y.Schema)), slices.Compare(x.Key, y.Key))
	})
	creating := !r.judging && slices.ContainsFunc(c.steps, func(s step) bool { return s.Creates })
	if !creating && !r.tx.Dialect().LocksInUnion {
		if err := r.read(ctx, sheets, waitFor, func(*row) bool { return true }); err != nil {
			return err
		}
	} else {
		for _, s := range sheets {
			if err := r.lockSheet(ctx, c, s, creating); err != nil {
				return err
			}
		}
	}
	for _, s := range sheets {
		if len(s.held) == 0 && !c.confirmed && !c.upsertsInto(s) {
			if err := catalog.Confirm(ctx, r.tx, s.plan); err != nil {
				return err
			}
		}
	}
	return nil
}

// upsertsInto reports whether c makes rows of s, where to find no row is usual. An insert into the wrong table fails by itself.
func (c *call) upsertsInto(s *sheet) bool {
	return slices.ContainsFunc(c.steps, func(x step) bool { return x.Creates && x.row.sheet == s })
}

// lockSheet locks the rows of s in turn. If creating, it makes the missing rows of upserts as it comes to them.
func (r *round) lockSheet(ctx context.Context, c *call, s *sheet, creating bool) error {
	ids := make([]stmt.RowID, len(s.rows))
	for i, each := range s.rows {
		ids[i] = each.id
	}
	order, err := write.LockOrder(ctx, r.tx, s.plan, ids)
	if err != nil {
		return err
	}
	unsorted, run := s.rows, map[*row]bool{}
	s.rows = nil
	for _, i := range slices.Concat(order...) {
		s.rows = append(s.rows, unsorted[i])
	}
	flush := func() error {
		defer clear(run)
		return r.read(ctx, book{s}, waitFor, func(each *row) bool { return run[each] })
	}
	for _, alike := range order {
		at := slices.IndexFunc(c.steps, func(x step) bool {
			return slices.ContainsFunc(alike, func(i int) bool { return unsorted[i] == x.row })
		})
		first := &c.steps[at]
		// To look for a row that is yet to be made would lock the gap that others insert into.
		if !r.tx.LocksGaps() || !c.mayMake(at) {
			for _, i := range alike {
				run[unsorted[i]] = true
			}
		}
		if !creating || !first.Creates || !c.mayCreateEarly(at) {
			continue
		}
		if err := flush(); err != nil {
			return err
		}
		if first.row.state != nil {
			continue
		}
		if made, err := r.createEarly(ctx, first); err != nil {
			return err
		} else if !made && r.tx.Dialect().OnConflict { // which leaves the row that came first unlocked
			run[first.row] = true
		}
	}
	return flush()
}

// createEarly makes the row of s ahead of its turn. If the server rejects that, s meets the error in its turn.
func (r *round) createEarly(ctx context.Context, s *step) (made bool, err error) {
	if r.tx.Dialect().ErrorsAbort {
		err = r.tx.Transact(ctx, conn.TxOptions{}, s.Create)
	} else {
		err = s.Create(ctx, r.tx)
	}
	if r.tx.Err() != nil || ctx.Err() != nil || dialect.CanPass(err) || errors.Is(err, catalog.ErrMoved) {
		return false, cmp.Or(err, r.tx.Err(), ctx.Err())
	}
	return err == nil, nil
}

// mayMake reports whether the row of the step at is one that the call itself makes if it is missing.
func (c *call) mayMake(at int) bool {
	s := &c.steps[at]
	return s.Creates || slices.ContainsFunc(c.steps[:at], func(x step) bool {
		return x.inserts() && x.plan.Shape == s.plan.Shape && slices.ContainsFunc(write.UniqueKeys(x.plan), func(id stmt.RowID) bool {
			return slices.Equal(id.Columns, s.id.Columns) && keyText(x.plan, id) == s.name.text
		})
	})
}

// mayCreateEarly reports whether the steps before at could not tell that its row had been made before them.
func (c *call) mayCreateEarly(at int) bool {
	s := &c.steps[at]
	t := s.plan.Shape
	return !slices.ContainsFunc(c.steps[:at], func(x step) bool {
		if x.plan.Shape == t { // whose triggers, if they are hidden, cannot write to it
			return x.Event() != shape.Update || !x.contained() || len(t.Triggers) > 0 && s.effects()|x.effects() != 0 || x.row.sheet != s.row.sheet
		}
		return x.Event() != shape.Update || !x.contained() || s.effects()|x.effects() != 0 ||
			x.Creates && (t.Constraints == nil || refersTo(x.plan, s.plan))
	})
}
