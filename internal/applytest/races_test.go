package applytest_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/statemachine"
)

// racers fit into the pools of two instances, with a transaction each.
const racers = 12

// A contest makes calls at once through race, on fresh keys. None may fail with a deadlock.
type contest func(t *testing.T, s shop, race func(...call) []error)

func compete(t *testing.T, s shop, contests map[string]contest) {
	var opts []testdb.Option
	if s.Dialect == rowlatch.SQLite { // its writers take turns, and a pool queues them faster than it does
		opts = append(opts, testdb.Size(2))
	}
	instances := [2]shop{s.reopened(t, opts...), s.reopened(t, opts...)}
	for name, contest := range contests {
		for _, w := range ways {
			t.Run(name+"/"+w.name, func(t *testing.T) {
				rounds := 1
				if s.Dialect == rowlatch.MySQL { // it locks most, and its first round also describes the tables
					rounds = 2
				}
				for range rounds {
					contest(t, s, func(calls ...call) []error { return w.race(t, instances, calls...) })
				}
			})
		}
	}
}

func TestRaces(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		compete(t, s, map[string]contest{
			"first uses of one key":        firstUsesOfOneKey,
			"first uses of different keys": firstUsesOfDifferentKeys,
			"opposite first uses":          oppositeFirstUses,
			"opposite transfers":           oppositeTransfers,
			"children before their parent": childrenBeforeTheirParent,
			"one transition":               oneTransitionWins,
			"duplicates":                   duplicatesTakeEffectOnce,
		})
	})
}

func firstUsesOfOneKey(t *testing.T, s shop, race func(...call) []error) {
	k := s.fresh()
	counts := make([]int64, racers)
	errs := race(times(racers, func(i int64) call {
		return upsert(uses, promo(k), rowlatch.Add("n", 1), rowlatch.Less("n", 3), rowlatch.Returning("n", &counts[i]))
	})...)
	same(t, "the uses allowed", winners(t, errs, rowlatch.ErrCondition), 3)
	var returned []int64
	for i, err := range errs {
		if err == nil {
			returned = append(returned, counts[i])
		}
	}
	same(t, "the returned counts", slices.Sorted(slices.Values(returned)), []int64{1, 2, 3})
	s.want(t, uses, k, "n", "3")
}

// The keys are all in one gap of the index, which InnoDB locks for a write that finds no row.
func firstUsesOfDifferentKeys(t *testing.T, s shop, race func(...call) []error) {
	k := s.fresh()
	use := []rowlatch.Clause{rowlatch.Add("n", 1), rowlatch.Less("n", 3)}
	winners(t, race(times(racers, func(i int64) call {
		return func(ctx context.Context, db *rowlatch.DB) error {
			if err := uses.Upsert(ctx, db, promo(k+i), use...); err != nil {
				return err
			}
			return rowlatch.Apply(ctx, db, uses.UpsertOp(promo(k+100-i), use...))
		}
	})...), nil)
	s.want(t, uses, k, "COUNT(*), MAX(n)", fmt.Sprint(2*racers, 1))
}

func oppositeFirstUses(t *testing.T, s shop, race func(...call) []error) {
	k := s.fresh()
	winners(t, race(times(racers, func(i int64) call {
		return apply(uses.UpsertOp(promo(k+i%2), rowlatch.Add("n", 1)), uses.UpsertOp(promo(k+1-i%2), rowlatch.Add("n", 1)))
	})...), nil)
	s.want(t, uses, k, "n", fmt.Sprintf("%d, %[1]d", racers))
}

// The lists name two tables in both orders, and spell keys in ways that sort differently as text.
func oppositeTransfers(t *testing.T, s shop, race func(...call) []error) {
	k := s.stock(t, 2)
	s.seed(t, "wallets (id, balance)", k, 1, "0")
	winners(t, race(times(racers, func(i int64) call {
		keys := [][2]any{{k, k + 1}, {int32(k), uint64(k + 1)}, {fmt.Sprint(k), fmt.Sprint("0", k+1)}}[i%3]
		ops := []rowlatch.Op{take(keys[i%2], 1), products.UpdateOp(keys[1-i%2], rowlatch.Add("stock", 1))}
		return apply(slices.Insert(ops, int(i/2%3), wallets.UpdateOp(k, rowlatch.Add("balance", 1)))...)
	})...), nil)
	s.want(t, products, k, "stock, version", fmt.Sprintf("10 %d, 10 %[1]d", racers+1))
	s.want(t, wallets, k, "balance", fmt.Sprint(racers))
}

// Written one by one, each insert would share a lock on the wallet that each update then needs alone.
func childrenBeforeTheirParent(t *testing.T, s shop, race func(...call) []error) {
	k := s.fresh()
	s.seed(t, "wallets (id, balance)", k, 1, "7")
	pay := apply(payments.InsertOp(rowlatch.Set("wallet", k)), wallets.UpdateOp(k, rowlatch.Add("balance", -1), rowlatch.AtLeast("balance", 1)))
	same(t, "the payments allowed", winners(t, race(slices.Repeat([]call{pay}, racers)...), rowlatch.ErrCondition), 7)
	s.want(t, wallets, k, "balance", "0")
	s.want(t, payments, k, "COUNT(*)", "7")
}

func oneTransitionWins(t *testing.T, s shop, race func(...call) []error) {
	k := s.fresh()
	s.seed(t, "coupons (id, status)", k, 1, "'issued'")
	errs := race(times(racers, func(i int64) call {
		return apply(order(k+i, i), recordedCoupon.TransitionOp(k, "locked", rowlatch.Set("used_by", i)))
	})...)
	same(t, "the winners", winners(t, errs, statemachine.ErrAlready), 1)
	winner := fmt.Sprint(slices.Index(errs, nil))
	s.want(t, coupons, k, "used_by", winner)
	s.want(t, orders, k, "sku", winner)
	same(t, "the history", s.history(t, k), "issued>locked ")
}

func duplicatesTakeEffectOnce(t *testing.T, s shop, race func(...call) []error) {
	k := s.stock(t, 1)
	const keys = 3
	answers := make([]answer, racers)
	winners(t, race(times(racers, func(i int64) call { return once(request(k+i%keys), i, &answers[i], take(k, 3), order(k+i%keys, i)) })...), nil)
	for i, got := range answers {
		first := s.Int(t, `SELECT sku FROM orders WHERE id = ?`, k+int64(i%keys))
		same(t, "an answer", got, answer{receipt{first}, first != int64(i)})
	}
	s.want(t, products, k, "stock", "1")
}

// By the column's collation "a" and "A" are one row, and by their bytes "B" comes between them.
func TestOppositeTransfersBetweenKeysInEitherCase(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.exec(t, `CREATE TABLE accounts (id VARCHAR(20) PRIMARY KEY, balance BIGINT NOT NULL)`, `INSERT INTO accounts VALUES ('a', 0), ('b', 0)`)
		accounts := rowlatch.Table{Name: "accounts"}
		compete(t, s, map[string]contest{"transfers": func(t *testing.T, s shop, race func(...call) []error) {
			winners(t, race(times(racers, func(i int64) call {
				from, to := "ab"[i%2:][:1], strings.ToUpper("ba"[i%2:][:1])
				return apply(accounts.UpdateOp(from, rowlatch.Add("balance", -1)), accounts.UpdateOp(to, rowlatch.Add("balance", 1)))
			})...), nil)
			same(t, "the balances", s.rows(t, `SELECT balance FROM accounts`), "0, 0")
		}})
	}, testdb.Dialects(rowlatch.MySQL))
}

// InnoDB can end one of the waiters with a deadlock. Only a transaction's owner may see that.
func TestFirstUsesBehindOneThatRollsBack(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		for _, w := range ways {
			k, one := s.fresh(), rowlatch.Add("n", 1)
			first, end, err := s.begin(t.Context())
			must(t, err)
			must(t, uses.Upsert(t.Context(), first, promo(k), one))
			waiters := launch(t, nil, slices.Repeat([]call{func(ctx context.Context, _ *rowlatch.DB) error {
				ctx.Value(flightKey{}).(*flight).start()
				return w.run(ctx, s, upsert(uses, promo(k), one))
			}}, 4)...)
			s.awaitWaiter(t)
			must(t, end(false))
			stored := 0
			for _, f := range land(t, waiters...) {
				if f.err == nil {
					stored++
				} else if !w.inTx || s.Dialect != rowlatch.MySQL || !rowlatch.IsRetryable(f.err) {
					t.Errorf("%s: %v", w.name, f.err)
				}
			}
			s.want(t, uses, k, "n", fmt.Sprint(stored))
		}
	}, testdb.NotSQLite)
}
