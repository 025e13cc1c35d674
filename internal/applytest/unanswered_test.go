package applytest_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestUnanswered(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.run(t, "leaving before anything is sent", callersThatLeaveBeforeAnythingIsSent)
		s.run(t, "leaving a silent server", callersThatLeaveWhileTheServerIsSilent, testdb.NotSQLite)
		s.run(t, "leaving a held row", callersThatLeaveWhileTheirRowIsHeld, testdb.NotSQLite)
		s.run(t, "a commit", aCommitThatGetsNoAnswer, testdb.NotSQLite)
	})
}

// proxied returns the shop as an instance has it whose connections go through a proxy.
func (s shop) proxied(t *testing.T, opts ...testdb.Option) (shop, *testdb.Proxy) {
	proxy := s.Proxy(t)
	return s.reopened(t, append(opts, testdb.Addr(proxy.Addr()))...), proxy
}

// wantAsTold requires, of checkouts that numbered their orders from k, that what each caller was
// told is true, and that the product k has lost a unit for each order.
func (s shop) wantAsTold(t *testing.T, k int64, flights []*flight) {
	t.Helper()
	for i, f := range flights {
		stored := s.Int(t, `SELECT COUNT(*) FROM orders WHERE id = ?`, k+int64(i)) == 1
		if stored != (f.err == nil) && !errors.Is(f.err, rowlatch.ErrUnknownOutcome) {
			t.Errorf("call %d returned %v, and whether its order was stored is %t", i, f.err, stored)
		}
	}
	same(t, "the stock and the orders", s.Int(t, `SELECT stock + (SELECT COUNT(*) FROM orders WHERE sku = p.id) FROM products p WHERE id = ?`, k), 10)
}

func wantNotSent(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, context.Canceled) || errors.Is(err, rowlatch.ErrUnknownOutcome) {
		t.Errorf("got error %v, want only the context's", err)
	}
}

// The first caller is among those who leave, since it may be the one that gets the others a connection.
func callersThatLeaveBeforeAnythingIsSent(t *testing.T, s shop) {
	untilShared(t, func() []*flight {
		k := s.stock(t, 1)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		wantNotSent(t, checkout(k+99, k)(ended, s.grouped()))

		refill := s.drain(t)
		flights := launch(t, s.grouped(), times(9, func(i int64) call { return checkout(k+i, k) })...)
		settle()
		for _, i := range []int{0, 1, 5, 8} {
			flights[i].cancel()
			wantNotSent(t, land(t, flights[i])[0].err)
		}
		refill()
		land(t, flights...)
		same(t, "the units sold", winners(t, errorsOf(flights), context.Canceled), 5)
		s.wantAsTold(t, k, flights)
		return flights
	})
}

// A caller that has returned owns its values again: the race detector reports any later use of them.
func callersThatLeaveWhileTheServerIsSilent(t *testing.T, s shop) {
	s, proxy := s.proxied(t)
	untilShared(t, func() []*flight {
		k, left := s.stock(t, 1), make([]int64, 9)
		must(t, rowlatch.Apply(t.Context(), s.grouped(), take(k, 0), order(k+99, 0)))
		refill := s.drain(t)
		proxy.Freeze()
		flights := launch(t, s.grouped(), times(len(left), func(i int64) call {
			return func(ctx context.Context, db *rowlatch.DB) error {
				note := []byte("given")
				err := rowlatch.Apply(ctx, db, take(k, 1, rowlatch.Returning("stock", &left[i])), order(k+i, k, rowlatch.Set("note", note)))
				copy(note, "later")
				left[i] = -1
				return err
			}
		})...)
		settle()
		refill()
		settle()
		for _, i := range []int{3, 4, 8} {
			flights[i].cancel()
		}
		settle()
		proxy.Thaw()
		for i, f := range land(t, flights...) {
			if f.err != nil && (!slices.Contains([]int{3, 4, 8}, i) || !errors.Is(f.err, context.Canceled)) {
				t.Errorf("call %d: %v", i, f.err)
			}
		}
		testdb.Eventually(t, "the connections to come back", func() bool { return s.pool.InUse() == 0 })
		s.wantAsTold(t, k, flights)
		same(t, "what the callers left in their variables", left, slices.Repeat([]int64{-1}, len(left)))
		same(t, "the notes that were read too late", s.Int(t, `SELECT COUNT(*) FROM orders WHERE note <> ?`, []byte("given")), 0)
		return flights
	})
}

func callersThatLeaveWhileTheirRowIsHeld(t *testing.T, s shop) {
	k := s.stock(t, 1)
	tx := s.hold(t, `UPDATE products SET name = 'held' WHERE id = ?`, k)
	flights := s.burst(t, times(9, func(i int64) call { return checkout(k+i, k) })...)
	s.awaitWaiter(t)
	for _, i := range []int{0, 1, 5} {
		flights[i].cancel()
		wantIs(t, land(t, flights[i])[0].err, context.Canceled)
	}
	must(t, tx.Commit())
	same(t, "the units sold to those who stayed", winners(t, errorsOf(land(t, flights...)), context.Canceled), 6)
	s.wantAsTold(t, k, flights)
}

func aCommitThatGetsNoAnswer(t *testing.T, s shop) {
	opts := []testdb.Option{testdb.Size(1)}
	if s.Adapter == testdb.AdapterPgx { // the proxy cannot recognise a COMMIT that has been prepared
		opts = append(opts, testdb.Param("default_query_exec_mode", "exec"))
	}
	s, proxy := s.proxied(t, opts...)
	for name, idempotent := range map[string]bool{"Apply": false, "idempotency.Apply": true} {
		checkouts := func(k int64) []call {
			return times(8, func(i int64) call {
				ops := []rowlatch.Op{take(k, 1), order(k+i, k)}
				if idempotent {
					return once(request(k+i), i, new(answer), ops...)
				}
				return apply(ops...)
			})
		}
		t.Run(name, func(t *testing.T) {
			until(t, "did one cut leave several stored calls unanswered", func() bool {
				k := s.stock(t, 1)
				proxy.CutAfterCommit()
				flights := land(t, s.burst(t, checkouts(k)...)...)
				s.wantAsTold(t, k, flights)

				var unanswered []*flight
				for i, f := range flights {
					if f.err != nil && !errors.Is(f.err, rowlatch.ErrUnknownOutcome) {
						wantFailure(t, f.err)
					} else if f.err != nil && s.Int(t, `SELECT COUNT(*) FROM orders WHERE id = ?`, k+int64(i)) == 1 {
						unanswered = append(unanswered, f)
					}
				}
				if len(unanswered) > 1 && !shared(unanswered) {
					t.Errorf("%d calls lost the answer to one commit, and each was observed to run alone", len(unanswered))
				}
				if idempotent {
					testdb.Eventually(t, "the repeats to succeed", func() bool { // one may meet the cut connection
						return errors.Join(errorsOf(land(t, s.burst(t, checkouts(k)...)...))...) == nil
					})
					s.want(t, products, k, "stock", "2")
				}
				return len(unanswered) > 1
			})
		})
	}
}
