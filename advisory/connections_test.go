package advisory_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestThousandLocksOnFewConnections(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		locks := newLocker(t, db.Open(t, testdb.Addr(proxy.Addr())).DB, advisory.Config{MaxHeld: 1010})
		other := instance(t, db, advisory.Config{})
		var wg sync.WaitGroup
		for i := range 1000 {
			wg.Go(func() {
				_, err := locks.Lock(t.Context(), strconv.Itoa(i))
				is(t, err, nil)
			})
		}
		wg.Wait()
		if n := proxy.Conns(); n != 1 {
			t.Errorf("1,000 locks use %d connections", n)
		}
		for i := 0; i < 1000; i += 37 {
			is(t, try(t, other, strconv.Itoa(i)), rowlatch.ErrLocked)
		}

		var theirs []*advisory.Lock
		var waits []<-chan error
		for i := range 10 {
			theirs = append(theirs, lock(t, other, "theirs"+strconv.Itoa(i)))
			waits = append(waits, await(t.Context(), locks, theirs[i].Name()))
		}
		awaitBlocked(t, db, 3)
		if n := proxy.Conns(); n != 4 {
			t.Errorf("1,000 locks and 10 waiters use %d connections", n)
		}
		testdb.Eventually(t, "all ten to wait", func() bool { return len(list(t, locks, "theirs", waited)) == 10 })
		mentions(t, try(t, locks, "one more"), "1010 locks", "MaxHeld")
		for i, l := range theirs {
			is(t, l.Unlock(t.Context()), nil)
			is(t, <-waits[i], nil)
		}
		is(t, try(t, locks, "one more"), nil)

		is(t, locks.Close(), nil)
		is(t, try(t, other, "999"), nil)
		testdb.Eventually(t, "the connections to close", func() bool { return proxy.Conns() <= 1 }) // List used the pool
	}, supported)
}

func TestConcurrentRequestsShareAStatement(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		var statements atomic.Int64
		var stall sync.Mutex
		counted := (*conn.Handle)(db.DB).Intercept(func(_ context.Context, _ conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			statements.Add(1)
			stall.Lock()
			defer stall.Unlock()
			return run()
		})
		locks := newLocker(t, (*rowlatch.DB)(counted), advisory.Config{CheckInterval: time.Hour})
		is(t, try(t, locks, "connect"), nil)
		statements.Store(0)
		is(t, try(t, locks, "alone"), nil)
		if n := statements.Swap(0); n != 2 {
			t.Errorf("a lock and an unlock took %d statements", n)
		}

		stall.Lock()
		var wg sync.WaitGroup
		for i := range 21 {
			wg.Go(func() {
				_, err := locks.Lock(t.Context(), strconv.Itoa(i))
				is(t, err, nil)
			})
			testdb.Eventually(t, "the request to queue", func() bool { return statements.Load() == 1 && locks.Queued() == i })
		}
		stall.Unlock()
		wg.Wait()
		if n := statements.Load(); n != 2 {
			t.Errorf("one request and then 20 took %d statements", n)
		}
	}, supported)
}

func TestIdleConnectionsClose(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		locks := newLocker(t, db.Open(t, testdb.Addr(proxy.Addr())).DB, advisory.Config{SessionTimeout: 6 * time.Second, CheckInterval: 100 * time.Millisecond})
		held := lock(t, instance(t, db, advisory.Config{}), "job")
		done := await(t.Context(), locks, "job")
		awaitBlocked(t, db, 1)
		is(t, held.Unlock(t.Context()), nil)
		is(t, <-done, nil)
		testdb.Eventually(t, "idle connections to close", func() bool {
			return locks.Links() == 0 && proxy.Conns() == 0
		})
		is(t, try(t, locks, "job"), nil)
	}, supported)
}

func TestLockersLeaveRoomInThePool(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		mentions(t, try(t, newLocker(t, db.Open(t, testdb.Size(1)).DB, advisory.Config{}), "job"), "too small", "SetMaxOpenConns")

		pool := db.Open(t, testdb.Size(3))
		a, b, c := newLocker(t, pool.DB, advisory.Config{}), newLocker(t, pool.DB, advisory.Config{}), newLocker(t, pool.DB, advisory.Config{})
		held := lock(t, a, "job")
		_, err := b.Lock(t.Context(), "job", advisory.Wait(50*time.Millisecond))
		is(t, err, rowlatch.ErrLocked)
		mentions(t, try(t, c, "other"), "2 of its 3 connections")
		done := await(t.Context(), b, "job")
		is(t, pool.SQL.PingContext(t.Context()), nil)
		is(t, held.Unlock(t.Context()), nil)
		is(t, <-done, nil)
		is(t, a.Close(), nil)
		is(t, try(t, c, "other"), nil)
	}, supported, testdb.Only(testdb.AdapterSQL))
}

func TestPgxExecModes(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		for _, mode := range []string{"exec", "simple_protocol"} {
			pool := db.Open(t, testdb.Param("default_query_exec_mode", mode))
			a, b := newLocker(t, pool.DB, owner("a")), newLocker(t, pool.DB, owner("b"))
			held := lock(t, a, "$1 job")
			done := await(t.Context(), b, "$1 job")
			awaitBlocked(t, db, 1)
			awaitList(t, b, "$", "$1 job [a*] [b*]")
			is(t, held.Unlock(t.Context()), nil)
			is(t, <-done, nil)
		}
	}, postgresOnly)
}
