package rowlatch_test

import (
	"context"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestSQLiteRollbackByAConstraintCommitsNothing(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TRIGGER floor BEFORE UPDATE ON accounts WHEN NEW.balance < 0 BEGIN SELECT RAISE(ROLLBACK, 'overdrawn'); END`)
		err := rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			wantPlainError(t, deposit(ctx, tx, 1, -500), "overdrawn")
			return deposit(ctx, tx, 2, 1)
		})
		wantColumn(t, db, "balance", 2, 100)
		wantPlainError(t, err, "overdrawn")

		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			wantIs(t, accounts.Update(ctx, tx, 2, rowlatch.Set("owner", "first")), rowlatch.ErrExists)
			return deposit(ctx, tx, 2, 1)
		}))
		wantColumn(t, db, "balance", 2, 101)
	}, testdb.Only(testdb.SQLite))
}

// A second transaction on the connection would commit the first.
func TestConnectionInATransactionIsRefused(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		c, err := db.Pool.SQL.Conn(t.Context())
		must(t, err)
		defer func() { must(t, c.Close()) }()
		h := sqldb.Wrap(c, db.Dialect)
		wantIs(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, deposit(ctx, tx, 1, 1))
			wantRefused(t, "a write", deposit(ctx, h, 2, 1))
			wantRefused(t, "InTx", rowlatch.InTx(ctx, h, func(context.Context, *rowlatch.DB) error { return nil }))
			return errBoom
		}), errBoom)
		wantColumn(t, db, "balance", 1, 100)
		must(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, tx *rowlatch.DB) error {
			return rowlatch.AfterCommit(tx, func() { must(t, deposit(ctx, h, 2, 1)) })
		}))
		wantColumn(t, db, "balance", 2, 101)
	}, testdb.Only(testdb.AdapterSQL))
}
