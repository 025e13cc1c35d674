package testdb

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // registers "sqlite"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

const (
	defaultPoolSize = 8
	plainPoolSize   = 16
)

// Pool is a connection pool and the handle that wraps it.
type Pool struct {
	DB  *rowlatch.DB
	Pgx *pgxpool.Pool // nil unless the adapter is pgx
	SQL *sql.DB       // nil unless the adapter is sql
}

// Open opens another pool to the target's database, as another instance of a service would.
// It is closed when the test ends.
func (db *Target) Open(t testing.TB, opts ...Option) *Pool {
	t.Helper()
	pool, err := Connect(db.Name, db.DSN, opts...)
	check(t, err)
	pool.closeAfter(t)
	return pool
}

// Connect opens a pool from a target's Name and DSN, outside a test. The caller closes it.
func Connect(name, dsn string, opts ...Option) (*Pool, error) {
	db, err := lookup(name)
	if err != nil {
		return nil, err
	}
	o := gather(opts)
	if dsn, err = db.editDSN(dsn, o); err != nil {
		return nil, err
	}
	if db.Adapter == AdapterSQL {
		return db.connectSQL(dsn, o.size)
	}
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	config.MaxConns = int32(o.size)
	if db.Server == PgBouncer {
		withoutCancels(config.ConnConfig)
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	return &Pool{DB: pgxdb.Wrap(pool), Pgx: pool}, nil
}

func (db *Target) openSQL(dsn string) (*sql.DB, error) {
	if db.Server != PgBouncer {
		return sql.Open(db.Driver(), dsn)
	}
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	withoutCancels(config)
	return stdlib.OpenDB(*config), nil
}

func (db *Target) connectSQL(dsn string, size int) (*Pool, error) {
	pool, err := db.openSQL(dsn)
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	if db.Server == SQLite {
		// The first connection switches the file to WAL, which fails if two try at once.
		if err := pool.Ping(); err != nil {
			_ = pool.Close()
			return nil, err
		}
	}
	return &Pool{DB: sqldb.Wrap(pool, db.Dialect), SQL: pool}, nil
}

// InUse counts the connections that are checked out.
func (p *Pool) InUse() int {
	if p.Pgx != nil {
		return int(p.Pgx.Stat().AcquiredConns())
	}
	return p.SQL.Stats().InUse
}

// Conns counts the open connections, idle or checked out.
func (p *Pool) Conns() int {
	if p.Pgx != nil {
		return int(p.Pgx.Stat().TotalConns())
	}
	return p.SQL.Stats().OpenConnections
}

// Close closes the pool. It is safe to repeat.
func (p *Pool) Close() {
	if p.Pgx != nil {
		p.Pgx.Close()
		return
	}
	_ = p.SQL.Close() // fails on connections that the test broke
}

func (p *Pool) closeAfter(t testing.TB) {
	t.Cleanup(func() {
		// A test that failed midway is expected to leave connections behind.
		if t.Failed() && p.InUse() > 0 {
			return
		}
		if !poll(func() bool { return p.InUse() == 0 }) {
			t.Errorf("testdb: %d connections are still checked out", p.InUse())
			return // pgxpool's Close would wait for them
		}
		p.Close()
	})
}

// ExampleDB opens a throw-away SQLite database for an Example function, and runs the statements
// in it. It panics on error.
//
//	db, done := testdb.ExampleDB(`CREATE TABLE accounts (id INTEGER PRIMARY KEY)`)
//	defer done()
//	err := accounts.Insert(ctx, db.DB, ...) // db.SQL is the *sql.DB
func ExampleDB(statements ...string) (db *Pool, done func()) {
	dir, err := os.MkdirTemp("", "rowlatch-example-")
	if err != nil {
		panic(err)
	}
	if db, err = Connect("sqlite/sql", sqliteDSN(filepath.Join(dir, "example.db"))); err != nil {
		panic(err)
	}
	for _, statement := range statements {
		if _, err := db.SQL.Exec(statement); err != nil {
			panic(err)
		}
	}
	return db, func() {
		db.Close()
		_ = os.RemoveAll(dir)
	}
}
