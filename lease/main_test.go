package lease_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// long is a TTL that no test outlasts, and short one that a loaded machine can still renew.
const (
	long  = time.Hour
	short = 3 * time.Second
)

var accounts = rowlatch.Table{Name: "accounts", Token: "last_token"}

// each runs test on migrated databases that have account 1, with a balance of 0.
func each(t *testing.T, test func(t *testing.T, db *testdb.Target), filters ...testdb.Filter) {
	t.Helper()
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		prepare(t, db)
		test(t, db)
	}, filters...)
}

// perServer keeps one adapter for each server, for tests that are slow and do not depend on it.
var perServer = testdb.Only("postgres/pgx", "pgbouncer/sql", testdb.MySQL, testdb.MariaDB, testdb.SQLite)

func prepare(t *testing.T, db *testdb.Target) {
	t.Helper()
	must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
	db.Exec(t, `CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL, last_token BIGINT NOT NULL DEFAULT 0)`)
	db.Exec(t, `INSERT INTO accounts (id, balance) VALUES (1, 0)`)
}

func balance(t *testing.T, db *testdb.Target) int64 {
	t.Helper()
	return db.Int(t, `SELECT balance FROM accounts WHERE id = 1`)
}

// locker returns a locker on db, whose TTL is long unless config has one. It does
// not prune, since tests make rows look old and then expect them to be there: see [sweeping].
func locker(t testing.TB, db *rowlatch.DB, config lease.Config) *lease.Locker {
	t.Helper()
	if config.TTL == 0 {
		config.TTL = long
	}
	config.NoPrune = true
	return configured(t, db, config)
}

func configured(t testing.TB, db *rowlatch.DB, config lease.Config) *lease.Locker {
	t.Helper()
	l, err := lease.New(db, config)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

// instance returns a locker with a pool of its own, as another process would have.
func instance(t *testing.T, db *testdb.Target) *lease.Locker {
	t.Helper()
	return locker(t, db.Open(t).DB, lease.Config{})
}

func lock(t *testing.T, l *lease.Locker, name string, opts ...lease.Option) *lease.Lock {
	t.Helper()
	held, err := l.Lock(t.Context(), name, append([]lease.Option{lease.Wait(testdb.Patience)}, opts...)...)
	must(t, err)
	return held
}

// numbered returns n different names.
func numbered(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func wantLocked(t *testing.T, l *lease.Locker, name string, opts ...lease.Option) {
	t.Helper()
	_, err := l.TryLock(t.Context(), name, opts...)
	wantIs(t, err, rowlatch.ErrLocked)
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(testdb.Patience):
		t.Fatal("timed out waiting on a channel")
		panic("unreachable")
	}
}

// awaitLoss waits for l's context to end as lost, for the given reason.
func awaitLoss(t *testing.T, l *lease.Lock, reason string) {
	t.Helper()
	receive(t, l.Context().Done())
	cause := context.Cause(l.Context())
	wantIs(t, cause, rowlatch.ErrLockLost)
	wantText(t, cause, reason)
}

// awaitRenewals waits until l has been renewed n more times.
func awaitRenewals(t *testing.T, l *lease.Lock, n int) {
	t.Helper()
	for range n {
		before := l.Expiry()
		testdb.Eventually(t, "a renewal", func() bool {
			must(t, context.Cause(l.Context()))
			return l.Expiry().After(before)
		})
	}
}

func awaitWaiters(t *testing.T, l *lease.Locker, name string, n int) {
	t.Helper()
	testdb.Eventually(t, "the waiters to be in line", func() bool {
		list, err := l.List(t.Context(), name)
		must(t, err)
		return len(list) > 0 && len(list[0].Waiters) == n
	})
}

// expire makes the server see name as expired, while its holder knows nothing.
// That is where a holder stands who stalls just after its last look at the clock.
func expire(t *testing.T, db *testdb.Target, name string) {
	t.Helper()
	db.Exec(t, `UPDATE rowlatch_leases SET expires_at = 1 WHERE name = ? AND slot = 0`, []byte(name))
}

type result struct {
	lock *lease.Lock
	err  error
}

func lockLater(ctx context.Context, l *lease.Locker, names ...string) <-chan result {
	done := make(chan result, 1)
	go func() {
		held, err := l.LockAll(ctx, names)
		done <- result{held, err}
	}()
	return done
}

func granted(t *testing.T, c <-chan result) *lease.Lock {
	t.Helper()
	r := receive(t, c)
	must(t, r.err)
	return r.lock
}

func intercept(db *rowlatch.DB, hook conn.Hook) *rowlatch.DB {
	return (*rowlatch.DB)((*conn.Handle)(db).Intercept(hook))
}
