package applytest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/statemachine"
)

func TestLists(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.run(t, "a thousand ops", applyTakesAThousandOps)
		s.run(t, "a savepoint", applyInATransactionIsASavepoint)
	})
}

func TestApply(t *testing.T) {
	tell(t, map[string]story{
		"every kind of op":     everyKindOfOp,
		"refusals":             refusalsStoreNothing,
		"the first refusal":    theFirstRefusalIsReported,
		"one row twice":        opsSeeEarlierOps,
		"constraints":          constraintsSeeTheGivenOrder,
		"clauses":              opsTakeTheirMethodsClauses,
		"a lease":              opsTakeALeasesGuard,
		"bad ops":              badOpsStoreNothing,
		"transitions":          transitions(coupon, ""),
		"recorded transitions": transitions(recordedCoupon, "issued>locked locked>used "),
	})
}

func everyKindOfOp(t *testing.T, s shop, do func(call) error) {
	k := s.stock(t, 2)
	s.seed(t, "coupons (id, status)", k, 1, "'issued'")
	s.seed(t, "wallets (id, balance)", k, 1, "5")
	var left, version, n, sku, last, payment int64
	var status string
	must(t, do(apply(
		take(k, 3, rowlatch.Returning("stock", &left), rowlatch.Returning("version", &version)),
		uses.UpsertOp(promo(k), rowlatch.Add("n", 1), rowlatch.Less("n", 3), rowlatch.Returning("n", &n)),
		coupon.TransitionOp(k, "locked", rowlatch.Set("used_by", 7), rowlatch.Returning("status", &status)),
		order(k, 42, rowlatch.Returning("sku", &sku)),
		payments.InsertOp(rowlatch.Set("wallet", k), rowlatch.Returning("id", &payment)),
		products.DeleteOp(k+1, rowlatch.Returning("stock", &last)))))
	same(t, "the returned values", fmt.Sprint(left, version, n, sku, last, " ", status), "7 2 1 42 10 locked")
	s.want(t, products, k, "stock, version", "7 2")
	s.want(t, uses, k, "n", "1")
	s.want(t, coupons, k, "status, used_by", "locked 7")
	s.want(t, orders, k, "sku", "42")
	s.want(t, payments, k, "id", fmt.Sprint(payment))
}

func refusalsStoreNothing(t *testing.T, s shop, do func(call) error) {
	k := s.stock(t, 3)
	s.seed(t, "coupons (id, status)", k, 1, "'issued'")
	s.seed(t, "orders (id, sku)", k, 1, "1")
	left, n := int64(-1), int64(-1)
	sound := []rowlatch.Op{
		take(k, 1, rowlatch.Returning("stock", &left)),
		uses.UpsertOp(promo(k), rowlatch.Add("n", 1), rowlatch.Returning("n", &n)),
		order(k+1, 2),
		products.DeleteOp(k + 2),
	}
	for i, tt := range []struct {
		op   rowlatch.Op
		want error
	}{
		{take(k+1, 11), rowlatch.ErrCondition},
		{take(k+9, 1), rowlatch.ErrNotFound},
		{products.DeleteOp(k+1, optimistic.Version(2)), optimistic.ErrConflict},
		{order(k, 3), rowlatch.ErrExists},
		{coupon.TransitionOp(k, "used"), statemachine.ErrTransition},
		{uses.UpsertOp(promo(k+1), rowlatch.Add("n", -1), rowlatch.AtLeast("n", 1)), rowlatch.ErrCondition},
	} {
		at := i % (len(sound) + 1)
		wantRefusal(t, do(apply(slices.Insert(slices.Clone(sound), at, tt.op)...)), at, tt.want)
	}
	same(t, "what refused lists returned", [2]int64{left, n}, [2]int64{-1, -1})
	s.want(t, products, k, "stock, version", "10 1, 10 1, 10 1")
	s.want(t, uses, k, "n", "")
	s.want(t, orders, k, "sku", "1")

	must(t, do(apply(sound...))) // an op can be used again
	same(t, "what was returned", [2]int64{left, n}, [2]int64{9, 1})
}

// The order of the list decides, and not that in which the rows are locked.
func theFirstRefusalIsReported(t *testing.T, s shop, do func(call) error) {
	k := s.stock(t, 3)
	must(t, do(apply(order(k, 1))))
	wantRefusal(t, do(apply(take(k+1, 1), take(k+9, 1), take(k, 11))), 1, rowlatch.ErrNotFound)
	wantRefusal(t, do(apply(order(k, 1), take(k, 11))), 0, rowlatch.ErrExists)
	wantRefusal(t, do(apply(take(k, 11), order(k, 1))), 0, rowlatch.ErrCondition)

	err := do(apply(take(k+2, 4), take(k+2, 7), take(k, 11)))
	wantRefusal(t, err, 1, rowlatch.ErrCondition)
	if detail, ok := errors.AsType[*rowlatch.ConditionError](err); !ok || detail.Found != int64(6) || detail.Row.String() != fmt.Sprint("products id=", k+2) {
		t.Errorf("got %v, want the 6 units that the first op left", err)
	}
}

func opsSeeEarlierOps(t *testing.T, s shop, do func(call) error) {
	k := s.stock(t, 2)
	var got [6]int64
	must(t, do(apply(
		take(k, 4, rowlatch.Returning("stock", &got[0])),
		products.UpdateOp(k, rowlatch.Add("stock", rowlatch.Col("stock")), optimistic.Version(2), rowlatch.Returning("stock", &got[1])),
		take(fmt.Sprint(k), 12, rowlatch.Returning("version", &got[2])), // the same key, as text
		products.DeleteOp(k+1),
		products.InsertOp(rowlatch.Set("id", k+1), rowlatch.Set("stock", 50), rowlatch.Set("version", 8)),
		take(k+1, 20, rowlatch.Returning("stock", &got[3])),
		uses.UpsertOp(promo(k), rowlatch.Add("n", 1), rowlatch.Returning("n", &got[4])),
		uses.UpsertOp(promo(k), rowlatch.Add("n", 1), rowlatch.Returning("n", &got[5])),
		order(k, 1),
		orders.DeleteOp(k))))
	same(t, "the returned values", got, [6]int64{6, 12, 4, 30, 1, 2})
	wantRefusal(t, do(apply(products.DeleteOp(k+1), take(k+1, 1))), 1, rowlatch.ErrNotFound)
	wantRefusal(t, do(apply(order(k, 1), order(k, 2))), 1, rowlatch.ErrExists)
	wantRefusal(t, do(apply(orders.UpdateOp(k, rowlatch.Set("sku", 2)), order(k, 1))), 0, rowlatch.ErrNotFound)
	wantRefusal(t, do(apply(uses.UpdateOp(promo(k+1), rowlatch.Add("n", 1)), uses.UpsertOp(promo(k+1), rowlatch.Add("n", 1)))), 0, rowlatch.ErrNotFound)
	s.want(t, products, k, "stock, version", "0 4, 30 9")
	s.want(t, uses, k, "n", "2")
	s.want(t, orders, k, "sku", "")
}

func constraintsSeeTheGivenOrder(t *testing.T, s shop, do func(call) error) {
	k := s.stock(t, 1)
	wallet := func(id int64) rowlatch.Op {
		return wallets.InsertOp(rowlatch.Set("id", id), rowlatch.Set("balance", 5))
	}
	add := func(n int) rowlatch.Op { return wallets.UpdateOp(k, rowlatch.Add("balance", n)) }
	var id int64
	payment := payments.InsertOp(rowlatch.Set("wallet", k+2), rowlatch.Returning("id", &id))

	wantFailure(t, do(apply(take(k, 1), payment, wallet(k+2))))
	must(t, do(apply(wallet(k), wallet(k+1), wallet(k+2), payment, wallets.UpdateOp(k+1, rowlatch.Set("code", k)))))
	wantFailure(t, do(apply(take(k, 1), wallets.DeleteOp(k+2), payments.DeleteOp(id))))
	must(t, do(apply(payments.DeleteOp(id), wallets.DeleteOp(k+2))))

	wantFailure(t, do(apply(take(k, 1), add(-10), add(20))))
	wantRefusal(t, do(apply(take(k, 11), add(-10))), 0, rowlatch.ErrCondition)
	must(t, do(apply(add(20), add(-10), wallets.UpdateOp(k+1, rowlatch.Set("code", nil)), wallets.UpdateOp(k, rowlatch.Set("code", k)))))
	wantRefusal(t, do(apply(take(k, 1), wallets.InsertOp(rowlatch.Set("id", k+3), rowlatch.Set("balance", 0), rowlatch.Set("code", k)))), 1, rowlatch.ErrExists)

	s.want(t, wallets, k, "balance, code", fmt.Sprintf("15 %d, 5 NULL", k))
	s.want(t, payments, k, "id", "")
	s.want(t, products, k, "stock", "10")
}

func opsTakeTheirMethodsClauses(t *testing.T, s shop, do func(call) error) {
	k := s.stock(t, 2)
	s.seed(t, "coupons (id, status)", k, 1, "'issued'")
	named := products
	named.Scope = []rowlatch.Clause{rowlatch.Equal("name", "tea")}
	must(t, do(apply(
		take(k, 1, fencedwrite.Token(5), optimistic.Version(1), rowlatch.Set("name", "tea")),
		named.UpdateOp(k, rowlatch.Any(rowlatch.IsNull("token"), rowlatch.In("stock", 8, 9)), rowlatch.Greater("stock", rowlatch.Col("token").Plus(3))),
		coupons.UpdateOp(k, coupon.In("issued"), rowlatch.Set("status", "issued"))))) // it changes nothing
	wantRefusal(t, do(apply(take(k+1, 1), take(k, 99, fencedwrite.Token(4), optimistic.Version(1)))), 1, fencedwrite.ErrStaleToken)
	wantRefusal(t, do(apply(take(k+1, 1), take(k, 99, optimistic.Version(1)))), 1, optimistic.ErrConflict)
	wantRefusal(t, do(apply(named.DeleteOp(k), named.DeleteOp(k+1))), 1, rowlatch.ErrNotFound)
	wantRefusal(t, do(apply(take(k, 99, rowlatch.Scope(rowlatch.Equal("name", "rum"))))), 0, rowlatch.ErrNotFound)
	s.want(t, products, k, "stock, version, token", "9 3 5, 10 1 NULL")
}

func opsTakeALeasesGuard(t *testing.T, s shop, do func(call) error) {
	k := s.stock(t, 2)
	locks, err := lease.New(s.DB, lease.Config{TTL: time.Hour})
	must(t, err)
	defer locks.Close()
	lock, err := locks.Lock(t.Context(), fmt.Sprint(k))
	must(t, err)
	guard := lock.Guard()
	must(t, do(apply(take(k, 1, guard), order(k, 1, guard), uses.UpsertOp(promo(k), rowlatch.Add("n", 1), guard))))
	must(t, lock.Unlock(t.Context()))
	must(t, do(apply(take(k+1, 1))))
	for _, op := range []rowlatch.Op{take(k, 99, guard), order(k+1, 1, guard), uses.UpsertOp(promo(k+1), rowlatch.Add("n", 1), guard), orders.DeleteOp(k, guard)} {
		wantRefusal(t, do(apply(take(k+1, 1), op)), 1, rowlatch.ErrLockLost)
	}
	wantIs(t, do(upsert(uses, promo(k+1), rowlatch.Add("n", 1), guard)), rowlatch.ErrLockLost)
	s.want(t, products, k, "stock", "9, 9")
	s.want(t, orders, k, "sku", "1")
	s.want(t, uses, k, "n", "1")
}

func badOpsStoreNothing(t *testing.T, s shop, do func(call) error) {
	k := s.stock(t, 2)
	for _, op := range []rowlatch.Op{
		take(nil, 1),
		take(k+1, 1, rowlatch.Limit(1)),
		take(k+1, 1, rowlatch.Initial("name", "tea")),
		products.UpdateOp(k+1, rowlatch.Add("stock", 0.5)),
		products.DeleteOp(k+1, rowlatch.Set("stock", 1)),
		uses.UpsertOp(k, rowlatch.Add("n", 1)),
		coupon.TransitionOp(k, "lost"),
		take(k+1, 1, rowlatch.Set("no_such_column", 1)),
		rowlatch.Table{Name: "no_such_table"}.DeleteOp(1),
	} {
		wantFailure(t, do(apply(take(k, 1), op)))
	}
	must(t, do(apply(take(k, 2))))
	s.want(t, products, k, "stock", "8, 10")
}

func transitions(m *statemachine.Machine[string], wantHistory string) story {
	return func(t *testing.T, s shop, do func(call) error) {
		k := s.stock(t, 1)
		s.seed(t, "coupons (id, status)", k, 1, "'issued'")
		wantRefusal(t, do(apply(m.TransitionOp(k, "locked"), take(k, 11))), 1, rowlatch.ErrCondition)
		wantRefusal(t, do(apply(m.TransitionOp(k, "locked"), m.TransitionOp(k, "locked"))), 1, statemachine.ErrAlready)
		wantRefusal(t, do(apply(take(k, 1), m.TransitionOp(k+1, "locked"))), 1, rowlatch.ErrNotFound)
		must(t, do(apply(m.TransitionOp(k, "locked"), take(k, 1), m.TransitionOp(k, "used", rowlatch.Set("used_by", 7)))))

		err := do(apply(take(k, 1), m.TransitionOp(k, "issued")))
		wantRefusal(t, err, 1, statemachine.ErrTransition)
		if detail, ok := errors.AsType[*statemachine.TransitionError[string]](err); !ok || detail.Found != "used" {
			t.Errorf("got %v, want a TransitionError that found the coupon used", err)
		}
		s.want(t, coupons, k, "status, used_by", "used 7")
		s.want(t, products, k, "stock", "9")
		same(t, "the history", s.history(t, k), wantHistory)
	}
}

func (s shop) history(t *testing.T, k int64) (text string) {
	t.Helper()
	entries, err := recordedCoupon.History(t.Context(), s.DB, k)
	must(t, err)
	for _, e := range entries {
		text += e.From + ">" + e.To + " "
	}
	return text
}

func applyTakesAThousandOps(t *testing.T, s shop) {
	k := s.stock(t, 500)
	ops := slices.Concat(times(500, func(i int64) rowlatch.Op { return take(k+499-i, 1) }), times(500, func(i int64) rowlatch.Op { return order(k+i, k) }))
	wantFailure(t, rowlatch.Apply(t.Context(), s.grouped(), append(ops, take(k, 1))...))
	must(t, rowlatch.Apply(t.Context(), s.grouped(), ops...))
	s.want(t, products, k, "COUNT(*), MIN(stock), MAX(stock)", "500 9 9")
	s.want(t, orders, k, "COUNT(*)", "500")
}

func applyInATransactionIsASavepoint(t *testing.T, s shop) {
	ctx := t.Context()
	work := func(tx *rowlatch.DB, k int64) {
		must(t, products.Update(ctx, tx, k, rowlatch.Add("stock", 5)))
		wantRefusal(t, rowlatch.Apply(ctx, tx, take(k, 15), order(k, 1), take(k, 1)), 2, rowlatch.ErrCondition)
		wantFailure(t, rowlatch.Apply(ctx, tx, take(k, 15), payments.InsertOp(rowlatch.Set("wallet", k))))
		must(t, rowlatch.Apply(ctx, tx.Grouped(), take(k, 12), order(k, 2)))
		must(t, uses.Upsert(ctx, tx, promo(k), rowlatch.Add("n", 1)))
		s.want(t, orders, k, "sku", "")
	}
	errUndo := errors.New("undo")
	for outcome, want := range map[error][3]string{nil: {"3", "2", "1"}, errUndo: {"10", "", ""}} {
		own, wrapped := s.stock(t, 1), s.stock(t, 1)
		wantIs(t, rowlatch.InTx(ctx, s.grouped(), func(_ context.Context, tx *rowlatch.DB) error { work(tx, own); return outcome }), outcome)
		tx, end, err := s.begin(ctx)
		must(t, err)
		work(tx, wrapped)
		must(t, end(outcome == nil))
		for _, k := range []int64{own, wrapped} {
			s.want(t, products, k, "stock", want[0])
			s.want(t, orders, k, "sku", want[1])
			s.want(t, uses, k, "n", want[2])
		}
	}
}
