package applytest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestGrouped(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.run(t, "each caller's verdict", groupedCallersGetTheirOwnVerdicts)
		s.run(t, "guards on text", refusalsByTheServerReachTheirCallers)
		s.run(t, "what an observer sees", groupedCallsAreObservedAsPlainOnes)
		s.run(t, "the size of the group", groupIsTheNumberThatSharedTheCommit, testdb.Dialects(rowlatch.Postgres))
		s.run(t, "other calls", otherCallsOnAGroupedHandleAreAsBefore)
	})
}

func errorsOf(flights []*flight) []error {
	return times(len(flights), func(i int64) error { return flights[i].err })
}

func groupedCallersGetTheirOwnVerdicts(t *testing.T, s shop) {
	untilShared(t, func() []*flight {
		k, left := s.stock(t, 1), slices.Repeat([]int64{-1}, 16)
		flights := land(t, s.burst(t, times(len(left), func(i int64) call {
			return func(ctx context.Context, db *rowlatch.DB) error {
				if err := rowlatch.Apply(ctx, db, order(k+i, k), take(k, 1, rowlatch.Returning("stock", &left[i]))); err != nil {
					return err
				}
				// The commit came before the answer, so another session finds the order.
				return s.SQL.QueryRowContext(ctx, s.Rewrite(`SELECT id FROM orders WHERE id = ?`), k+i).Scan(new(int64))
			}
		})...)...)
		same(t, "the units sold", winners(t, errorsOf(flights), rowlatch.ErrCondition), 10)
		for i, f := range flights {
			same(t, "a caller's orders", s.Int(t, `SELECT COUNT(*) FROM orders WHERE id = ?`, k+int64(i)) == 1, f.err == nil)
			same(t, "a caller's returned value", left[i] >= 0, f.err == nil)
		}
		same(t, "the returned stocks", slices.Sorted(slices.Values(left))[6:], times(10, func(i int64) int64 { return i }))
		s.want(t, products, k, "stock, version", "0 11")
		return flights
	})
}

// Only the server knows how its collation orders text. Each round has a pool that has met no refusal yet.
func refusalsByTheServerReachTheirCallers(t *testing.T, s shop) {
	for index, wanted := range []error{rowlatch.ErrCondition, rowlatch.ErrExists} {
		untilShared(t, func() []*flight {
			s, k := s.reopened(t, testdb.Size(3)), s.stock(t, 1)
			must(t, rowlatch.Apply(t.Context(), s.grouped(), take(k, 0, rowlatch.Set("name", "rum")), order(k+99, 0)))
			flights := land(t, s.burst(t, times(6, func(i int64) call {
				bound, id := "tea", k+i
				if i == 3 && index == 0 {
					bound = "gin"
				} else if i == 3 {
					id = k + 99
				}
				return apply(take(k, 1, rowlatch.Less("name", bound)), order(id, k))
			})...)...)
			wantRefusal(t, flights[3].err, index, wanted)
			same(t, "the units sold", winners(t, errorsOf(flights), wanted), 5)
			s.wantAsTold(t, k, flights)
			return flights
		})
	}
}

// writes has, for each call that can share a commit, one that succeeds once on the fresh key k.
var writes = map[string]func(k int64) call{
	"Update": func(k int64) call {
		return update(products, k, rowlatch.Add("stock", -10), rowlatch.AtLeast("stock", 10))
	},
	"Insert": func(k int64) call { return insert(orders, rowlatch.Set("id", k), rowlatch.Set("sku", k)) },
	"Delete": func(k int64) call { return remove(products, k) },
	"Upsert": func(k int64) call { return upsert(uses, promo(k), rowlatch.Add("n", 1), rowlatch.Less("n", 1)) },
	"Apply":  func(k int64) call { return checkout(k, k) },
	"idempotency.Apply": func(k int64) call {
		return once(request(k), k, new(answer), take(k, 1), order(k, k))
	},
	"Transition": func(k int64) call {
		return func(ctx context.Context, db *rowlatch.DB) error { return coupon.Transition(ctx, db, k, "locked") }
	},
	"Transition with history": func(k int64) call {
		return func(ctx context.Context, db *rowlatch.DB) error {
			return recordedCoupon.Transition(ctx, db, k, "locked")
		}
	},
}

// seen says what the callers' observer was told, but for the sizes of groups.
func seen(flights []*flight) (all []string) {
	for _, f := range flights {
		var guards []string
		for _, out := range f.outcomes {
			guards = append(guards, out.Guard)
		}
		if n := len(f.outcomes); n == 0 || !errors.Is(f.outcomes[n-1].Err, f.err) {
			return []string{fmt.Sprintf("%v was reported as %+v", f.err, f.outcomes)}
		}
		all = append(all, fmt.Sprintf("%v %q", f.operations, guards))
	}
	return slices.Sorted(slices.Values(all))
}

// Each key is used twice. Whether or not it shares a commit, each caller's observer must be told
// what it would have been told on the plain handle, but for the size of the group.
func groupedCallsAreObservedAsPlainOnes(t *testing.T, s shop) {
	for name, write := range writes {
		t.Run(name, func(t *testing.T) {
			prepare := func() []call {
				k := s.stock(t, 4)
				s.seed(t, "coupons (id, status)", k, 4, "'issued'")
				return times(8, func(i int64) call { return write(k + i%4) })
			}
			oneByOne := func(db *rowlatch.DB, group int) []string {
				calls := prepare()
				flights := times(len(calls), func(i int64) *flight { return land(t, launch(t, db, calls[i])...)[0] })
				same(t, "the first call's group", succeed(t, flights[0])[0].group(), group)
				for _, f := range flights {
					same(t, "whether a call that was alone is in a group", f.group() > group, false)
				}
				return seen(flights)
			}
			want := oneByOne(s.plain(), 0)
			same(t, "what was seen of lone calls", oneByOne(s.pool.DB.Grouped().Observe(watcher{}), 1), want)
			untilShared(t, func() []*flight {
				calls := prepare()
				flights := land(t, s.burst(t, calls...)...)
				same(t, "what was seen", seen(flights), want)
				return flights
			})
		})
	}
}

// PostgreSQL marks each row with the transaction that wrote it, or with the savepoint.
func groupIsTheNumberThatSharedTheCommit(t *testing.T, s shop) {
	s.exec(t, `ALTER TABLE orders ADD tx xid8 DEFAULT pg_current_xact_id()`)
	untilShared(t, func() []*flight {
		k := s.stock(t, 4)
		flights := succeed(t, s.pileUp(t, times(12, func(i int64) call { return checkout(k+i, k+i%4) })...)...)
		for i, f := range flights {
			same(t, "the group", int64(f.group()), s.Int(t, `SELECT COUNT(*) FROM orders WHERE tx = (SELECT tx FROM orders WHERE id = ?)`, k+int64(i)))
		}
		return flights
	})
}

func otherCallsOnAGroupedHandleAreAsBefore(t *testing.T, s shop) {
	k, errUndo := s.stock(t, 6), errors.New("undo")
	for i, f := range land(t, s.burst(t, times(6, func(i int64) call {
		return func(ctx context.Context, db *rowlatch.DB) error {
			if err := errOf(products.UpdateAll(ctx, db, rowlatch.Add("stock", 10), rowlatch.Equal("id", k+i))); err != nil {
				return err
			}
			if err := testdb.OwnSQL(ctx, db, fmt.Sprint(`UPDATE products SET stock = stock + 100 WHERE id = `, k+i)); err != nil {
				return err
			}
			return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
				return errors.Join(checkout(k+i, k+i)(ctx, tx), []error{nil, errUndo}[i%2])
			})
		}
	})...)...) {
		wantIs(t, f.err, []error{nil, errUndo}[i%2])
		same(t, "whether it shared a commit", f.group() > 1, false)
	}
	s.want(t, products, k, "stock", "119, 120, 119, 120, 119, 120")
	s.want(t, orders, k, "COUNT(*)", "3")
}
