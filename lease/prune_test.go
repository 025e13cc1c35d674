package lease_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/compat/redislock"
	"github.com/rowlatch/rowlatch/compat/redsync"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

var floorName = []byte("\xfffloor")

// sweeping returns a locker that prunes by itself, as one does by default.
func sweeping(t testing.TB, db *rowlatch.DB) *lease.Locker {
	t.Helper()
	return configured(t, db, lease.Config{TTL: long})
}

// rowsOf counts the rows of the names that start with prefix.
func rowsOf(t *testing.T, db *testdb.Target, table, prefix string) int64 {
	t.Helper()
	return db.Int(t, `SELECT count(*) FROM `+table+` WHERE name >= ? AND name < ?`, []byte(prefix), []byte(prefix+"\xff"))
}

// insertNames adds n plain names with one expiry.
func insertNames(t *testing.T, db *testdb.Target, prefix string, n int, expiresAt int64) {
	t.Helper()
	for first := 0; first < n; first += 2000 {
		var names []any
		for i := first; i < min(first+2000, n); i++ {
			names = append(names, fmt.Append(nil, prefix, i))
		}
		db.Exec(t, `INSERT INTO rowlatch_leases (name, slot, token, expires_at) VALUES `+strings.Repeat(fmt.Sprintf(", (?, 0, 7, %d)", expiresAt), len(names))[2:], names...)
		if db.Dialect == rowlatch.MySQL {
			db.Exec(t, `INSERT INTO rowlatch_lease_guards (name, slot) VALUES `+strings.Repeat(", (?, 0)", len(names))[2:], names...)
		}
	}
}

func use(t *testing.T, l *lease.Locker, name string, opts ...lease.Option) int64 {
	t.Helper()
	held := lock(t, l, name, opts...)
	must(t, held.Unlock(t.Context()))
	return held.Token()
}

func TestFreeNamesGoByThemselves(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		locks := sweeping(t, db.Open(t, testdb.Size(3)).DB)
		held, semaphore := lock(t, locks, "kept"), lock(t, locks, "kept:semaphore", lease.Slots(3))
		use(t, locks, "kept:hold", lease.MinHold(long))
		use(t, locks, "free")
		use(t, locks, "free:semaphore", lease.Slots(3))
		insertNames(t, db, "free:", 2500, 1)
		db.Exec(t, `INSERT INTO rowlatch_lease_waiters (name, waiter, since, expires_at) VALUES (?, ?, 1, 1)`, []byte("kept"), []byte("dead"))

		testdb.Eventually(t, "the free names to go", func() bool {
			locks.RenewNow()
			return rowsOf(t, db, "rowlatch_leases", "free")+rowsOf(t, db, "rowlatch_lease_waiters", "") == 0
		})
		if n := rowsOf(t, db, "rowlatch_leases", "kept"); n != 5 {
			t.Errorf("%d rows of held names are left, want 5", n)
		}
		if db.Dialect == rowlatch.MySQL && rowsOf(t, db, "rowlatch_lease_guards", "free") != 0 {
			t.Error("guard rows are left")
		}
		must(t, held.Unlock(t.Context()))
		must(t, semaphore.Unlock(t.Context()))
	})
}

func TestCompatPackagesPruneUnlessToldNotTo(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		for name, take := range map[string]func(*rowlatch.DB, bool) (closeIdle func()){
			"redsync": func(db *rowlatch.DB, noPrune bool) func() {
				c := redsync.New(db, redsync.Config{NoPrune: noPrune})
				must(t, c.NewMutex(testdb.UniqueName(), redsync.WithExpiry(long)).Lock())
				return c.CloseIdleConnections
			},
			"redislock": func(db *rowlatch.DB, noPrune bool) func() {
				c := redislock.New(db, redislock.Config{NoPrune: noPrune})
				_, err := c.Obtain(t.Context(), testdb.UniqueName(), long, nil)
				must(t, err)
				return c.CloseIdleConnections
			},
		} {
			insertNames(t, db, "old:", 3, 1)
			pool := db.Open(t)
			if take(pool.DB, true)(); rowsOf(t, db, "rowlatch_leases", "old:") != 3 {
				t.Errorf("%s pruned under NoPrune", name)
			}
			closeIdle := take(pool.DB, false)
			testdb.Eventually(t, name+" to prune", func() bool { return rowsOf(t, db, "rowlatch_leases", "old:") == 0 })
			closeIdle()
		}
	}, testdb.Only("postgres/pgx", testdb.SQLite))
}

// setClockBack leaves the table as it is when the clock has been set back by a year after a prune.
func setClockBack(t *testing.T, db *testdb.Target, locks *lease.Locker) (floor int64) {
	t.Helper()
	last := use(t, locks, "a")
	testdb.Eventually(t, "the name to be pruned", func() bool {
		n, err := locks.Prune(t.Context(), 0)
		must(t, err)
		return n == 1
	})
	if floor = db.Int(t, `SELECT token FROM rowlatch_leases WHERE name = ?`, floorName); floor != last {
		t.Fatalf("the floor is %d after token %d was pruned", floor, last)
	}
	floor += (365 * 24 * time.Hour).Microseconds()
	db.Exec(t, `UPDATE rowlatch_leases SET token = ?`, floor)
	return floor
}

func TestTokensRiseAfterTheClockIsSetBack(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, locks := t.Context(), instance(t, db)
		last := setClockBack(t, db, locks)
		all := func() int64 {
			l, err := locks.LockAll(ctx, []string{"a", "b"})
			must(t, err)
			must(t, l.Unlock(ctx))
			return l.Token()
		}
		for i, take := range []func() int64{
			func() int64 { return use(t, locks, "a") },
			func() int64 { return use(t, locks, "a", lease.Slots(3)) },
			all,
			func() int64 { use(t, locks, "a", lease.Slots(2)); return use(t, locks, "a") },
			func() int64 { return use(t, locks, "a") },
		} {
			token := take()
			if token <= last {
				t.Fatalf("way %d: token %d came after %d", i, token, last)
			}
			last = token
			_, err := locks.Prune(ctx, 0)
			must(t, err)
			if n := rowsOf(t, db, "rowlatch_leases", ""); n != 0 {
				t.Fatalf("way %d: %d rows are left", i, n)
			}
		}
		if list, err := locks.List(ctx, ""); len(list) != 0 || err != nil {
			t.Errorf("List = %v, %v", list, err)
		}
	})
}

// With the clock behind, only the floor keeps the tokens in order.
func TestTokensRiseWhileNamesArePruned(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		const turns = 25
		last := setClockBack(t, db, instance(t, db))
		var mu sync.Mutex
		var pruned atomic.Int64
		group, ctx := errgroup.WithContext(t.Context())
		for range 2 {
			locks, pruner := sweeping(t, db.Open(t).DB), instance(t, db)
			group.Go(func() error {
				for range turns {
					err := locks.Do(ctx, "a", func(_ context.Context, l *lease.Lock) error {
						mu.Lock()
						defer mu.Unlock()
						if l.Token() <= last {
							return fmt.Errorf("token %d came after %d", l.Token(), last)
						}
						last = l.Token()
						return nil
					})
					if err != nil {
						return err
					}
					n, err := pruner.Prune(ctx, 0)
					if pruned.Add(n); err != nil {
						return err
					}
				}
				return nil
			})
		}
		must(t, group.Wait())
		if pruned.Load() == 0 {
			t.Error("the name was never pruned")
		}
	}, perServer)
}

// The name is created, used and pruned by others between a caller's look at it and its insert.
func TestRowCreatedAfterItsPredecessorWasPruned(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		other := instance(t, db)
		last := setClockBack(t, db, other)
		reached, resume := make(chan struct{}), make(chan struct{})
		pause := sync.OnceFunc(func() { close(reached); <-resume })
		slow := locker(t, intercept(db.DB, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			res, err := run()
			if strings.Contains(call.SQL, "rowlatch_leases") {
				pause()
			}
			return res, err
		}), lease.Config{})
		late := lockLater(t.Context(), slow, "a")
		receive(t, reached)
		func() {
			defer close(resume)
			last = use(t, other, "a")
			_, err := other.Prune(t.Context(), 0)
			must(t, err)
		}()
		if token := granted(t, late).Token(); token <= last {
			t.Errorf("token %d came after %d", token, last)
		}
	})
}

func TestTryLockOutlastsAPrune(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx := t.Context()
		insertNames(t, db, "old", 1, 1)
		pruner, err := db.SQL.BeginTx(ctx, nil)
		must(t, err)
		defer pruner.Rollback() //nolint:errcheck // it is committed below
		_, err = pruner.ExecContext(ctx, db.Rewrite(`DELETE FROM rowlatch_leases WHERE name = ? AND slot = 0`), []byte("old0"))
		must(t, err)
		var tries atomic.Int64
		locks := locker(t, intercept(db.DB, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if isTry := strings.Contains(call.SQL, "rowlatch_lease_waiters") || strings.Contains(call.SQL, "UNION ALL SELECT NULL"); isTry && tries.Add(1) == 12 {
				_ = pruner.Commit() // or else TryLock fails
			}
			return run()
		}), lease.Config{})
		start := time.Now()
		if _, err := locks.TryLock(ctx, "old0"); err != nil && time.Since(start) < 2*time.Second { // on a slow machine it is right to give up
			t.Errorf("after %d tries: %v", tries.Load(), err)
		}
	}, testdb.NotSQLite)
}

// One sweep does not go through 12,000 held names, and yet it finds the garbage beside the name in use.
func TestSweepOfALargeTable(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		insertNames(t, db, "held:", 12_000, time.Now().Add(24*long).UnixMicro())
		insertNames(t, db, "idle:", 3, 1)
		insertNames(t, db, "order:", 3, 1)
		locks := sweeping(t, db.DB)
		lock(t, locks, "order:77")
		testdb.Eventually(t, "the old orders to go", func() bool { return rowsOf(t, db, "rowlatch_leases", "order:") == 1 })
		if n := rowsOf(t, db, "rowlatch_leases", "idle:"); n != 3 {
			t.Error("the first sweep went through the whole table")
		}
		testdb.Eventually(t, "later sweeps to come round", func() bool {
			locks.RenewNow()
			return rowsOf(t, db, "rowlatch_leases", "idle:") == 0
		})
	}, testdb.Only("postgres/pgx", testdb.MariaDB, testdb.SQLite))
}

type failedPrunes chan error

func (failedPrunes) Start(ctx context.Context, _ rowlatch.Operation) context.Context { return ctx }

func (c failedPrunes) End(_ context.Context, op rowlatch.Operation, out rowlatch.Outcome) {
	if op.Name == "prune" && op.Table == "rowlatch_leases" {
		select {
		case c <- out.Err:
		default:
		}
	}
}

func TestSweepThatFailsCostsNoLease(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		insertNames(t, db, "old", 3, 1)
		db.Exec(t, `CREATE TRIGGER keep BEFORE DELETE ON rowlatch_leases FOR EACH ROW SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'kept'`)
		failures := make(failedPrunes, 1)
		locks := sweeping(t, db.DB.Observe(failures))
		held := lock(t, locks, "job")
		wantText(t, receive(t, failures), "kept")
		locks.RenewNow()
		must(t, held.Unlock(t.Context()))
	}, testdb.Only(testdb.MariaDB))
}

// Without _txlock=immediate, any write between a transaction's read and its write fails it.
func TestSweepLeavesAHoldersSQLiteTransactionAlone(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		pool, err := testdb.Connect(db.Name, strings.Replace(db.DSN, "_txlock=immediate", "_txlock=deferred", 1))
		must(t, err)
		t.Cleanup(pool.Close)
		insertNames(t, db, "old", 2500, 1)
		locks := sweeping(t, pool.DB)
		testdb.Eventually(t, "the old names to go", func() bool {
			must(t, locks.Do(t.Context(), "job", func(ctx context.Context, _ *lease.Lock) error {
				tx, err := pool.SQL.BeginTx(ctx, nil)
				must(t, err)
				defer tx.Rollback() //nolint:errcheck // it is committed below
				must(t, tx.QueryRowContext(ctx, `SELECT balance FROM accounts`).Scan(new(int64)))
				time.Sleep(20 * time.Millisecond) // room for a sweep, if one were running
				_, err = tx.ExecContext(ctx, `UPDATE accounts SET balance = balance + 1`)
				must(t, err)
				return tx.Commit()
			}))
			return rowsOf(t, db, "rowlatch_leases", "old") == 0
		})
	}, testdb.Only(testdb.SQLite))
}

func TestIdleSlotsOfASemaphoreInUseAreNoWork(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		locks := instance(t, db)
		use(t, locks, "pool", lease.Slots(2))
		db.Exec(t, `UPDATE rowlatch_leases SET token = 7, expires_at = 1`)
		lock(t, locks, "pool", lease.Slots(2))
		if n, err := locks.Prune(t.Context(), 0); n != 0 || err != nil || db.Int(t, `SELECT count(*) FROM rowlatch_leases`) != 2 {
			t.Errorf("pruned %d names, or wrote a floor: %v", n, err)
		}
	}, perServer)
}
