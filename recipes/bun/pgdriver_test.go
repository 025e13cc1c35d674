package bun_test

import (
	"database/sql"
	"testing"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/driver/pgdriver"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/sqldb"
)

// bun has a PostgreSQL driver of its own, with its own errors and encodings.
func TestPgdriver(t *testing.T) {
	for name, test := range map[string]func(*testing.T, *testdb.Target, *bun.DB){
		"model": checkModel,
		"transaction": func(t *testing.T, db *testdb.Target, orm *bun.DB) {
			recipe.Joins(t, db, transact(orm, db.Dialect))
		},
		"inside": func(t *testing.T, db *testdb.Target, orm *bun.DB) {
			db.DB = sqldb.Wrap(orm.DB, db.Dialect)
			recipe.RunsInside(t, db, repository{bun.NewDB(recipe.Following(t, db), pgdialect.New())})
		},
		"pruning": func(t *testing.T, db *testdb.Target, orm *bun.DB) {
			recipe.Is(t, migrations.Up(t.Context(), db.SQL, db.Dialect), nil)
			db.Exec(t, `INSERT INTO rowlatch_idempotency (scope, request_key, fingerprint, claim, claimed_until, expires_at) VALUES ('', 'old', '', '', 0, 1)`)
			n, err := idempotency.Prune(t.Context(), sqldb.Wrap(orm.DB, db.Dialect))
			recipe.Is(t, err, nil)
			recipe.Same(t, "the keys pruned", n, 1)
		},
		"errors": func(t *testing.T, db *testdb.Target, orm *bun.DB) {
			err := accounts.Insert(t.Context(), sqldb.Wrap(orm.DB, db.Dialect), rowlatch.Set("id", 1), rowlatch.Set("owner", "b"))
			recipe.Is(t, err, rowlatch.ErrExists)
			_, err = orm.Exec(`DO $$ BEGIN RAISE deadlock_detected; END $$`)
			recipe.Same(t, "a deadlock is retryable", rowlatch.IsRetryable(err), true)
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := testdb.New(t, "postgres/sql")
			pool := sql.OpenDB(pgdriver.NewConnector(pgdriver.WithDSN(db.DSN), pgdriver.WithTimeout(testdb.Patience)))
			defer pool.Close()
			test(t, db, setUp(t, bun.NewDB(pool, pgdialect.New())))
		})
	}
}
