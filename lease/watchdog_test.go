package lease_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

// counting returns db with a count of its statements, apart from MySQL's pings. A locker may
// set up a spare connection at any moment, so only a bound with room to spare can be tested.
func counting(db *rowlatch.DB) (*rowlatch.DB, *atomic.Int64) {
	var n atomic.Int64
	return intercept(db, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		if call.SQL != "SELECT 1" {
			n.Add(1)
		}
		return run()
	}), &n
}

func TestTenThousandLeasesAreRenewedInBatches(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		counted, statements := counting(db.DB)
		locks := locker(t, counted, lease.Config{})
		held := make([]*lease.Lock, 10_000)
		var wg sync.WaitGroup
		for first := range 500 {
			wg.Go(func() {
				for i := first; i < len(held); i += 500 {
					var err error
					if held[i], err = locks.Lock(t.Context(), fmt.Sprint("job", i)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		if wg.Wait(); t.Failed() {
			return
		}
		if n := statements.Load(); n > int64(len(held))/2 {
			t.Errorf("%d statements to acquire", n)
		}

		round := func() {
			before := make([]time.Time, len(held))
			for i, l := range held {
				before[i] = l.Expiry()
			}
			statements.Store(0)
			locks.RenewNow()
			for i, l := range held {
				if !l.Expiry().After(before[i]) {
					t.Fatalf("%s was not renewed", l.Name())
				}
			}
			if n := statements.Load(); n > 100 {
				t.Errorf("%d statements in a round", n)
			}
		}
		if db.Server == testdb.SQLite { // an open write transaction is the only writer
			round()
			return
		}
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, fences[0].write(ctx, tx, held[5000], 1))
			round()
			return nil
		}))
	}, perServer)
}

// Leases taken at different times share their rounds.
func TestRenewalsFallIntoStep(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		locks := locker(t, db.DB, lease.Config{TTL: 2 * short})
		var held []*lease.Lock
		for i := range 20 {
			held = append(held, lock(t, locks, fmt.Sprint(i)))
		}
		expiries := map[time.Time]bool{}
		awaitRenewals(t, held[len(held)-1], 1)
		for _, l := range held {
			expiries[l.Expiry()] = true
		}
		if len(expiries) > len(held)/2 {
			t.Errorf("%d leases were renewed in %d rounds", len(held), len(expiries))
		}
	}, testdb.Only(testdb.SQLite))
}

func TestRenewalsFail(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		locks := locker(t, db.Open(t, testdb.Addr(proxy.Addr())).DB, lease.Config{TTL: short})
		l, b := lock(t, locks, "job"), instance(t, db)

		// For less than the TTL, the hold goes on.
		proxy.Refuse()
		proxy.Cut()
		wantText(t, l.Extend(t.Context(), short), "job")
		proxy.Accept()
		awaitRenewals(t, l, 1)
		wantLocked(t, b, "job")

		// For longer, the work is told before anybody else can start.
		proxy.Freeze()
		next := lock(t, b, "job")
		if l.Context().Err() == nil || time.Now().Before(l.Expiry()) {
			t.Fatalf("taken over with the context at %v, %v before the expiry", l.Context().Err(), time.Until(l.Expiry()))
		}
		wantIs(t, l.Unlock(t.Context()), rowlatch.ErrLockLost)
		proxy.Thaw()
		must(t, lock(t, locks, "other").Unlock(t.Context()))
		must(t, next.Unlock(t.Context()))
	}, perServer, testdb.NotSQLite)
}

func TestFrozenLinkBoundsEveryCall(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		locks := locker(t, db.Open(t, testdb.Addr(proxy.Addr())).DB, lease.Config{})
		l := lock(t, locks, "job")
		proxy.Freeze()
		done := make(chan error, 3)
		go func() {
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			_, err := locks.Lock(ctx, "other")
			done <- err
			done <- l.Unlock(ctx)
			done <- locks.Close()
		}()
		wantIs(t, receive(t, done), context.DeadlineExceeded)
		wantText(t, receive(t, done), "unlock")
		must(t, receive(t, done))
	}, testdb.Only("postgres/sql", testdb.MySQL))
}

func TestLeaseOutlivesItsSessions(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		locks := instance(t, db)
		l := lock(t, locks, "job")
		db.KillSessions(t)
		must(t, l.Extend(t.Context(), 2*long))
		db.KillSessions(t)
		lock(t, locks, "other")
		db.KillSessions(t)
		must(t, l.Unlock(t.Context()))
	}, testdb.NotSQLite)
}

func TestRenewalWithAFullPool(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		pool := db.Open(t, testdb.Size(2))
		l := lock(t, locker(t, pool.DB, lease.Config{TTL: short}), "job")
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		defer wg.Wait()
		defer cancel()
		for range 4 {
			wg.Go(func() {
				if pool.Pgx != nil {
					if c, err := pool.Pgx.Acquire(ctx); err == nil {
						defer c.Release()
					}
				} else if c, err := pool.SQL.Conn(ctx); err == nil {
					defer c.Close()
				}
				<-ctx.Done()
			})
		}
		testdb.Eventually(t, "the pool to fill", func() bool { return pool.InUse() == 2 })
		awaitRenewals(t, l, 2)
		must(t, l.Unlock(ctx))
	}, perServer)
}

func TestPoolOfOne(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		pool := db.Open(t, testdb.Size(1))
		err := locker(t, pool.DB, lease.Config{}).Do(t.Context(), "job", func(ctx context.Context, l *lease.Lock) error {
			return errors.Join(fences[0].write(ctx, pool.DB, l, 1), l.Extend(ctx, 2*long))
		})
		if pool.SQL == nil || db.Server == testdb.SQLite {
			must(t, err)
		} else {
			wantText(t, err, "the pool is too small")
		}
	})
}

func TestConnectionsAreCappedAndGivenUp(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		locks := locker(t, db.Open(t, testdb.Addr(proxy.Addr())).DB, lease.Config{})
		taken := lock(t, instance(t, db), "taken")
		waiting := lockLater(t.Context(), locks, "taken")
		var wg sync.WaitGroup
		for i := range 100 {
			wg.Go(func() {
				err := locks.Do(t.Context(), fmt.Sprint(i), func(context.Context, *lease.Lock) error { return nil })
				if n := proxy.Conns(); err != nil || n > 3 {
					t.Errorf("%d connections, error %v", n, err)
				}
			})
		}
		wg.Wait()
		must(t, taken.Unlock(t.Context()))
		must(t, granted(t, waiting).Unlock(t.Context()))
		lock(t, locks, "left to run out", lease.NoRenew())
		testdb.Eventually(t, "the connections to close", func() bool { return proxy.Conns() == 0 })
	}, testdb.Only("postgres/pgx", testdb.MariaDB))
}

func TestUnlockAsTheWatchdogStarts(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		locks := instance(t, db)
		for range 10 {
			l := lock(t, locks, "job")
			if !locks.Watching() {
				t.Fatal("a held lease is not to be renewed")
			}
			var wg sync.WaitGroup
			wg.Go(locks.RenewNow)
			must(t, l.Unlock(t.Context()))
			wg.Wait()
			if _, held, err := locks.Holder(t.Context(), "job"); held || err != nil {
				t.Fatalf("held after Unlock: %v, %v", held, err)
			}
			if locks.Watching() {
				t.Fatal("a renewal outlived the hold")
			}
		}
	})
}

func TestMaxHold(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		const most = short + time.Second
		l := lock(t, instance(t, db), "job", lease.TTL(short), lease.MaxHold(most))
		limit := l.Expiry().Add(most - short)
		awaitLoss(t, l, "MaxHold")
		if !l.Expiry().Equal(limit) {
			t.Errorf("renewed to %v past MaxHold", l.Expiry().Sub(limit))
		}
		lock(t, instance(t, db), "job")
	}, testdb.Only("postgres/pgx", testdb.SQLite))
}

func TestNoRenewAndExtend(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, locks := t.Context(), instance(t, db)
		remaining := func(name string) time.Duration {
			h, _, err := locks.Holder(ctx, name)
			must(t, err)
			return h.Remaining
		}
		extended := lock(t, locks, "extended", lease.NoRenew(), lease.TTL(short))
		must(t, extended.Extend(ctx, long))
		must(t, extended.Extend(ctx, time.Second))
		capped := lock(t, locks, "capped", lease.MaxHold(2*long))
		must(t, capped.Extend(ctx, 10*long))
		if got := []time.Duration{remaining("extended").Round(long), remaining("capped").Round(long)}; !slices.Equal(got, []time.Duration{long, 2 * long}) {
			t.Errorf("remaining %v", got)
		}
		wantText(t, capped.Extend(ctx, 0), "TTL is 0s")

		left := lock(t, locks, "left", lease.NoRenew(), lease.TTL(short))
		lock(t, locks, "left") // with no Unlock in between
		awaitLoss(t, left, "TTL passed")
		wantIs(t, left.Extend(ctx, long), rowlatch.ErrLockLost)
		must(t, extended.Unlock(ctx))
		wantIs(t, extended.Extend(ctx, long), rowlatch.ErrLockLost)
	}, perServer)
}

func TestGrantThatArrivesTooLate(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		const ttl = 20 * time.Millisecond
		slow := intercept(db.DB, func(ctx context.Context, _ conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			defer conn.Sleep(ctx, ttl) //nolint:errcheck // a delay only
			return run()
		})
		_, err := locker(t, slow, lease.Config{TTL: ttl}).Lock(t.Context(), "job")
		wantText(t, err, "too long for a TTL of 20ms")
	}, testdb.Only("postgres/pgx", testdb.SQLite))
}

// MySQL drops a locker's session after five silent seconds.
func TestWithdrawnRequestsDoNotStopThePings(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var pings atomic.Int64
		l := lock(t, locker(t, intercept(db.DB, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if call.SQL == "SELECT 1" {
				pings.Add(1)
			}
			return run()
		}), lease.Config{TTL: time.Hour}), "a")
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		testdb.Eventually(t, "two pings", func() bool {
			wantIs(t, l.Extend(ended, time.Hour), context.Canceled)
			return pings.Load() >= 2
		})
	}, testdb.Dialects(rowlatch.MySQL))
}
