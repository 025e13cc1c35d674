package advisory_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func awaitLoss(t *testing.T, l *advisory.Lock) {
	t.Helper()
	testdb.Eventually(t, "the loss to be noticed", func() bool { return l.Context().Err() != nil })
	if lost, ok := errors.AsType[*rowlatch.LockLostError](context.Cause(l.Context())); !ok || lost.Name != l.Name() || lost.Cause == nil {
		t.Errorf("the cause is %v", context.Cause(l.Context()))
	}
	is(t, l.Unlock(t.Context()), rowlatch.ErrLockLost)
}

func TestKilledSession(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		watchful := instance(t, db, advisory.Config{CheckInterval: 20 * time.Millisecond})
		unaware, idle := instance(t, db, advisory.Config{CheckInterval: time.Hour}), instance(t, db, advisory.Config{})
		a, b := lock(t, watchful, "a"), lock(t, watchful, "b")
		is(t, try(t, idle, "c"), nil)
		is(t, unaware.Do(t.Context(), "c", func(context.Context, *advisory.Lock) error {
			db.KillSessions(t)
			return nil
		}), rowlatch.ErrLockLost)
		awaitLoss(t, a)
		awaitLoss(t, b)
		for _, locks := range []*advisory.Locker{watchful, unaware, idle} {
			is(t, try(t, locks, "a"), nil)
		}
	}, supported)
}

func TestWaitSurvivesACutConnection(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		held := lock(t, instance(t, db, advisory.Config{}), "job")
		proxy := db.Proxy(t)
		done := await(t.Context(), newLocker(t, db.Open(t, testdb.Addr(proxy.Addr())).DB, advisory.Config{}), "job")
		awaitBlocked(t, db, 1)
		proxy.Cut()
		is(t, held.Unlock(t.Context()), nil)
		is(t, <-done, nil)
	}, supported)
}

func TestSilentHolderGivesUpFirst(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		locks := newLocker(t, db.Open(t, testdb.Addr(proxy.Addr())).DB, advisory.Config{SessionTimeout: 4 * time.Second})
		silent := lock(t, locks, "job")
		proxy.Freeze()
		lock(t, instance(t, db, advisory.Config{}), "job")
		if silent.Context().Err() == nil {
			t.Error("the lock was granted again while its holder still trusted it")
		}
		awaitLoss(t, silent)
		proxy.Thaw()
	}, supported)
}

func TestChecksKeepALockPastTheSessionTimeout(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		config := advisory.Config{SessionTimeout: 4 * time.Second, CheckInterval: 100 * time.Millisecond}
		held := lock(t, instance(t, db, config), "job")
		// The waiter sends nothing for longer than the timeout either.
		done := await(t.Context(), instance(t, db, config), "job")
		_, err := instance(t, db, config).Lock(t.Context(), "job", advisory.Wait(config.SessionTimeout+500*time.Millisecond))
		is(t, err, rowlatch.ErrLocked)
		is(t, held.Unlock(t.Context()), nil)
		is(t, <-done, nil)
	}, supported)
}

// The answer to a wait arrives after the server has dropped the silent session and granted the lock again.
func TestStaleGrantIsNotTrusted(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		other := instance(t, db, advisory.Config{})
		held := lock(t, other, "job")
		proxy := db.Proxy(t)
		locks := newLocker(t, db.Open(t, testdb.Addr(proxy.Addr())).DB, advisory.Config{SessionTimeout: 3 * time.Second})
		result := make(chan error, 1)
		go func() {
			result <- locks.Do(t.Context(), "job", func(context.Context, *advisory.Lock) error {
				if held.Context().Err() == nil {
					return errors.New("two holders")
				}
				return nil
			})
		}()
		awaitBlocked(t, db, 1)
		proxy.Freeze()
		is(t, held.Unlock(t.Context()), nil)
		held = lock(t, other, "job")
		proxy.Thaw()
		awaitBlocked(t, db, 1)
		is(t, held.Unlock(t.Context()), nil)
		is(t, <-result, nil)
	}, supported)
}

func TestConnectionInDoubtIsDestroyed(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		spoil := make(chan error, 1)
		spoilt := (*conn.Handle)(db.DB).Intercept(func(_ context.Context, _ conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			res, err := run()
			select {
			case err = <-spoil:
			default:
			}
			return res, err
		})
		locks := newLocker(t, (*rowlatch.DB)(spoilt), advisory.Config{CheckInterval: time.Hour})
		bystander := lock(t, locks, "bystander")
		spoil <- errors.New("the answer was garbled")
		is(t, <-await(t.Context(), locks, "job"), nil)
		awaitLoss(t, bystander)
		other := instance(t, db, advisory.Config{})
		lock(t, other, "job")
		lock(t, other, "bystander")
	}, supported)
}

// The server drops the session of a waiter that never hears of its grant.
func TestWaitSurvivesASilentConnection(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		held := lock(t, instance(t, db, advisory.Config{}), "job")
		silent := (*conn.Handle)(db.DB).Intercept(func(ctx context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			res, err := run()
			if strings.Contains(call.SQL, "pg_advisory_lock(") || strings.Contains(call.SQL, "WHEN IS_FREE_LOCK") {
				<-ctx.Done()
				return res, ctx.Err()
			}
			return res, err
		})
		done := await(t.Context(), newLocker(t, (*rowlatch.DB)(silent), advisory.Config{SessionTimeout: 3 * time.Second}), "job")
		awaitBlocked(t, db, 1)
		is(t, held.Unlock(t.Context()), nil)
		is(t, <-done, nil)
	}, supported)
}

func TestPollerClosesTheTurnstileAgainAfterALoss(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		held := lock(t, instance(t, db, advisory.Config{}), "job")
		poller := instance(t, db, advisory.Config{MaxConns: 1})
		done := await(t.Context(), poller, "job")
		for range 3 {
			testdb.Eventually(t, "the turnstile to close", poller.BreakTurnstile)
		}
		is(t, held.Unlock(t.Context()), nil)
		is(t, <-done, nil)
	}, supported)
}
