package applytest_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/optimistic"
)

func TestUpsert(t *testing.T) {
	tell(t, map[string]story{
		"a missing row": upsertMakesAMissingRow,
		"a limit":       upsertKeepsALimit,
		"guards":        guardsSeeTheNewRow,
		"as Update":     upsertActsAsUpdate,
		"constraints":   upsertMeetsConstraints,
	})
}

func upsertMakesAMissingRow(t *testing.T, s shop, do func(call) error) {
	k := s.fresh()
	var credit int64
	must(t, do(upsert(uses, promo(k), rowlatch.Add("n", 2))))
	must(t, do(upsert(uses, promo(k+1), rowlatch.Add("n", 1), rowlatch.Add("credit", -3), rowlatch.Add("spent", 3), rowlatch.Returning("credit", &credit))))
	must(t, do(upsert(uses, promo(k+2), rowlatch.Add("n", 1), rowlatch.Initial("n", 5), rowlatch.Initial("credit", 50), rowlatch.Add("credit", 1))))
	must(t, do(upsert(uses, promo(k+3), rowlatch.Initial("n", 4), rowlatch.Set("n", 9), rowlatch.Set("spent", rowlatch.Col("n").Plus(rowlatch.Col("credit"))))))
	same(t, "the returned credit", credit, 7)
	s.want(t, uses, k, "promo, n, credit, spent", "spring 2 10 NULL, spring 1 7 3, spring 6 51 NULL, spring 9 10 14")
}

func upsertKeepsALimit(t *testing.T, s shop, do func(call) error) {
	k := s.fresh()
	var n int64
	var at [3]time.Time
	use := func(i int) call {
		return upsert(uses, promo(k), rowlatch.Add("n", 1), rowlatch.Less("n", 2), rowlatch.Initial("spent", i), rowlatch.Initial("first_used", rowlatch.Now()),
			rowlatch.Returning("n", &n), rowlatch.Returning("first_used", &at[i]))
	}
	for i := range 2 {
		must(t, do(use(i)))
		same(t, "the count", n, int64(i+1))
	}
	err := do(use(2))
	if detail, ok := errors.AsType[*rowlatch.ConditionError](err); !ok || detail.Found != int64(2) {
		t.Errorf("got %v, want a ConditionError that found 2", err)
	}
	if at[0].IsZero() || !at[1].Equal(at[0]) {
		t.Errorf("the first use was at %v, and then at %v", at[0], at[1])
	}
	s.want(t, uses, k, "n, spent", "2 0")
}

func guardsSeeTheNewRow(t *testing.T, s shop, do func(call) error) {
	k := s.fresh()
	one := rowlatch.Add("n", 1)
	wantIs(t, do(upsert(uses, promo(k), one, rowlatch.Less("n", 0))), rowlatch.ErrCondition)
	wantIs(t, do(upsert(uses, promo(k), one, rowlatch.AtLeast("credit", 11))), rowlatch.ErrCondition)
	wantIs(t, do(upsert(uses, promo(k), one, rowlatch.Initial("n", 3), rowlatch.Less("n", 3))), rowlatch.ErrCondition)
	wantIs(t, do(upsert(uses, promo(k), one, rowlatch.AtMost("spent", 5))), rowlatch.ErrCondition) // NULL does not pass
	s.want(t, uses, k, "n", "")
	must(t, do(upsert(uses, promo(k), one, rowlatch.Equal("n", 0), rowlatch.Equal("credit", 10), rowlatch.IsNull("spent"))))
	must(t, do(upsert(uses, promo(k+1), one, rowlatch.Add("spent", 4), rowlatch.Equal("spent", 0))))
	s.want(t, uses, k, "n, spent", "1 NULL, 1 4")
}

func upsertActsAsUpdate(t *testing.T, s shop, do func(call) error) {
	k := s.stock(t, 1)
	one := rowlatch.Add("stock", 1)
	must(t, do(upsert(products, k, one, rowlatch.Initial("name", "tea"), optimistic.Version(1), fencedwrite.Token(5))))
	wantIs(t, do(upsert(products, k, one, optimistic.Version(1))), optimistic.ErrConflict)
	wantIs(t, do(upsert(products, k, one, fencedwrite.Token(4))), fencedwrite.ErrStaleToken)
	wantIs(t, do(upsert(products, k, one, rowlatch.Initial("name", "rum"), rowlatch.Scope(rowlatch.Equal("name", "rum")))), rowlatch.ErrExists)
	s.want(t, products, k, "stock, name, version, token", "11  2 5")

	k = s.fresh()
	var version int64
	must(t, do(upsert(products, k, one, fencedwrite.Token(7), rowlatch.Returning("version", &version))))
	must(t, do(upsert(products, k, one, optimistic.Version(version))))
	s.want(t, products, k, "stock, version, token", fmt.Sprint(2, version+1, 7))

	for range 2 { // the second changes nothing
		must(t, do(upsert(coupons, k, rowlatch.Set("status", "issued"), rowlatch.Scope(rowlatch.Equal("used_by", 1)))))
	}
	s.want(t, coupons, k, "status, used_by", "issued 1")
}

func upsertMeetsConstraints(t *testing.T, s shop, do func(call) error) {
	k := s.fresh()
	must(t, do(upsert(wallets, k, rowlatch.Add("balance", 5), rowlatch.Initial("code", k))))
	must(t, do(upsert(wallets, k, rowlatch.Add("balance", -2)))) // as a new row it would fail the check
	wantIs(t, do(upsert(wallets, k+1, rowlatch.Add("balance", -2), rowlatch.AtLeast("balance", 2))), rowlatch.ErrCondition)
	wantFailure(t, do(apply(wallets.UpsertOp(k+1, rowlatch.Add("balance", -2)))))

	// Another row has the code, and must not be taken for the one with the key.
	wantIs(t, do(upsert(wallets, k+1, rowlatch.Add("balance", 100), rowlatch.Initial("code", k))), rowlatch.ErrExists)
	must(t, do(upsert(wallets, k+2, rowlatch.Add("balance", 1))))
	must(t, do(upsert(wallets, k+2, rowlatch.Add("balance", 1), rowlatch.Initial("code", k))))
	s.want(t, wallets, k, "balance, code", fmt.Sprintf("3 %d, 2 NULL", k))
}
