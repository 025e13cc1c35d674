package rowlatchtest_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

func TestMain(m *testing.M) { testdb.Main(m) }

const (
	createAccounts = `CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL, version BIGINT NOT NULL DEFAULT 1)`
	insertAccounts = `INSERT INTO accounts (id, balance) VALUES (1, 100), (2, 100)`
)

var accounts = rowlatch.Table{Name: "accounts", Version: "version"}

type account struct{ ID, Balance, Version int64 }

func each(t *testing.T, test func(t *testing.T, db *testdb.Target)) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		want(t, migrations.Up(t.Context(), db.SQL, db.Dialect), nil)
		db.Exec(t, createAccounts)
		db.Exec(t, insertAccounts)
		test(t, db)
	})
}

func deposit(ctx context.Context, db *rowlatch.DB, clauses ...rowlatch.Clause) error {
	return accounts.Update(ctx, db, 1, append(clauses, rowlatch.Add("balance", 1))...)
}

func want(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
}

func wantBalance(t *testing.T, db *testdb.Target, balance int64) {
	t.Helper()
	if got := db.Int(t, `SELECT balance FROM accounts WHERE id = 1`); got != balance {
		t.Fatalf("the balance is %d, want %d", got, balance)
	}
}

// recorder stands in for a test, and keeps its failures.
type recorder struct {
	testing.TB
	failures []string
	cleanups []func()
}

// asTest runs test and its cleanups, and returns how it failed.
func asTest(test func(t testing.TB)) string {
	r, done := &recorder{}, make(chan struct{})
	go func() {
		defer close(done)
		test(r)
	}()
	<-done
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	return strings.Join(r.failures, "\n")
}

func (r *recorder) Helper()          {}
func (r *recorder) Skipped() bool    { return false }
func (r *recorder) Failed() bool     { return len(r.failures) > 0 }
func (r *recorder) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

// TempDir has characters that mean something in a DSN.
func (r *recorder) TempDir() string {
	dir, err := os.MkdirTemp("", "a #1 100%")
	if err != nil {
		r.Fatalf("%v", err)
	}
	r.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
