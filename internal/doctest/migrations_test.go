package doctest

import (
	"context"
	"database/sql"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

func migrate(ctx context.Context, pool *sql.DB, dialect rowlatch.Dialect) error {
	if err := migrations.Up(ctx, pool, dialect); err != nil { // This creates rowlatch's own tables.
		return err
	}
	accounts := rowlatch.Table{Name: "accounts", Version: "version", Token: "last_token"}
	if err := migrations.AddColumns(ctx, pool, dialect, accounts); err != nil { // This adds those two columns.
		return err
	}
	return migrations.Verify(ctx, pool, dialect, accounts) // This checks the table, and changes nothing.
}

func TestMigrations(t *testing.T) {
	testdb.Each(t, func(t *testing.T, target *testdb.Target) {
		target.Exec(t, `CREATE TABLE accounts (id BIGINT PRIMARY KEY)`)
		target.Exec(t, `INSERT INTO accounts VALUES (42)`)
		must(t, migrate(t.Context(), target.SQL, target.Dialect))
		same(t, target.Int(t, `SELECT COUNT(*) FROM accounts WHERE version = 1 AND last_token = 0`), 1)
		same(t, target.Int(t, `SELECT COUNT(*) FROM rowlatch_leases`), 0)
	}, testdb.Only("postgres/sql", testdb.MySQL, testdb.SQLite))
}
