package doctest

import (
	"errors"
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// eachDialect runs test on one server of each dialect. The database has rowlatch's
// tables, and account 42 with a balance of 100.
func eachDialect(t *testing.T, test func(t *testing.T, target *testdb.Target), filters ...testdb.Filter) {
	t.Helper()
	testdb.Each(t, func(t *testing.T, target *testdb.Target) {
		must(t, migrations.Up(t.Context(), target.SQL, target.Dialect))
		target.Exec(t, `CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL, last_token BIGINT)`)
		target.Exec(t, `INSERT INTO accounts (id, balance) VALUES (42, 100)`)
		test(t, target)
	}, append(filters, testdb.Only("postgres/pgx", testdb.MySQL, testdb.SQLite))...)
}

func wantBalance(t *testing.T, target *testdb.Target, want int64) {
	t.Helper()
	same(t, target.Int(t, `SELECT balance FROM accounts WHERE id = 42`), want)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func same[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
