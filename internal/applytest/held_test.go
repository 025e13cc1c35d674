package applytest_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestHeldRows(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.run(t, "only its callers wait", onlyCallsThatNameAHeldRowWait, testdb.NotSQLite)
		s.run(t, "a lone call", aLoneCallOnAHeldRowHoldsUpNobody, testdb.NotSQLite)
		s.run(t, "two rows", callsThatWaitTogetherDoNotHoldEachOthersRows, testdb.NotSQLite)
		s.run(t, "one writer", onSQLiteAllWaitForAWriter, testdb.Only(testdb.SQLite))
		s.run(t, "unforeseen waits", aWaitThatCannotBeForeseenSplitsTheGroup, testdb.NotSQLite)
		s.run(t, "an idempotency key", aHeldRequestKeyHoldsUpOnlyItsDuplicates, testdb.NotSQLite)
	})
}

func wantWaiting(t *testing.T, flights ...*flight) {
	t.Helper()
	for _, f := range flights {
		if f.landed() {
			t.Errorf("a call that should wait returned %v", f.err)
		}
	}
}

// alternate makes a burst in which waiters and others take turns, and returns the two apart.
func (s shop) alternate(t *testing.T, n int, waiter, other func(i int64) call) (waiters, others []*flight) {
	t.Helper()
	for i, f := range s.burst(t, slices.Concat(times(n, func(i int64) []call { return []call{other(i), waiter(i)} })...)...) {
		if i%2 == 1 {
			waiters = append(waiters, f)
		} else {
			others = append(others, f)
		}
	}
	return waiters, others
}

// More calls wait than the pool has connections.
func onlyCallsThatNameAHeldRowWait(t *testing.T, s shop) {
	for name, rows := range map[string]int64{"one row": 1, "a row each": 10} {
		t.Run(name, func(t *testing.T) {
			untilShared(t, func() []*flight {
				held, free := s.stock(t, int(rows)), s.stock(t, 10)
				tx := s.hold(t, `UPDATE products SET stock = 20 WHERE id BETWEEN ? AND ?`, held, held+rows-1)
				waiters, others := s.alternate(t, 10,
					func(i int64) call { return apply(order(held+i, 0), take(held+i%rows, 2)) },
					func(i int64) call { return checkout(free+i, free+i) })
				succeed(t, others...)
				succeed(t, launch(t, s.grouped(), checkout(free+10, free))...) // nor does one that comes later
				wantWaiting(t, waiters...)
				must(t, tx.Commit())
				succeed(t, waiters...)
				s.want(t, products, held, "COUNT(*), MAX(stock)", fmt.Sprint(rows, 20-20/rows))
				return others
			})
		})
	}
}

func aLoneCallOnAHeldRowHoldsUpNobody(t *testing.T, s shop) {
	k := s.stock(t, 2)
	tx := s.hold(t, `UPDATE products SET stock = 0 WHERE id = ?`, k)
	waiter := launch(t, s.grouped(), checkout(k, k))
	succeed(t, launch(t, s.grouped(), times(6, func(i int64) call { return checkout(k+1+i, k+1) })...)...)
	wantWaiting(t, waiter...)
	must(t, tx.Commit())
	wantRefusal(t, land(t, waiter...)[0].err, 0, rowlatch.ErrCondition)
	s.want(t, products, k, "stock", "0, 4")
}

// Two lists wait for different rows, and each goes on once its own is free.
func callsThatWaitTogetherDoNotHoldEachOthersRows(t *testing.T, s shop) {
	k := s.stock(t, 9)
	first, second := s.hold(t, `UPDATE products SET stock = 9 WHERE id = ?`, k+4), s.hold(t, `UPDATE products SET stock = 9 WHERE id = ?`, k+5)
	flights := s.burst(t, checkout(k, k), apply(take(k+1, 1), take(k+4, 1), take(k+7, 1)), apply(take(k+2, 1), take(k+5, 1), take(k+8, 1)), checkout(k+3, k+3))
	succeed(t, flights[0], flights[3])
	must(t, first.Commit())
	succeed(t, flights[1])
	wantWaiting(t, flights[2])
	must(t, second.Commit())
	succeed(t, flights[2])
	s.want(t, products, k, "stock", "9, 9, 9, 9, 8, 8, 10, 9, 9")
}

func onSQLiteAllWaitForAWriter(t *testing.T, s shop) {
	k := s.stock(t, 2)
	tx := s.hold(t, `UPDATE products SET stock = 2 WHERE id = ?`, k)
	flights := s.burst(t, times(8, func(i int64) call { return checkout(k+i, k+i%2) })...)
	wantWaiting(t, flights...)
	must(t, tx.Commit())
	same(t, "the units sold", winners(t, errorsOf(land(t, flights...)), rowlatch.ErrCondition), 6)
	s.want(t, products, k, "stock", "0, 6")
}

// In one burst, a call waits for each of the things that its list does not name.
func aWaitThatCannotBeForeseenSplitsTheGroup(t *testing.T, s shop) {
	s.trigger(t, "INSERT", "coupons", `UPDATE products SET stock = stock + 1 WHERE id = NEW.used_by`)
	k, free := s.stock(t, 1), s.stock(t, 4)
	s.seed(t, "wallets (id, balance)", k, 1, "0")
	tx := s.hold(t, `INSERT INTO orders (id, sku) VALUES (?, 0)`, k)
	for _, statement := range []string{`UPDATE products SET stock = 0 WHERE id = ?`, `DELETE FROM wallets WHERE id = ?`} {
		must(t, errOf(tx.ExecContext(t.Context(), s.Rewrite(statement), k)))
	}
	waits := []rowlatch.Op{
		order(k, 1),
		payments.InsertOp(rowlatch.Set("wallet", k)),
		coupons.InsertOp(rowlatch.Set("id", k), rowlatch.Set("status", "issued"), rowlatch.Set("used_by", k)),
	}
	waiters, others := s.alternate(t, len(waits),
		func(i int64) call { return apply(waits[i], order(k+1+i, 2)) },
		func(i int64) call { return checkout(free+i, free+i) })
	succeed(t, others...)
	succeed(t, launch(t, s.grouped(), checkout(free+3, free+3))...)
	wantWaiting(t, waiters...)

	must(t, tx.Commit())
	land(t, waiters...)
	wantRefusal(t, waiters[0].err, 0, rowlatch.ErrExists)
	wantFailure(t, waiters[1].err)
	wantIs(t, waiters[2].err, nil)
	s.want(t, orders, k, "sku", "0, 2")
	s.want(t, products, k, "stock", "1")
	s.want(t, products, free, "stock", "9, 9, 9, 9")
}

func aHeldRequestKeyHoldsUpOnlyItsDuplicates(t *testing.T, s shop) {
	k, answers := s.stock(t, 4), make([]answer, 3)
	tx, end, err := s.reopened(t).begin(t.Context())
	must(t, err)
	must(t, once(request(k), 7, new(answer), take(k, 1))(t.Context(), tx))
	waiters, others := s.alternate(t, len(answers),
		func(i int64) call { return once(request(k), i, &answers[i], order(k, i)) },
		func(i int64) call { return once(request(k+1+i), i, new(answer), take(k+1+i, 1)) })
	succeed(t, others...)
	wantWaiting(t, waiters...)
	must(t, end(true))
	succeed(t, waiters...)
	same(t, "the answers", answers, slices.Repeat([]answer{{receipt{7}, true}}, 3))
	s.want(t, orders, k, "sku", "")
}
