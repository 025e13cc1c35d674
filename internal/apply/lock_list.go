package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// A missing row cannot be locked. So that lists of upserts keep to the order too, such a row
// is made when its lock is due, ahead of its op's turn, if the ops before that could not tell.

// lockInOrder locks the rows of c by the names of their tables, and within a table as pessimistic.Lock does.
func (r *round) lockInOrder(ctx context.Context, c *call) (err error) {
	sheets := slices.DeleteFunc(slices.Clone(r.book), func(s *sheet) bool { return write.Lockable(s.plan) != nil })
	slices.SortFunc(sheets, func(a, b *sheet) int {
		x, y := a.plan, b.plan
		return cmp.Or(cmp.Compare(x.Name, y.Name), cmp.Compare(cmp.Or(x.Shape.Schema, x.Schema), cmp.Or(y.Shape.Schema, y.Schema)), slices.Compare(x.Key, y.Key))
	})
	if c.upserts(nil) == 0 && !r.tx.Dialect().LocksInUnion {
		err = r.read(ctx, sheets, waitFor, func(*row) bool { return true })
	} else {
		for i := 0; i < len(sheets) && err == nil; i++ {
			err = r.lockSheet(ctx, c, sheets[i], sheets[i+1:])
		}
	}
	for _, s := range c.steps {
		s.Found = s.Found || s.row != nil && s.row.state != nil
	}
	for _, s := range sheets { // an insert into the wrong table fails by itself
		if err == nil && len(s.held) == 0 && !c.confirmed && c.upserts(s) == 0 {
			err = catalog.Confirm(ctx, r.tx, s.plan)
		}
	}
	return err
}

// upserts counts those of c, into s or, if that is nil, into any sheet.
func (c *call) upserts(s *sheet) (n int) {
	for _, x := range c.steps {
		if x.Creates && (s == nil || x.row.sheet == s) {
			n++
		}
	}
	return n
}

// lockSheet locks the rows of s in turn. later has the sheets that follow.
func (r *round) lockSheet(ctx context.Context, c *call, s *sheet, later book) error {
	ids := make([]stmt.RowID, len(s.rows))
	for i, each := range s.rows {
		ids[i] = each.id
	}
	order, err := write.LockOrder(ctx, r.tx, s.plan, ids)
	if err != nil {
		return err
	}
	unsorted, due := s.rows, map[*row]bool{}
	s.rows = nil
	for _, i := range slices.Concat(order...) {
		s.rows = append(s.rows, unsorted[i])
	}
	flush := func() error {
		defer clear(due)
		return r.read(ctx, book{s}, waitFor, func(each *row) bool { return due[each] })
	}
	for n, alike := range order {
		at := slices.IndexFunc(c.steps, func(x step) bool {
			return slices.ContainsFunc(alike, func(i int) bool { return unsorted[i] == x.row })
		})
		first, final := &c.steps[at], len(later) == 0 && n == len(order)-1 && !c.referredTo(at)
		early := first.Creates && !final && !r.inTurn && c.mayCreateEarly(at) && !first.wouldShare(later)
		lock := func() {
			for _, i := range alike {
				due[unsorted[i]] = true
			}
		}
		// To look for a missing row would lock the gap that others insert into. That is the
		// lesser evil only for an upsert that cannot be made early, and has others to keep in order with.
		switch gap := r.tx.LocksGaps() && first.plan.Unique(); {
		case gap && c.insertedBefore(at):
		case gap && first.Creates && final:
		case gap && first.Creates && early && (first.Primary() || !first.Glimpse(ctx, r.tx)):
		case gap && first.Creates && !early && len(order) == 1 && c.upserts(nil) == 1 && !c.referredTo(at) && !first.Glimpse(ctx, r.tx):
		default:
			lock()
		}
		if !early {
			continue
		}
		if err := flush(); err != nil {
			return err
		}
		if first.row.state == nil {
			if err := r.createEarly(ctx, c, at); err != nil {
				return err
			}
			if r.judging || !first.Made && (!first.Found || !r.tx.LocksGaps()) { // the insert has not read it, or not locked it
				lock()
			}
		}
	}
	return flush()
}

// createEarly makes the row of a step ahead of its turn.
// If the server rejects that, the step meets the error in its turn.
func (r *round) createEarly(ctx context.Context, c *call, at int) (err error) {
	s := &c.steps[at]
	if r.tx.Dialect().ErrorsAbort {
		err = r.tx.Transact(ctx, conn.TxOptions{}, s.Create)
	} else {
		err = s.Create(ctx, r.tx)
	}
	if r.tx.Err() != nil || ctx.Err() != nil || dialect.CanPass(err) || errors.Is(err, catalog.ErrMoved) {
		return cmp.Or(err, r.tx.Err(), ctx.Err())
	}
	if s.Made = err == nil; s.Made {
		r.early = max(r.early, at)
	}
	s.Found = errs.KindOf(err) == errs.Exists
	return nil
}

// metEarlyRow reports whether err may be that of a step that has met the row of a later one.
func (r *round) metEarlyRow(err error) bool {
	f, ok := errors.AsType[failure](err)
	return ok && f.at < r.early && (errs.KindOf(err) == 0 || errs.KindOf(err) == errs.Exists)
}

// referredTo reports whether an earlier step may take a shared lock on the row of the step at, through a foreign key.
func (c *call) referredTo(at int) bool {
	return slices.ContainsFunc(c.steps[:at], func(x step) bool { return x.wouldShare(book{c.steps[at].row.sheet}) })
}

// wouldShare reports whether s may take a shared lock in one of sheets, which holds off an update there.
func (s *step) wouldShare(sheets book) bool {
	return !passesForeignKeys(s.plan.Dialect, dialect.LockUpdate) && s.plan.Shape.Constraints != nil &&
		slices.ContainsFunc(sheets, func(other *sheet) bool { return refersTo(s.plan, other.plan) })
}

// passesForeignKeys reports whether lock can be had on a row while others insert rows that refer to it.
func passesForeignKeys(d *dialect.Dialect, lock dialect.LockMode) bool {
	return d.Locks[lock] != d.Locks[dialect.LockDelete]
}

// insertedBefore reports whether an earlier step inserts the row of the step at.
func (c *call) insertedBefore(at int) bool {
	s := &c.steps[at]
	return slices.ContainsFunc(c.steps[:at], func(x step) bool {
		return x.inserts() && x.plan.Shape == s.plan.Shape && slices.ContainsFunc(write.UniqueKeys(x.plan), func(id stmt.RowID) bool {
			return slices.Equal(id.Columns, s.id.Columns) && keyText(x.plan, id) == s.name.text
		})
	})
}

// mayCreateEarly reports whether the steps before at, if they succeed, do the same with its row there as without.
func (c *call) mayCreateEarly(at int) bool {
	s := &c.steps[at]
	return !c.insertedBefore(at) && !slices.ContainsFunc(c.steps[:at], func(x step) bool {
		twin := x.plan.Shape == s.plan.Shape
		switch {
		case s.looksAround(twin) || x.looksAround(twin):
			return true
		case twin && !x.inserts() && (x.row.sheet != s.row.sheet || !keySpelt(s.plan.Shape, s.id.Columns)): // it may name the same row
			return true
		case x.Event() == shape.Delete || !x.inserts() && x.relinks(): // it may take away what the row refers to
			if len(s.plan.Shape.Constraints.Refers) > 0 {
				return true
			}
		}
		return refersTo(x.plan, s.plan) && (x.inserts() || x.Creates || x.relinks())
	})
}
