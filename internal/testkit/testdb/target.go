package testdb

import (
	"database/sql"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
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

	Database string // the database's name; on SQLite, its file
	DSN      string // connects to it; see [Connect]

	DB   *rowlatch.DB // the handle to test with: Pool.DB
	Pool *Pool        // the default pool, of 8 connections
	SQL  *sql.DB      // a separate, plain pool on every target, for set-up, checks and migrations

	admin   *sql.DB  // connected to the server, but not to this database
	schemas []string // MySQL databases to drop along with this one
}

// targets holds the fields that are known before a database exists.
var targets = []Target{
	{Name: "postgres/pgx", Server: Postgres, Adapter: AdapterPgx, Dialect: rowlatch.Postgres},
	{Name: "postgres/sql", Server: Postgres, Adapter: AdapterSQL, Dialect: rowlatch.Postgres},
	{Name: "pgbouncer/pgx", Server: PgBouncer, Adapter: AdapterPgx, Dialect: rowlatch.Postgres},
	{Name: "pgbouncer/sql", Server: PgBouncer, Adapter: AdapterSQL, Dialect: rowlatch.Postgres},
	{Name: "mysql/sql", Server: MySQL, Adapter: AdapterSQL, Dialect: rowlatch.MySQL},
	{Name: "mariadb/sql", Server: MariaDB, Adapter: AdapterSQL, Dialect: rowlatch.MySQL},
	{Name: "sqlite/sql", Server: SQLite, Adapter: AdapterSQL, Dialect: rowlatch.SQLite},
}

func lookup(name string) (Target, error) {
	for _, db := range targets {
		if db.Name == name {
			return db, nil
		}
	}
	return Target{}, fmt.Errorf("no target is called %q", name)
}

// Each runs test as a parallel subtest on every target that passes all the filters. Being
// parallel, the subtests run after the calling test function returns.
func Each(t *testing.T, test func(t *testing.T, db *Target), filters ...Filter) {
	t.Helper()
	only, err := parseOnly(os.Getenv("ROWLATCH_TEST_ONLY"))
	check(t, err)
	filters = append([]Filter{only}, filters...)
	for _, db := range targets {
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
	db.create(t)
	plain, err := db.connectSQL(db.DSN, plainPoolSize)
	check(t, err)
	plain.closeAfter(t)
	db.SQL = plain.SQL
	db.Pool = db.Open(t)
	db.DB = db.Pool.DB
	return &db
}

// Sibling returns another new, empty database on the same server.
func (db *Target) Sibling(t testing.TB) *Target {
	t.Helper()
	return New(t, db.Name)
}

// A Filter says whether a test runs on a target. It sees only Name, Server, Adapter and Dialect.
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
	return func(db *Target) bool {
		return slices.Contains(names, db.Name) || slices.Contains(names, db.Server) || slices.Contains(names, db.Adapter)
	}
}

// parseOnly refuses unknown names, which would otherwise pass every test by running none.
func parseOnly(list string) (Filter, error) {
	names := strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " ")))
	if len(names) == 0 {
		return func(*Target) bool { return true }, nil
	}
	for _, name := range names {
		if !slices.ContainsFunc(targets, func(db Target) bool { return Only(name)(&db) }) {
			return nil, fmt.Errorf("ROWLATCH_TEST_ONLY: %q is not a target, server or adapter", name)
		}
	}
	return Only(names...), nil
}
