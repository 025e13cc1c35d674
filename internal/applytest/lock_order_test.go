package applytest_test

import (
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// An upsert's row may be missing, and its lock must keep to the order all the same.
func TestUpsertsKeepToTheLockOrder(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.exec(t, `CREATE TABLE carts (id BIGINT PRIMARY KEY, n BIGINT NOT NULL, wallet BIGINT, FOREIGN KEY (wallet) REFERENCES wallets (id))`)
		s.forbid(t, "coupons", "NEW.used_by < 0")
		compete(t, s, map[string]contest{
			"after an insert":             oppositeUpsertsAfterAnInsert,
			"a column without a default":  oppositeUpsertsThatCanOnlyUpdate,
			"beside an update":            aFirstUseBesideAnUpdateOrAnUpsert,
			"on a table with triggers":    oppositeUpsertsUnderTriggers,
			"children after their parent": newChildrenAfterTheirParent,
			"a parent after its children": anUpsertOfAParentAfterItsChildren,
		})
	}, testdb.Only("postgres/pgx", testdb.MySQL, testdb.MariaDB))
}

func credit(wallet int64) rowlatch.Op { return wallets.UpsertOp(wallet, rowlatch.Add("balance", 1)) }

func oppositeUpsertsAfterAnInsert(t *testing.T, s shop, race func(...call) []error) {
	k := s.fresh()
	s.seed(t, "wallets (id, balance)", k, 2, "0")
	winners(t, race(times(racers, func(i int64) call { return apply(order(k+i, 0), credit(k+i%2), credit(k+1-i%2)) })...), nil)
	s.want(t, wallets, k, "balance", "12, 12")
}

// The stock has no default, so these could make no row.
func oppositeUpsertsThatCanOnlyUpdate(t *testing.T, s shop, race func(...call) []error) {
	k, one := s.stock(t, 2), rowlatch.Add("token", 1)
	plain := rowlatch.Table{Name: products.Name}
	winners(t, race(times(racers, func(i int64) call { return apply(plain.UpsertOp(k+i%2, one), plain.UpsertOp(k+1-i%2, one)) })...), nil)
	s.want(t, products, k, "token", "12, 12")
}

func aFirstUseBesideAnUpdateOrAnUpsert(t *testing.T, s shop, race func(...call) []error) {
	k := s.fresh()
	s.seed(t, "wallets (id, balance)", k, 1, "0")
	last := [2]rowlatch.Op{credit(k), wallets.UpdateOp(k, rowlatch.Add("balance", 1))}
	winners(t, race(times(racers, func(i int64) call { return apply(uses.UpsertOp(promo(k), rowlatch.Add("n", 1)), last[i%2]) })...), nil)
	s.want(t, uses, k, "n", "12")
}

func oppositeUpsertsUnderTriggers(t *testing.T, s shop, race func(...call) []error) {
	k, one := s.fresh(), rowlatch.Add("used_by", 1)
	s.seed(t, "coupons (id, status)", k, 2, "'issued'")
	winners(t, race(times(racers, func(i int64) call { return apply(coupons.UpsertOp(k+i%2, one), coupons.UpsertOp(k+1-i%2, one)) })...), nil)
	s.want(t, coupons, k, "used_by", "12, 12")
}

var carts = rowlatch.Table{Name: "carts"}

// The child's table comes first in the order, and on MySQL its insert takes a shared lock on the parent.
func newChildrenAfterTheirParent(t *testing.T, s shop, race func(...call) []error) {
	k := s.fresh()
	s.seed(t, "wallets (id, balance)", k, 1, "0")
	winners(t, race(times(racers, func(i int64) call {
		return apply(wallets.UpdateOp(k, rowlatch.Add("balance", 1)), carts.UpsertOp(k+i, rowlatch.Add("n", 1), rowlatch.Initial("wallet", k)))
	})...), nil)
	s.want(t, wallets, k, "balance", "12")
}

func anUpsertOfAParentAfterItsChildren(t *testing.T, s shop, race func(...call) []error) {
	k := s.fresh()
	s.seed(t, "wallets (id, balance)", k, 1, "0")
	winners(t, race(times(racers, func(int64) call { return apply(payments.InsertOp(rowlatch.Set("wallet", k)), credit(k)) })...), nil)
	s.want(t, wallets, k, "balance", "12")
}
