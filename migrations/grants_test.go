package migrations_test

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

// limitedAccount creates an account that may only read accounts, and returns its name and pool.
func limitedAccount(t *testing.T, db *testdb.Target) (string, *sql.DB) {
	t.Helper()
	name, login := db.Account(t)
	db.Exec(t, "GRANT SELECT ON accounts TO "+name)
	return name, pool(t, db, 1, login)
}

func TestAccountWithoutDDLRights(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		ctx := t.Context()
		createAccounts(t, db)
		name, limited := limitedAccount(t, db)
		wantError(t, migrations.Up(ctx, limited, db.Dialect), "denied")
		if migrations.AddColumns(ctx, limited, db.Dialect, accounts) == nil {
			t.Error("the account could add columns")
		}

		up, _, err := migrations.SchemaSQL(db.Dialect)
		must(t, err)
		must(t, runScript(t, db, up))
		must(t, migrations.AddColumns(ctx, db.SQL, db.Dialect, accounts))
		for _, table := range schema.Tables(dialect.Of(db.Dialect), "") {
			db.Exec(t, "GRANT "+strings.Join(schema.Privileges(table.Name), ", ")+" ON "+table.Name+" TO "+name)
		}
		must(t, migrations.Up(ctx, limited, db.Dialect))
		must(t, migrations.AddColumns(ctx, limited, db.Dialect, accounts))
		must(t, migrations.Verify(ctx, limited, db.Dialect, accounts))
		wantFindings(t, limited, db, "", "[]")

		db.Exec(t, "REVOKE INSERT, DELETE ON rowlatch_idempotency FROM "+name)
		db.Exec(t, "REVOKE SELECT, INSERT ON rowlatch_transitions FROM "+name)
		wantFindings(t, limited, db, "", "[{rowlatch_transitions false [] [SELECT INSERT]} {rowlatch_idempotency false [] [INSERT DELETE]}]")
	}, testdb.NotSQLite)
}

func TestCheckFindsMissingTablesAndColumns(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
		db.Exec(t, `DROP TABLE rowlatch_transitions`)
		db.Exec(t, `ALTER TABLE rowlatch_idempotency DROP COLUMN result`)
		wantFindings(t, db.SQL, db, "", "[{rowlatch_transitions true [] []} {rowlatch_idempotency false [result] []}]")
	})
}
