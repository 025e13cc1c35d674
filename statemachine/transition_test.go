package statemachine_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/statemachine"
)

func TestRefusals(t *testing.T) {
	withAndWithoutHistory(t, []Status{Issued, Used, "retired", Issued}, func(t *testing.T, db *testdb.Target, m *statemachine.Machine[Status]) {
		ctx := t.Context()
		db.Exec(t, `UPDATE coupons SET status = NULL WHERE id = 4`)
		for _, c := range []struct {
			err     error
			text    string
			found   Status
			allowed []Status
			already bool
		}{
			{m.Transition(ctx, db.DB, 1, Used), `rowlatch: coupons id=1: status is "issued", expected "locked" to move to "used"`, Issued, []Status{Locked}, false},
			{m.Transition(ctx, db.DB, 2, Expired), `expected "issued" or "locked" to move`, Used, []Status{Issued, Locked}, false},
			{m.Transition(ctx, db.DB, 2, Used), `status is already "used"`, Used, []Status{Locked}, true},
			{m.Transition(ctx, db.DB, 3, Used), `status is "retired"`, "retired", []Status{Locked}, false},
			{m.Transition(ctx, db.DB, 4, Used), `status is NULL`, "", []Status{Locked}, false},
			{m.Transition(ctx, db.DB, 1, Expired, m.In(Locked, Used)), `expected "locked" to move`, Issued, []Status{Locked}, false},
			{m.Transition(ctx, db.DB, 1, Used, m.In(Issued)), `no allowed edge leads to "used"`, Issued, nil, false},
			{coupons.Update(ctx, db.DB, 2, rowlatch.Set("amount", 0), m.In(Issued, Locked)), `is "used", expected "issued" or "locked"`, Used, []Status{Issued, Locked}, false},
			{coupons.Delete(ctx, db.DB, 1, m.In(Expired)), `expected "expired"`, Issued, []Status{Expired}, false},
		} {
			want(t, c.err, statemachine.ErrTransition)
			wantText(t, c.err, c.text)
			e, _ := errors.AsType[*statemachine.TransitionError[Status]](c.err)
			if e.Found != c.found || e.Valid != (c.found != "") || !slices.Equal(e.Allowed, c.allowed) || errors.Is(c.err, statemachine.ErrAlready) != c.already {
				t.Errorf("%s: got %#v", c.text, e)
			}
		}
		want(t, m.Transition(ctx, db.DB, 9, Locked), rowlatch.ErrNotFound)
		db.Exec(t, `UPDATE coupons SET deleted = 1 WHERE id = 1`)
		want(t, m.Transition(ctx, db.DB, 1, Locked), rowlatch.ErrNotFound)
		if db.Int(t, `SELECT MAX(version) FROM coupons`) != 1 || db.Int(t, `SELECT COUNT(*) FROM rowlatch_transitions`) != 0 {
			t.Error("a refused call wrote something")
		}
	})
}

func TestVersionSeesARoundTrip(t *testing.T) {
	withAndWithoutHistory(t, []Status{Issued}, func(t *testing.T, db *testdb.Target, m *statemachine.Machine[Status]) {
		ctx := t.Context()
		want(t, m.Transition(ctx, db.DB, 1, Locked), nil)
		want(t, m.Transition(ctx, db.DB, 1, Issued, m.In(Locked)), nil)
		want(t, m.Transition(ctx, db.DB, 1, Expired, optimistic.Version(1)), optimistic.ErrConflict)
		var amount int64
		want(t, m.Transition(ctx, db.DB, 1, Expired, optimistic.Version(3), rowlatch.Add("amount", 4), rowlatch.Returning("amount", &amount)), nil)
		if wantStates(t, db, Expired); amount != 5 {
			t.Errorf("amount = %d", amount)
		}
	})
}

func TestFortyCallersOneWinner(t *testing.T) {
	withAndWithoutHistory(t, []Status{Locked, Locked}, func(t *testing.T, db *testdb.Target, m *statemachine.Machine[Status]) {
		race := func(use func() error) int64 {
			var wg sync.WaitGroup
			var won atomic.Int64
			for range 40 {
				wg.Go(func() {
					if err := use(); err == nil {
						won.Add(1)
					} else if !errors.Is(err, statemachine.ErrAlready) {
						t.Error(err)
					}
				})
			}
			wg.Wait()
			return won.Load()
		}
		if won := race(func() error { return m.Transition(t.Context(), db.DB, 1, Used) }); won != 1 {
			t.Errorf("%d callers used the coupon", won)
		}
		if entries, err := m.History(t.Context(), db.DB, 1); err == nil && len(entries) != 1 {
			t.Errorf("the history is %v", entries)
		}
		if won := race(func() error { return coupons.Update(t.Context(), db.DB, 2, rowlatch.Set("status", Used)) }); won != 40 {
			t.Errorf("without the guard, %d callers used the coupon", won)
		}
	})
}

func TestTransitionAll(t *testing.T) {
	withAndWithoutHistory(t, []Status{Issued, Locked, Used, Locked, Issued, Issued}, func(t *testing.T, db *testdb.Target, m *statemachine.Machine[Status]) {
		db.Exec(t, `UPDATE coupons SET deleted = 1 WHERE id = 6`)
		expire := func(count int64, clauses ...rowlatch.Clause) {
			t.Helper()
			if n, err := m.TransitionAll(t.Context(), db.DB, Expired, clauses...); n != count || err != nil {
				t.Fatalf("got %d, %v, want %d", n, err, count)
			}
		}
		expire(2, rowlatch.OrderByDesc("amount"), rowlatch.Limit(2), rowlatch.Set("amount", 0))
		wantStates(t, db, Issued, Locked, Used, Expired, Expired, Issued)
		expire(0, rowlatch.Greater("amount", 2))
		expire(1, m.In(Locked))
		expire(1)
		wantStates(t, db, Expired, Expired, Used, Expired, Expired, Issued)
		if n := db.Int(t, `SELECT SUM(version) + 100 * SUM(amount) FROM coupons`); n != 10+100*12 {
			t.Errorf("versions and amounts add up to %d", n)
		}
	})
}

func TestEdgeToItself(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createHistory(t, db, "")
		createCoupons(t, db, Locked, Issued)
		m := build(t, statemachine.Config[Status]{
			Table: rowlatch.Table{Name: "coupons"}, Column: "status", History: true,
			Transitions: map[Status][]Status{Issued: {Locked}, Locked: {Locked}},
		})
		want(t, m.Transition(t.Context(), db.DB, 1, Locked), nil)
		if n, err := m.TransitionAll(t.Context(), db.DB, Locked); n != 2 || err != nil {
			t.Fatalf("got %d, %v", n, err)
		}
		wantPath(t, db, m, 1, Locked, Locked, Locked)
	})
}

type observer struct{ seen []string }

func (*observer) Start(ctx context.Context, _ rowlatch.Operation) context.Context { return ctx }

func (o *observer) End(_ context.Context, op rowlatch.Operation, out rowlatch.Outcome) {
	o.seen = append(o.seen, op.Name+" "+op.Table+" "+out.Guard)
}

func TestEachCallIsObservedOnce(t *testing.T) {
	db := testdb.New(t, "sqlite/sql")
	createHistory(t, db, "")
	for _, history := range []bool{false, true} {
		createCoupons(t, db, Issued)
		m, o := couponMachine(t, history), &observer{}
		want(t, m.Transition(t.Context(), db.DB.Observe(o), 1, Used), statemachine.ErrTransition)
		_, err := m.TransitionAll(t.Context(), db.DB.Observe(o), Locked)
		want(t, err, nil)
		if !slices.Equal(o.seen, []string{"statemachine.transition coupons status", "statemachine.transition_all coupons "}) {
			t.Errorf("observed %q", o.seen)
		}
	}
}
