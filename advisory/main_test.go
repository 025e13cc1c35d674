package advisory_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var (
	supported    = testdb.Only(testdb.Postgres, testdb.MySQL, testdb.MariaDB)
	postgresOnly = testdb.Only(testdb.Postgres)
)

func newLocker(t testing.TB, db *rowlatch.DB, config advisory.Config) *advisory.Locker {
	t.Helper()
	locks, err := advisory.New(db, config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { is(t, locks.Close(), nil) })
	return locks
}

// instance returns a locker with a pool of its own, as in another process.
func instance(t testing.TB, db *testdb.Target, config advisory.Config) *advisory.Locker {
	t.Helper()
	return newLocker(t, db.Open(t).DB, config)
}

func lock(t testing.TB, locks *advisory.Locker, name string, opts ...advisory.Option) *advisory.Lock {
	t.Helper()
	l, err := locks.Lock(t.Context(), name, append(opts, advisory.Wait(testdb.Patience))...)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func nothing(context.Context, *advisory.Lock) error { return nil }

// try takes the lock without waiting, and gives it back.
func try(t testing.TB, locks *advisory.Locker, name string, opts ...advisory.Option) error {
	return locks.TryDo(t.Context(), name, nothing, opts...)
}

// await starts a call that waits for the lock and gives it back.
func await(ctx context.Context, locks *advisory.Locker, name string, opts ...advisory.Option) <-chan error {
	result := make(chan error, 1)
	go func() { result <- locks.Do(ctx, name, nothing, append(opts, advisory.Wait(testdb.Patience))...) }()
	return result
}

// awaitBlocked returns once n sessions wait in the server for locks of this database.
func awaitBlocked(t testing.TB, db *testdb.Target, n int64) {
	t.Helper()
	query := `SELECT count(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND STATE = 'User lock'`
	if db.Dialect == rowlatch.Postgres {
		query = pgLockCount + ` AND NOT granted`
	}
	testdb.Eventually(t, "sessions to wait in the server", func() bool { return db.Int(t, query) == n })
}

const pgLockCount = `SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'
	AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func mentions(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error with %q", err, word)
		}
	}
}

func refused(t testing.TB, err error, words ...string) {
	t.Helper()
	is(t, err, errors.ErrUnsupported)
	mentions(t, err, words...)
}
