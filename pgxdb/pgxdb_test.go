package pgxdb_test

import (
	"context"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pgxdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func insert(ctx context.Context, db *rowlatch.DB) error {
	return rowlatch.Table{Name: "orders"}.Insert(ctx, db, rowlatch.Set("item", 7))
}

func TestExample(t *testing.T) {
	db := testdb.New(t, "postgres/pgx")
	db.Exec(t, `CREATE TABLE orders (item BIGINT)`)
	db.Exec(t, `CREATE TABLE stock AS SELECT 7 AS id, 1 AS units`)
	t.Setenv("DATABASE_URL", db.DSN)
	Example()
	if n := db.Int(t, `SELECT COUNT(*) FROM orders, stock WHERE units = 0`); n != 1 {
		t.Errorf("%d orders", n)
	}
}

func TestWrapConnections(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE orders (item BIGINT)`)
		c, err := db.Pool.Pgx.Acquire(t.Context())
		must(t, err)
		defer c.Release()
		for _, q := range []pgxdb.Querier{c, c.Conn()} {
			must(t, insert(t.Context(), pgxdb.Wrap(q)))
			must(t, rowlatch.InTx(t.Context(), pgxdb.Wrap(q), insert))
		}
		tx, err := c.Begin(t.Context())
		must(t, err)
		must(t, insert(t.Context(), pgxdb.Wrap(tx)))
		wantError(t, rowlatch.InTx(t.Context(), pgxdb.Wrap(c), insert), "wrap the pgx.Tx")
		must(t, tx.Rollback(t.Context()))
		if n := db.Int(t, `SELECT COUNT(*) FROM orders`); n != 4 {
			t.Errorf("%d orders", n)
		}
	}, testdb.Only(testdb.AdapterPgx))
}

func TestBadArguments(t *testing.T) {
	for _, q := range []pgxdb.Querier{nil, (*pgxpool.Pool)(nil), struct{ *pgxpool.Pool }{}} {
		wantError(t, insert(t.Context(), pgxdb.Wrap(q)), "pgxdb.Wrap needs")
	}
	if q := pgxdb.Unwrap(testdb.New(t, "sqlite/sql").DB); q != nil {
		t.Errorf("another adapter's handle unwraps to %T", q)
	}
}

func TestLinksNothingHeavy(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "../optimistic", "../sqldb").Output()
	must(t, err)
	for _, heavy := range []string{"go-sql-driver", "goose", "sqlite", "opentelemetry", "testcontainers"} {
		if strings.Contains(string(deps), heavy) {
			t.Errorf("%s is linked", heavy)
		}
	}
}
