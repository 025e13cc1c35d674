package lease_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

func awaitNothingHeld(t *testing.T, l *lease.Locker) {
	t.Helper()
	testdb.Eventually(t, "the server to hold nothing", func() bool {
		list, err := l.List(t.Context(), "")
		must(t, err)
		return len(list) == 0
	})
}

func TestFiveSlotsNeverSix(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var inside atomic.Int64
		var slots [5]atomic.Int64 // the last token
		full := make(chan struct{})
		filled := sync.OnceFunc(func() { close(full) })
		work := func(ctx context.Context, l *lease.Lock) error {
			defer inside.Add(-1)
			switch n := inside.Add(1); {
			case n > 5:
				t.Errorf("%d holders", n)
			case n == 5:
				filled()
			}
			if last := slots[l.Slot()].Swap(l.Token()); last >= l.Token() {
				t.Errorf("slot %d: token %d after %d", l.Slot(), l.Token(), last)
			}
			select {
			case <-full:
			case <-ctx.Done():
			}
			return conn.Sleep(ctx, 2*time.Millisecond)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*testdb.Patience)
		defer cancel()
		var wg sync.WaitGroup
		for range 4 {
			locks := instance(t, db)
			for range 6 {
				wg.Go(func() {
					for range 2 {
						if err := locks.Do(ctx, "pool", work, lease.Slots(5)); err != nil {
							t.Error(err)
						}
					}
				})
			}
		}
		wg.Wait()
	})
}

// Callers race to give a free name different counts, while it is pruned under them.
func TestDisagreeingSlotsNeverOverlap(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var inside [4]atomic.Int64
		var wg sync.WaitGroup
		for slots := 1; slots <= 3; slots++ {
			locks := instance(t, db)
			wg.Go(func() {
				for range 10 {
					err := locks.TryDo(t.Context(), "pool", func(ctx context.Context, _ *lease.Lock) error {
						defer inside[slots].Add(-1)
						if inside[slots].Add(1); inside[1].Load()+inside[2].Load()+inside[3].Load() > 1 {
							t.Error("holders with different counts overlap")
						}
						return conn.Sleep(ctx, time.Millisecond)
					}, lease.Slots(slots))
					if err != nil && !errors.Is(err, rowlatch.ErrLocked) && !strings.Contains(err.Error(), "must agree") {
						t.Error(err)
					}
					if _, err := locks.Prune(t.Context(), 0); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		lock(t, instance(t, db), "pool", lease.Slots(4))
	}, perServer)
}

func TestProcessesAreServedInOrder(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		first := instance(t, db)
		held := lock(t, first, "job")
		var line []<-chan result
		for i := range 4 {
			line = append(line, lockLater(t.Context(), instance(t, db), "job"))
			awaitWaiters(t, first, "job", i+1)
		}
		for _, next := range line {
			must(t, held.Unlock(t.Context()))
			wantLocked(t, first, "job")
			held = granted(t, next)
		}
		if n := db.Int(t, `SELECT count(*) FROM rowlatch_lease_waiters`); n != 0 {
			t.Errorf("%d places are left in line", n)
		}
	})
}

func TestOnlyAnAwaitedReleaseNotifies(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, cancel := context.WithTimeout(t.Context(), testdb.Patience)
		defer cancel()
		c, err := db.Pool.Pgx.Acquire(ctx)
		must(t, err)
		defer c.Release()
		_, err = c.Exec(ctx, "LISTEN rowlatch_lease")
		must(t, err)
		next := func() string {
			n, err := c.Conn().WaitForNotification(ctx)
			must(t, err)
			return n.Payload
		}

		locks := instance(t, db)
		must(t, lock(t, locks, "job").Unlock(ctx))
		db.Exec(t, `NOTIFY rowlatch_lease, 'marker'`)
		if got := next(); got != "marker" {
			t.Fatalf("an uncontended release sent %q", got)
		}

		held := lock(t, locks, "job")
		waiting := lockLater(ctx, instance(t, db), "job")
		awaitWaiters(t, locks, "job", 1)
		testdb.Eventually(t, "the waiter to listen", func() bool {
			return db.Int(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query = 'LISTEN rowlatch_lease'`) == 2
		})
		want := db.String(t, `SELECT encode(waiter, 'hex') FROM rowlatch_lease_waiters`)
		must(t, held.Unlock(ctx))
		if got := next(); got != want {
			t.Errorf("notified %q, want %q", got, want)
		}
		granted(t, waiting)
	}, testdb.Only("postgres/pgx"))
}

func TestCancelledAsItIsGranted(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		locks := instance(t, db)
		var cancelled atomic.Int64
		var wg sync.WaitGroup
		for worker := range uint64(20) {
			wg.Go(func() {
				random, name := rand.New(rand.NewPCG(1, worker)), string(rune('a'+worker))
				patience := time.Millisecond // it settles around the time that a grant takes
				for range 50 {
					ctx, cancel := context.WithTimeout(t.Context(), patience/2+time.Duration(random.Int64N(int64(patience))))
					l, err := locks.Lock(ctx, name)
					cancel()
					if err == nil {
						patience, err = patience*2/3, l.Unlock(ctx)
					} else if errors.Is(err, context.DeadlineExceeded) {
						patience, err = patience*3/2, nil
						cancelled.Add(1)
					}
					if err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		if n := cancelled.Load(); n == 0 || n == 1000 {
			t.Errorf("%d of 1000 were cancelled, so none raced", n)
		}
		awaitNothingHeld(t, locks)
	}, perServer)
}

// The server grants every attempt, and no answer arrives.
func TestUnansweredAcquisitionIsGivenBack(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var taking sync.Map // by the batch's context
		var drops atomic.Int64
		lossy := intercept(db.DB, func(ctx context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			res, err := run()
			if strings.Contains(call.SQL, "INSERT") && strings.Contains(call.SQL, "metadata") {
				taking.Store(ctx, true)
			}
			stores := call.Step == conn.StepCommit || call.Step == conn.StepWrite && !call.InTx
			if _, ok := taking.Load(ctx); ok && stores && drops.Add(-1) >= 0 {
				return res, io.ErrUnexpectedEOF
			}
			return res, err
		})
		locks := locker(t, lossy, lease.Config{})
		for _, slots := range []int{1, 3} {
			opts := []lease.Option{lease.Slots(slots), lease.MinHold(long)}
			must(t, lock(t, locks, "job", opts[0]).Unlock(t.Context()))
			drops.Store(1000)
			_, err := locks.Lock(t.Context(), "job", opts...)
			wantIs(t, err, rowlatch.ErrUnknownOutcome)
			awaitNothingHeld(t, locks)

			drops.Store(1)
			must(t, lock(t, locks, "job", opts[0]).Unlock(t.Context()))
			awaitNothingHeld(t, locks)
		}
	})
}

// A peer that froze inside one of our transactions has rows locked, and no others.
func TestLockedRowDelaysNoOther(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, locks := t.Context(), instance(t, db)
		blocked, other := lock(t, locks, "blocked"), lock(t, locks, "other")
		tx, err := db.SQL.BeginTx(ctx, nil)
		must(t, err)
		defer tx.Rollback() //nolint:errcheck // it is committed below
		_, err = tx.ExecContext(ctx, db.Rewrite(`SELECT 1 FROM rowlatch_leases WHERE name = ? AND slot = 0 FOR UPDATE`), []byte("blocked"))
		must(t, err)

		before, otherBefore := blocked.Expiry(), other.Expiry()
		locks.RenewNow()
		if blocked.Expiry().After(before) || !other.Expiry().After(otherBefore) || blocked.Context().Err() != nil {
			t.Fatalf("renewed by %v and %v, context %v", blocked.Expiry().Sub(before), other.Expiry().Sub(otherBefore), blocked.Context().Err())
		}
		must(t, tx.Commit())
		testdb.Eventually(t, "the renewal to be tried again", func() bool { return blocked.Expiry().After(before) })
	}, testdb.NotSQLite)
}

// Within the bubble, the process's clock is decades ahead of the server's.
func TestFastClockTakesNothing(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		held := lock(t, instance(t, db), "job")
		ahead := time.Now().AddDate(30, 0, 0)
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(ahead))
			pool, err := testdb.Connect(db.Name, db.DSN)
			must(t, err)
			t.Cleanup(pool.Close)
			locks := locker(t, pool.DB, lease.Config{})
			wantLocked(t, locks, "job")
			if n, err := locks.Prune(t.Context(), 0); n != 0 || err != nil {
				t.Errorf("pruned %d, error %v", n, err)
			}
			if token := lock(t, locks, "other").Token(); token > held.Token()+long.Microseconds() {
				t.Errorf("the token %d came from the client's clock", token)
			}
		})
		must(t, held.Unlock(t.Context()))
	}, testdb.Only("postgres/sql", testdb.MySQL, testdb.MariaDB))
}

func TestEmptyNotificationLeavesTheListenerAlone(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		const listener = `SELECT coalesce(max(pid), 0) FROM pg_stat_activity WHERE datname = current_database() AND query = 'LISTEN rowlatch_lease'`
		held, waiting := lock(t, instance(t, db), "a"), instance(t, db)
		first := lockLater(t.Context(), waiting, "a")
		var pid int64
		testdb.Eventually(t, "the waiter to listen", func() bool { pid = db.Int(t, listener); return pid != 0 })
		db.Exec(t, "NOTIFY rowlatch_lease")

		// A listener that is killed comes back, unless the locker has given notifications up.
		db.Exec(t, "SELECT pg_sleep(0.1)")
		db.Exec(t, "SELECT pg_terminate_backend(?)", pid)
		testdb.Eventually(t, "the waiter to listen again", func() bool { again := db.Int(t, listener); return again != 0 && again != pid })
		must(t, held.Unlock(t.Context()))
		granted(t, first)
	}, testdb.Only(testdb.Postgres))
}
