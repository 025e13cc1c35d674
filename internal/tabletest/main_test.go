package tabletest_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var (
	postgres = testdb.Dialects(rowlatch.Postgres)
	mysql    = testdb.Dialects(rowlatch.MySQL)
	sqlite   = testdb.Dialects(rowlatch.SQLite)
)

// pick returns the value for db's dialect.
func pick[T any](db *testdb.Target, postgres, mysql, sqlite T) T {
	return map[rowlatch.Dialect]T{rowlatch.Postgres: postgres, rowlatch.MySQL: mysql, rowlatch.SQLite: sqlite}[db.Dialect]
}

func exec(t *testing.T, db *testdb.Target, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		db.Exec(t, statement)
	}
}

// trigger returns the statements that make a PostgreSQL trigger and its function. when is like "BEFORE UPDATE ON t FOR EACH ROW".
func trigger(name, when, body string) []string {
	return []string{
		"CREATE FUNCTION " + name + "() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN " + body + "; END $$",
		"CREATE TRIGGER " + name + " " + when + " EXECUTE FUNCTION " + name + "()",
	}
}

func newStore[T any](t *testing.T, table rowlatch.Table) *optimistic.Store[T] {
	t.Helper()
	store, err := optimistic.NewStore[T](table, optimistic.Config{Coalesce: true})
	must(t, err)
	return store
}

// wrapped runs fn in a transaction that rowlatch has not begun, as under an ORM, after the
// statements in first. It commits whatever fn has met, and returns the commit's error.
func wrapped(t *testing.T, db *testdb.Target, pool *testdb.Pool, fn func(tx *rowlatch.DB), first ...string) error {
	t.Helper()
	ctx := context.Background()
	if pool.Pgx != nil {
		tx, err := pool.Pgx.Begin(ctx)
		must(t, err)
		defer func() { _ = tx.Rollback(ctx) }()
		for _, statement := range first {
			must(t, errOf(tx.Exec(ctx, statement)))
		}
		fn(pgxdb.Wrap(tx))
		return tx.Commit(ctx)
	}
	tx, err := pool.SQL.BeginTx(ctx, nil)
	must(t, err)
	defer func() { _ = tx.Rollback() }()
	for _, statement := range first {
		must(t, errOf(tx.ExecContext(ctx, statement)))
	}
	fn(sqldb.Wrap(tx, db.Dialect))
	return tx.Commit()
}

func errOf[T any](_ T, err error) error { return err }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %+v, want %+v", what, got, want)
	}
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

// wantRefusal requires an error that holds each of texts, and that is no verdict on the row.
func wantRefusal(t *testing.T, err error, texts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want one with %q", texts)
		return
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("got error %v, want one with %q", err, text)
		}
	}
	for _, verdict := range []error{rowlatch.ErrNotFound, rowlatch.ErrCondition, rowlatch.ErrExists, rowlatch.ErrUnknownOutcome, optimistic.ErrConflict} {
		if errors.Is(err, verdict) {
			t.Errorf("%v matches %v", err, verdict)
		}
	}
}

// leastGrants opens a pool as an account that has only the documented grants, on table.
func leastGrants(t *testing.T, db *testdb.Target, table string, opts ...testdb.Option) *rowlatch.DB {
	t.Helper()
	account, login := db.Account(t)
	exec(t, db, "GRANT SELECT, INSERT, UPDATE, DELETE ON "+table+" TO "+account)
	return db.Open(t, append(opts, login)...).DB
}
