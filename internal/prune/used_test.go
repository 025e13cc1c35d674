package prune_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

func use(ctx context.Context, db *rowlatch.DB) { limits.Used(ctx, handle(db))() }

func TestOneUseClearsABacklogOnAPoolOfOne(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		insert(t, db, limits.Name, "old", 1300, 1, 1)
		insert(t, db, limits.Name, "live", 2, never, 0)
		seen := make(reports, 1)
		hooked := handle(db.Open(t, testdb.Size(1)).DB.Observe(seen)).Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			t.Errorf("a hook saw %s", call.SQL)
			return run()
		})
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		use(ended, (*rowlatch.DB)(hooked))
		must(t, seen.next(t))
		if n := count(t, db); n != 2 {
			t.Errorf("%d rows are left, want 2", n)
		}
	})
}

func TestRowsBehindTheCursorGo(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		for range 2 {
			insert(t, db, limits.Name, "released", 3, 0, 0)
			testdb.Eventually(t, "the rows to go", func() bool { use(t.Context(), db.DB); return count(t, db) == 0 })
		}
	})
}

func TestThePoolIsFoundFromItsConnectionsAndTransactions(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx := t.Context()
		inTx := func(on *rowlatch.DB) {
			must(t, rowlatch.InTx(ctx, on, func(ctx context.Context, tx *rowlatch.DB) error { use(ctx, tx); return nil }))
		}
		onConn := func(p *testdb.Pool, fn func(*rowlatch.DB)) {
			if p.Pgx != nil {
				must(t, p.Pgx.AcquireFunc(ctx, func(c *pgxpool.Conn) error { fn(pgxdb.Wrap(c)); return nil }))
				return
			}
			c, err := p.SQL.Conn(ctx)
			must(t, err)
			defer c.Close()
			fn(sqldb.Wrap(c, db.Dialect))
		}
		for name, call := range map[string]func(*testdb.Pool){
			"InTx":                 func(p *testdb.Pool) { inTx(p.DB) },
			"a connection":         func(p *testdb.Pool) { onConn(p, func(c *rowlatch.DB) { use(ctx, c) }) },
			"InTx on a connection": func(p *testdb.Pool) { onConn(p, inTx) },
			"a transaction that rolls back": func(p *testdb.Pool) {
				if p.Pgx != nil {
					tx, err := p.Pgx.Begin(ctx)
					must(t, err)
					use(ctx, pgxdb.Wrap(tx))
					must(t, tx.Rollback(ctx))
					return
				}
				tx, err := p.SQL.BeginTx(ctx, nil)
				must(t, err)
				use(ctx, sqldb.Wrap(tx, db.Dialect))
				must(t, tx.Rollback())
			},
		} {
			insert(t, db, limits.Name, "old", 3, 1, 1)
			pool := db.Open(t, testdb.Size(1))
			call(pool)
			testdb.Eventually(t, name+" to start a sweep", func() bool { return count(t, db) == 0 && pool.InUse() == 0 })
		}
	})
}

type tenantKey struct{}

func TestEachTenantIsPruned(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		schemas := []string{db.Schema(t), db.Schema(t)}
		for _, name := range schemas {
			must(t, migrations.Up(t.Context(), db.SQL, db.Dialect, migrations.Schema(name)))
			insert(t, db, db.Quote(name)+"."+limits.Name, "old", 3, 1, 1)
		}
		config := db.Pool.Pgx.Config()
		config.PrepareConn = func(ctx context.Context, c *pgx.Conn) (bool, error) {
			_, err := c.Exec(ctx, "SELECT set_config('search_path', quote_ident($1), false)", ctx.Value(tenantKey{}))
			return true, err
		}
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		must(t, err)
		defer pool.Close()
		testdb.Eventually(t, "both tenants to be pruned", func() bool {
			var left int64
			for _, name := range schemas { // the second always comes just after the first
				use(context.WithValue(t.Context(), tenantKey{}, name), pgxdb.Wrap(pool))
			}
			for _, name := range schemas {
				left += db.Int(t, "SELECT count(*) FROM "+db.Quote(name)+"."+limits.Name)
			}
			return left == 0
		})
	}, testdb.Only("postgres/pgx"))
}

func TestFailureIsReportedAndTriedAgain(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		insert(t, db, limits.Name, "old", 3, 1, 1)
		db.Exec(t, "ALTER TABLE rowlatch_limits RENAME TO away")
		seen := make(reports, 1)
		observed := db.DB.Observe(seen)
		use(t.Context(), observed)
		if err := seen.next(t); err == nil || !strings.Contains(err.Error(), "migrations.Up") {
			t.Errorf("the observer was told of %v", err)
		}
		db.Exec(t, "ALTER TABLE away RENAME TO rowlatch_limits")
		testdb.Eventually(t, "a later sweep", func() bool { use(t.Context(), observed); return count(t, db) == 0 })
	}, testdb.Only("postgres/pgx", testdb.MySQL, testdb.SQLite))
}

// closing closes a pool as a sweep finds work.
type closing struct {
	reports
	pool *testdb.Pool
}

func (c closing) Start(ctx context.Context, _ rowlatch.Operation) context.Context {
	c.pool.Close()
	return ctx
}

func TestClosingThePoolEndsASweepQuietly(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		insert(t, db, limits.Name, "old", 3, 1, 1)
		observer := closing{make(reports, 1), db.Open(t)}
		use(t.Context(), observer.pool.DB.Observe(observer))
		if err := observer.next(t); err != nil || count(t, db) != 3 {
			t.Errorf("%d rows are left: %v", count(t, db), err)
		}
	})
}

// A second connection would fail the caller's writes, or be another database.
func TestFragileSQLiteIsPrunedBetweenCalls(t *testing.T) {
	for _, dsn := range []string{":memory:", filepath.Join(t.TempDir(), "a.db"), filepath.Join(t.TempDir(), "b.db?_pragma=busy_timeout(10000)")} {
		ctx := t.Context()
		pool, err := sql.Open("sqlite", dsn)
		must(t, err)
		must(t, migrations.Up(ctx, pool, rowlatch.SQLite))
		db := &testdb.Target{SQL: pool, Dialect: rowlatch.SQLite}
		insert(t, db, limits.Name, "old", 1300, 1, 1)
		pool.SetMaxIdleConns(1)
		h := sqldb.Wrap(pool, rowlatch.SQLite)
		testdb.Eventually(t, "the rows to go", func() bool {
			must(t, rowlatch.InTx(ctx, h, func(ctx context.Context, tx *rowlatch.DB) error { use(ctx, tx); return nil }))
			use(ctx, h)
			if stats := pool.Stats(); stats.InUse > 0 {
				t.Fatalf("%s: a sweep runs beside the caller", dsn)
			}
			return count(t, db) == 0
		})
		must(t, pool.Close())
	}
}

func BenchmarkUsed(b *testing.B) {
	db := testdb.New(b, "sqlite/sql")
	for b.Loop() {
		use(b.Context(), db.DB)
	}
}
