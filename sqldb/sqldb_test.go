package sqldb_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var counters = rowlatch.Table{Name: "counters"}

func withCounter(t *testing.T, test func(t *testing.T, db *testdb.Target), filter testdb.Filter) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE counters (id BIGINT PRIMARY KEY, n BIGINT)`)
		db.Exec(t, `INSERT INTO counters VALUES (1, 0)`)
		test(t, db)
	}, filter)
}

func increment(ctx context.Context, db *rowlatch.DB) error {
	return counters.Update(ctx, db, 1, rowlatch.Add("n", 1))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// hidden keeps its transaction out of reach, as ent does.
type hidden struct {
	sqldb.Tx
	rollback func() error
}

func (h hidden) Rollback() error { return h.rollback() }

// rewriting embeds its transaction and would spoil the statement, as bun does.
type rewriting struct{ *sql.Tx }

func (r rewriting) ExecContext(ctx context.Context, _ string, _ ...any) (sql.Result, error) {
	return r.Tx.ExecContext(ctx, "spoilt")
}

func TestWrapTxJoinsTheTransaction(t *testing.T) {
	withCounter(t, func(t *testing.T, db *testdb.Target) {
		tx, err := db.Pool.SQL.BeginTx(t.Context(), nil)
		must(t, err)
		for _, orm := range []sqldb.Tx{tx, hidden{tx, tx.Rollback}, rewriting{tx}, &rewriting{tx}} {
			must(t, increment(t.Context(), sqldb.WrapTx(orm, db.Dialect)))
		}
		var n int64
		must(t, sqldb.Unwrap(sqldb.Wrap(tx, db.Dialect)).QueryRowContext(t.Context(), `SELECT n FROM counters`).Scan(&n))
		must(t, tx.Rollback())
		if after := db.Int(t, `SELECT n FROM counters`); n != 4 || after != 0 {
			t.Errorf("%d in the transaction and %d after its rollback", n, after)
		}
	}, testdb.Only(testdb.AdapterSQL))
}

func TestWrapConn(t *testing.T) {
	withCounter(t, func(t *testing.T, db *testdb.Target) {
		c, err := db.Pool.SQL.Conn(t.Context())
		must(t, err)
		defer func() { must(t, c.Close()) }()
		h := sqldb.Wrap(c, db.Dialect)
		must(t, increment(t.Context(), h))
		must(t, rowlatch.InTx(t.Context(), h, increment))
		if n := db.Int(t, `SELECT n FROM counters`); n != 2 || sqldb.Unwrap(h) != sqldb.Querier(c) {
			t.Errorf("n is %d, and Unwrap gives %T", n, sqldb.Unwrap(h))
		}
	}, testdb.Only(testdb.AdapterSQL))
}

func TestBadArguments(t *testing.T) {
	pool := testdb.New(t, "sqlite/sql").SQL
	for want, db := range map[string]*rowlatch.DB{
		"nil *sql.DB":        sqldb.Wrap((*sql.DB)(nil), rowlatch.SQLite),
		"unknown Dialect(0)": sqldb.Wrap(pool, 0),
		"not a transaction":  sqldb.WrapTx(pool, rowlatch.SQLite),
		"given nil":          sqldb.WrapTx(nil, rowlatch.SQLite),
	} {
		if err := increment(t.Context(), db); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
