package applytest_test

import (
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestRejections(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.run(t, "at once", aRejectedCallFailsAlone)
		s.run(t, "what checks see", checksSeeEachCallersWrite)
		s.run(t, "what triggers see", triggersSeeEachCallersWrite)
		s.run(t, "deferred", aDeferredConstraintFailsOnlyItsCall, testdb.Dialects(rowlatch.Postgres, rowlatch.SQLite))
	})
}

// rejects puts the op that bad makes into two of nine checkouts of one product, and requires that
// only those fail, as they do on the plain handle.
func rejects(t *testing.T, s shop, bad func(k int64) rowlatch.Op) []*flight {
	k := s.stock(t, 1)
	s.seed(t, "wallets (id, balance)", k, 2, "5")
	s.Exec(t, `UPDATE wallets SET code = id WHERE id = ?`, k)
	calls := times(9, func(i int64) call {
		if i%4 == 3 {
			return apply(take(k, 1), order(k+i, i), bad(k))
		}
		return apply(take(k, 1), order(k+i, i), wallets.UpdateOp(k, rowlatch.Add("balance", 1)))
	})
	alone := calls[3](t.Context(), s.plain())
	if !errors.Is(alone, rowlatch.ErrExists) {
		wantFailure(t, alone)
	}
	flights := land(t, s.burst(t, calls...)...)
	for i, f := range flights {
		switch {
		case i%4 != 3:
			wantIs(t, f.err, nil)
		case isFailure(alone):
			wantFailure(t, f.err)
		default:
			wantIs(t, f.err, rowlatch.ErrExists)
		}
	}
	s.want(t, products, k, "stock, version", "3 8")
	s.want(t, orders, k, "sku", "0, 1, 2, 4, 5, 6, 8")
	s.want(t, wallets, k, "balance", "12, 5")
	return flights
}

func aRejectedCallFailsAlone(t *testing.T, s shop) {
	s.forbid(t, "coupons", "NEW.status = 'forged'")
	cases := map[string]func(k int64) rowlatch.Op{
		"a check":       func(k int64) rowlatch.Op { return wallets.UpdateOp(k+1, rowlatch.Add("balance", -6)) },
		"NOT NULL":      func(k int64) rowlatch.Op { return orders.InsertOp(rowlatch.Set("id", k+99)) },
		"a foreign key": func(k int64) rowlatch.Op { return payments.InsertOp(rowlatch.Set("wallet", k+2)) },
		"a unique key":  func(k int64) rowlatch.Op { return wallets.UpdateOp(k+1, rowlatch.Set("code", k)) },
		"a trigger": func(k int64) rowlatch.Op {
			return coupons.InsertOp(rowlatch.Set("id", k), rowlatch.Set("status", "forged"))
		},
	}
	if s.Dialect != rowlatch.SQLite { // it would make a float
		cases["an overflow"] = func(k int64) rowlatch.Op { return wallets.UpdateOp(k, rowlatch.Add("balance", int64(math.MaxInt64))) }
	}
	for name, bad := range cases {
		t.Run(name, func(t *testing.T) { untilShared(t, func() []*flight { return rejects(t, s, bad) }) })
	}
}

// SQLite cannot test such a constraint before the commit, so once a database has one its calls run alone.
func aDeferredConstraintFailsOnlyItsCall(t *testing.T, s shop) {
	s.exec(t, `CREATE TABLE refunds (id BIGINT PRIMARY KEY, wallet BIGINT REFERENCES wallets (id) DEFERRABLE INITIALLY DEFERRED)`)
	s = s.reopened(t)
	refunds := rowlatch.Table{Name: "refunds"}
	refund := func(id, wallet int64) rowlatch.Op {
		return refunds.InsertOp(rowlatch.Set("id", id), rowlatch.Set("wallet", wallet))
	}
	for range 3 { // a commit that fails does not say for whom, so the others may then run alone
		rejects(t, s, func(k int64) rowlatch.Op { return refund(k, k+2) })
	}

	// Within a list the constraint stays deferred.
	until(t, "did calls share a commit", func() bool {
		k := s.fresh()
		defer s.want(t, refunds, k, "COUNT(*)", "6")
		return shared(succeed(t, s.burst(t, times(6, func(i int64) call {
			return apply(refund(k+i, k+i), wallets.InsertOp(rowlatch.Set("id", k+i), rowlatch.Set("balance", 0)))
		})...)...)) || s.Dialect == rowlatch.SQLite
	})

	// Each of these lists needs the other's wallet, so in any serial order both fail.
	for range 3 {
		k := s.stock(t, 1)
		mutual := func(i int64) call {
			return apply(refund(k+i, k+1-i), wallets.InsertOp(rowlatch.Set("id", k+i), rowlatch.Set("balance", 0)))
		}
		flights := land(t, s.burst(t, checkout(k, k), checkout(k+1, k), mutual(0), mutual(1))...)
		succeed(t, flights[:2]...)
		wantFailure(t, flights[2].err)
		wantFailure(t, flights[3].err)
		s.want(t, refunds, k, "id", "")
	}
}

// Merged into one write, the deposits would cover the withdrawals that no order of them allows.
func checksSeeEachCallersWrite(t *testing.T, s shop) {
	untilShared(t, func() []*flight {
		k, seen := s.fresh(), make([]int64, 12)
		s.seed(t, "wallets (id, balance)", k, 1, "0")
		amounts := times(len(seen), func(i int64) int64 { return []int64{-10, -10, 15}[i%3] })
		flights := land(t, s.burst(t, times(len(seen), func(i int64) call {
			return update(wallets, k, rowlatch.Add("balance", amounts[i]), rowlatch.Returning("balance", &seen[i]))
		})...)...)
		var sum int64
		for i, f := range flights {
			if f.err != nil && amounts[i] < 0 {
				wantFailure(t, f.err)
			} else if sum += amounts[i]; f.err != nil || seen[i] < 0 {
				t.Errorf("adding %d left %d: %v", amounts[i], seen[i], f.err)
			}
		}
		s.want(t, wallets, k, "balance", fmt.Sprint(sum))
		return flights
	})
}

// MySQL hides a table's triggers from an account that may only read and write it.
func triggersSeeEachCallersWrite(t *testing.T, s shop) {
	s.exec(t, `CREATE TABLE audit (id BIGINT, was BIGINT, stock BIGINT, name VARCHAR(40))`)
	s.trigger(t, "UPDATE", "products", `INSERT INTO audit VALUES (NEW.id, OLD.stock, NEW.stock, NEW.name)`)
	instances := []shop{s.reopened(t)} // the first pool has described the table without its trigger
	if s.Dialect == rowlatch.MySQL {
		account, login := s.Account(t)
		s.exec(t, "GRANT SELECT, INSERT, UPDATE, DELETE ON products TO "+account)
		instances = append(instances, s.reopened(t, login))
	}
	for _, s := range instances {
		untilShared(t, func() []*flight {
			k, left := s.stock(t, 1), make([]int64, 12)
			flights := land(t, s.burst(t, times(len(left), func(i int64) call {
				return apply(take(k, 1, rowlatch.Set("name", fmt.Sprint(i)), rowlatch.Returning("stock", &left[i])))
			})...)...)
			same(t, "the units sold", winners(t, errorsOf(flights), rowlatch.ErrCondition), 10)
			for i, f := range flights {
				want := ""
				if f.err == nil {
					want = fmt.Sprint(left[i]+1, left[i])
				}
				same(t, "what the trigger saw of a call", s.rows(t, `SELECT was, stock FROM audit WHERE id = ? AND name = ?`, k, fmt.Sprint(i)), want)
			}
			return flights
		})
	}
}

// A later call's guard must see what an earlier call's trigger did to its row.
func TestGuardsSeeWhatTriggersWrote(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.trigger(t, "INSERT", "orders", `UPDATE products SET stock = stock - 1 WHERE id = NEW.sku`)
		untilShared(t, func() []*flight {
			k := s.stock(t, 1)
			flights := land(t, s.burst(t, times(9, func(i int64) call { return checkout(k+i, k) })...)...)
			same(t, "the checkouts, of two units each", winners(t, errorsOf(flights), rowlatch.ErrCondition), 5)
			s.want(t, products, k, "stock", "0")
			return flights
		})
	})
}
