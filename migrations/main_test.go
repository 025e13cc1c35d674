package migrations_test

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var accounts = rowlatch.Table{Name: "accounts", Version: "version", Token: "last_token"}

func createAccounts(t *testing.T, db *testdb.Target, moreColumns ...string) {
	t.Helper()
	db.Exec(t, `CREATE TABLE accounts (`+strings.Join(append([]string{"id BIGINT PRIMARY KEY", "balance BIGINT"}, moreColumns...), ", ")+`)`)
	db.Exec(t, `INSERT INTO accounts (id, balance) VALUES (1, 100), (2, 200)`)
}

// pool opens a database/sql pool, as another instance of a service would.
func pool(t *testing.T, db *testdb.Target, size int, opts ...testdb.Option) *sql.DB {
	t.Helper()
	p, err := sql.Open(db.Driver(), db.DSNWith(t, opts...))
	must(t, err)
	p.SetMaxOpenConns(size)
	t.Cleanup(func() {
		if n := p.Stats().InUse; n > 0 {
			t.Errorf("%d connections are still checked out", n)
		}
		must(t, p.Close())
	})
	return p
}

// tenInstances runs fn at the same moment on ten pools of one connection.
func tenInstances(t *testing.T, db *testdb.Target, fn func(*sql.DB) error, opts ...testdb.Option) {
	t.Helper()
	start, errs := make(chan struct{}), make([]error, 10)
	var wg sync.WaitGroup
	for i := range errs {
		p := pool(t, db, 1, opts...)
		must(t, p.PingContext(t.Context()))
		wg.Go(func() {
			<-start
			errs[i] = fn(p)
		})
	}
	close(start)
	wg.Wait()
	must(t, errors.Join(errs...))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func wantInt(t *testing.T, db *testdb.Target, want int64, query string) {
	t.Helper()
	if got := db.Int(t, query); got != want {
		t.Errorf("%s: got %d, want %d", query, got, want)
	}
}

func second[T any](_ T, err error) error { return err }

// provider returns a goose provider as a user would have it.
func provider(t *testing.T, db *testdb.Target, p *sql.DB, files fs.FS, opts ...goose.ProviderOption) *goose.Provider {
	t.Helper()
	dialect := map[rowlatch.Dialect]goose.Dialect{
		rowlatch.Postgres: goose.DialectPostgres, rowlatch.MySQL: goose.DialectMySQL, rowlatch.SQLite: goose.DialectSQLite3,
	}[db.Dialect]
	provider, err := goose.NewProvider(dialect, p, files, append(opts, goose.WithDisableGlobalRegistry(true))...)
	must(t, err)
	return provider
}

func handle(p *sql.DB, db *testdb.Target) *conn.Handle {
	return (*conn.Handle)(sqldb.Wrap(p, db.Dialect, sqldb.NoStatementCache()))
}

// wantFindings checks what is wrong with rowlatch's own tables, as p's account sees them.
func wantFindings(t *testing.T, p *sql.DB, db *testdb.Target, in, want string) {
	t.Helper()
	findings, err := checkTables(t.Context(), handle(p, db), in)
	if got := fmt.Sprint(findings); got != want || err != nil {
		t.Errorf("found %s, %v; want %s", got, err, want)
	}
}

// wantShape checks the columns of accounts, and how many triggers it has.
func wantShape(t *testing.T, db *testdb.Target, columns string, triggers int) {
	t.Helper()
	shape, err := catalog.Read(t.Context(), handle(db.SQL, db), "", "accounts")
	must(t, err)
	var names []string
	for _, c := range shape.Columns {
		names = append(names, c.Name)
	}
	slices.Sort(names)
	if got := strings.Join(names, " "); got != columns || len(shape.Triggers) != triggers {
		t.Errorf("accounts has %q and %d triggers, want %q and %d", got, len(shape.Triggers), columns, triggers)
	}
}
