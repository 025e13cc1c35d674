package rowlatch_test

import (
	"context"
	"errors"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestInsertReturnsGeneratedColumns(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		var id, version, frozen int64
		must(t, accounts.Insert(t.Context(), db.DB, rowlatch.Set("owner", "third"), rowlatch.Set("seen", rowlatch.Now()),
			rowlatch.Returning("id", &id), rowlatch.Returning("version", &version), rowlatch.Returning("frozen", &frozen)))
		if id != 3 || version != 1 || frozen != 0 {
			t.Errorf("got id %d, version %d, frozen %d", id, version, frozen)
		}
		must(t, accounts.Insert(t.Context(), db.DB, rowlatch.Set("id", 70), rowlatch.Returning("id", &id)))
		if id != 70 {
			t.Errorf("got id %d", id)
		}
	})
}

func TestDuplicateLeavesTheTransactionUsable(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, accounts.Update(ctx, tx, 1, rowlatch.Add("balance", 1)))
			err := accounts.Insert(ctx, tx, rowlatch.Set("id", 2))
			if detail, ok := errors.AsType[*rowlatch.ExistsError](err); !ok || detail.Row.String() != "accounts id=2" {
				t.Errorf("got %v", err)
			}
			wantIs(t, accounts.Insert(ctx, tx, rowlatch.Set("owner", "first"), rowlatch.Returning("id", new(int64))), rowlatch.ErrExists)
			return accounts.Update(ctx, tx, 1, rowlatch.Add("balance", 1))
		}))
		wantColumn(t, db, "balance", 1, 102)
	})
}

func TestOtherViolationsAreNotDuplicates(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE accounts (id {autokey}, balance BIGINT NOT NULL, version BIGINT)`)
		wantPlainError(t, accounts.Insert(t.Context(), db.DB, rowlatch.Set("balance", nil)), "balance")
	})
}

func TestMySQLReturningNeedsAKey(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE accounts (id VARCHAR(9) PRIMARY KEY DEFAULT 'made', version BIGINT, balance BIGINT)`)
		wantIs(t, accounts.Insert(t.Context(), db.DB, rowlatch.Set("balance", 1), rowlatch.Returning("id", new(string))), errors.ErrUnsupported)
		if n := db.Int(t, `SELECT COUNT(*) FROM accounts`); n != 0 {
			t.Errorf("the failed insert left %d rows", n)
		}
	}, testdb.Dialects(rowlatch.MySQL))
}
