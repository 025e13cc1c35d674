package pessimistic_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pessimistic"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var accounts = rowlatch.Table{Name: "accounts", Version: "version", Token: "last_token"}

// createAccounts numbers n accounts from 1. Their index on (tenant, place) runs
// against the key, to tempt the planner into another order.
func createAccounts(t *testing.T, db *testdb.Target, n int) {
	t.Helper()
	db.Exec(t, `CREATE TABLE accounts (id BIGINT PRIMARY KEY, place INT NOT NULL, tenant INT NOT NULL DEFAULT 1,
		balance BIGINT NOT NULL DEFAULT 100, version BIGINT NOT NULL DEFAULT 1, last_token BIGINT)`)
	db.Exec(t, `CREATE INDEX by_place ON accounts (tenant, place)`)
	rows := make([]string, n)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, %d)", n-i, i)
	}
	db.Exec(t, `INSERT INTO accounts (id, place) VALUES `+strings.Join(rows, ", "))
}

// lock locks keys in a transaction that ends at once.
func lock[K any](t *testing.T, db *rowlatch.DB, table rowlatch.Table, keys []K, clauses ...rowlatch.Clause) error {
	t.Helper()
	return rowlatch.InTx(t.Context(), db, func(ctx context.Context, tx *rowlatch.DB) error {
		return pessimistic.Lock(ctx, tx, table, keys, clauses...)
	}, rowlatch.Attempts(1))
}

// hold runs fn in a transaction, which commits on release or when the test ends.
func hold(t *testing.T, db *testdb.Target, fn func(context.Context, *rowlatch.DB) error) (release func()) {
	t.Helper()
	held, end, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		done <- rowlatch.InTx(context.WithoutCancel(t.Context()), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			if err := fn(ctx, tx); err != nil {
				return err
			}
			close(held)
			<-end
			return nil
		}, rowlatch.Attempts(1))
	}()
	select {
	case <-held:
	case err := <-done:
		t.Fatal(err)
	}
	release = sync.OnceFunc(func() {
		close(end)
		want(t, <-done, nil)
	})
	t.Cleanup(release)
	return release
}

func holdRows[K any](t *testing.T, db *testdb.Target, table rowlatch.Table, keys []K, clauses ...rowlatch.Clause) (release func()) {
	t.Helper()
	return hold(t, db, func(ctx context.Context, tx *rowlatch.DB) error {
		return pessimistic.Lock(ctx, tx, table, keys, clauses...)
	})
}

// scalar runs the user's own query on h.
func scalar(t *testing.T, h *rowlatch.DB, query string) (value string) {
	t.Helper()
	if _, err := (*conn.Handle)(h).Read(t.Context(), stmt.Query{SQL: query}, conn.Into(&value)); err != nil {
		t.Error(err)
	}
	return value
}

func intercept(db *rowlatch.DB, hook conn.Hook) *rowlatch.DB {
	return (*rowlatch.DB)((*conn.Handle)(db).Intercept(hook))
}

func want(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}
