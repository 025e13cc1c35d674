package testdb

import (
	"database/sql"
	"fmt"
	"slices"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/gate"
)

// The values of [Target.Server].
const (
	Postgres  = "postgres"
	PgBouncer = "pgbouncer"
	MySQL     = "mysql"
	MariaDB   = "mariadb"
	SQLite    = "sqlite"
)

// The values of [Target.Adapter].
const (
	AdapterPgx = "pgx" // pgxdb
	AdapterSQL = "sql" // sqldb
)

// Target is one test's own database, on one server, reached through one adapter.
type Target struct {
	Name    string // Server/Adapter, such as "postgres/pgx"
	Server  string
	Adapter string
	Dialect rowlatch.Dialect
	Vitess  bool // the MySQL server is behind vtgate, and Name is [VitessTarget]

	Database string // the database's name; on SQLite, its file
	DSN      string // connects to it; see [Connect]

	DB   *rowlatch.DB // the handle to test with: Pool.DB
	Pool *Pool        // the default pool, of 8 connections
	SQL  *sql.DB      // a separate, plain pool on every target, for set-up, checks and migrations

	admin   *sql.DB  // connected to the server, but not to this database
	schemas []string // MySQL databases to drop along with this one

	keyspace gate.Keyspace
}

var dialects = map[string]rowlatch.Dialect{
	Postgres: rowlatch.Postgres, PgBouncer: rowlatch.Postgres,
	MySQL: rowlatch.MySQL, MariaDB: rowlatch.MySQL,
	SQLite: rowlatch.SQLite,
}

// describe fills in the fields that are known before a database exists.
func describe(t gate.Target) Target {
	if t.Name() == VitessTarget {
		return Target{Name: VitessTarget, Server: MySQL, Adapter: t.Adapter, Dialect: rowlatch.MySQL, Vitess: true}
	}
	return Target{Name: t.Name(), Server: t.Server, Adapter: t.Adapter, Dialect: dialects[t.Server]}
}

func lookup(name string) (Target, error) {
	for _, target := range gate.Targets {
		if target.Name() == name {
			return describe(target), nil
		}
	}
	return Target{}, fmt.Errorf("no target is called %q", name)
}

// Each runs test as a parallel subtest on every target that passes all the filters. Being
// parallel, the subtests run after the calling test function returns.
func Each(t *testing.T, test func(t *testing.T, db *Target), filters ...Filter) {
	t.Helper()
	for _, target := range gate.Chosen(t) {
		db := describe(target)
		if slices.ContainsFunc(filters, func(keep Filter) bool { return !keep(&db) }) {
			continue
		}
		t.Run(db.Name, func(t *testing.T) {
			t.Parallel()
			test(t, New(t, db.Name))
		})
	}
}

// New returns a new, empty database on the named target, for a benchmark or a test that needs
// only one. It skips the test if the server is missing.
func New(t testing.TB, name string) *Target {
	t.Helper()
	db, err := lookup(name)
	check(t, err)
	return db.open(t)
}

func (db *Target) open(t testing.TB) *Target {
	t.Helper()
	db.create(t)
	plain, err := db.connectSQL(db.DSN, plainPoolSize)
	check(t, err)
	plain.closeAfter(t)
	db.SQL = plain.SQL
	db.Pool = db.Open(t)
	db.DB = db.Pool.DB
	return db
}

// Sibling returns another new, empty database on the same server.
func (db *Target) Sibling(t testing.TB) *Target {
	t.Helper()
	return New(t, db.Name)
}

// A Filter says whether a test runs on a target. It sees only Name, Server, Adapter, Dialect and Vitess.
type Filter func(*Target) bool

// NotSQLite keeps the targets that have a server.
func NotSQLite(db *Target) bool { return db.Server != SQLite }

// Direct leaves out PgBouncer. It keeps SQLite.
func Direct(db *Target) bool { return db.Server != PgBouncer }

// Dialects keeps the targets that speak one of the dialects.
func Dialects(dialects ...rowlatch.Dialect) Filter {
	return func(db *Target) bool { return slices.Contains(dialects, db.Dialect) }
}

// Only keeps the given targets, servers or adapters: Only("postgres/pgx", testdb.MySQL).
func Only(names ...string) Filter {
	return func(db *Target) bool { return gate.Target{Server: db.Server, Adapter: db.Adapter}.In(names...) }
}
