package rowlatch_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var (
	accounts    = rowlatch.Table{Name: "accounts", Version: "version"}
	unversioned = rowlatch.Table{Name: "accounts"}
)

// createAccounts makes accounts 1 and 2, each with 100 at version 1.
func createAccounts(t *testing.T, db *testdb.Target) {
	t.Helper()
	db.Exec(t, `CREATE TABLE accounts (id {autokey}, balance BIGINT, frozen BIGINT DEFAULT 0, owner VARCHAR(40) UNIQUE,
		note VARCHAR(40), seen {timestamp} NULL, version BIGINT DEFAULT 1)`)
	for _, owner := range []string{"first", "second"} {
		db.Exec(t, `INSERT INTO accounts (balance, owner) VALUES (100, ?)`, owner)
	}
}

// withAccounts is testdb.Each after createAccounts.
func withAccounts(t *testing.T, test func(t *testing.T, db *testdb.Target), filters ...testdb.Filter) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db)
		test(t, db)
	}, filters...)
}

func wantColumn(t *testing.T, db *testdb.Target, column string, id, want int64) {
	t.Helper()
	if got := db.Int(t, `SELECT `+column+` FROM accounts WHERE id = ?`, id); got != want {
		t.Errorf("%s of account %d is %d, want %d", column, id, got, want)
	}
}

func must(t *testing.T, err error) {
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

// wantPlainError requires an error that holds text and is none of the library's verdicts.
func wantPlainError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
	for _, verdict := range []error{rowlatch.ErrNotFound, rowlatch.ErrCondition, rowlatch.ErrExists, rowlatch.ErrLocked, rowlatch.ErrUnknownOutcome} {
		if errors.Is(err, verdict) {
			t.Fatalf("%v matches %v", err, verdict)
		}
	}
}

// after returns a handle that calls fn with the number of each call that it has completed.
func after(db *rowlatch.DB, fn func(n int64)) *rowlatch.DB {
	var calls atomic.Int64
	return (*rowlatch.DB)((*conn.Handle)(db).Intercept(func(_ context.Context, _ conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		res, err := run()
		fn(calls.Add(1))
		return res, err
	}))
}

// counted returns a handle that counts its statements and commits.
func counted(db *rowlatch.DB) (*rowlatch.DB, *atomic.Int64) {
	var calls atomic.Int64
	return after(db, calls.Store), &calls
}

// begin starts a transaction outside rowlatch, and wraps it.
func begin(t *testing.T, db *testdb.Target) (tx *rowlatch.DB, commit func() error) {
	t.Helper()
	if db.Adapter == testdb.AdapterPgx {
		raw, err := db.Pool.Pgx.Begin(t.Context())
		must(t, err)
		t.Cleanup(func() { _ = raw.Rollback(context.Background()) })
		return pgxdb.Wrap(raw), func() error { return raw.Commit(t.Context()) }
	}
	raw, err := db.Pool.SQL.BeginTx(context.Background(), nil)
	must(t, err)
	t.Cleanup(func() { _ = raw.Rollback() })
	return sqldb.Wrap(raw, db.Dialect), raw.Commit
}
