package pessimistic_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pessimistic"
)

func TestGivingUpSparesTheTransactionAndTheSession(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, 3)
		holdRows(t, db, accounts, []int{2})
		one, setting := db.Open(t, testdb.Size(1)).DB, "SELECT current_setting('lock_timeout')"
		if db.Dialect == rowlatch.MySQL {
			setting = "SELECT CONCAT(@@innodb_lock_wait_timeout, ' ', @@lock_wait_timeout)"
		}
		session := scalar(t, one, setting)
		want(t, rowlatch.InTx(t.Context(), one, func(ctx context.Context, tx *rowlatch.DB) error {
			want(t, accounts.Update(ctx, tx, 1, rowlatch.Add("balance", 1)), nil)
			if db.Dialect == rowlatch.Postgres {
				scalar(t, tx, "SELECT set_config('lock_timeout', '17s', true)")
			}
			before := scalar(t, tx, setting)
			for _, option := range []rowlatch.Clause{pessimistic.NoWait(), pessimistic.Timeout(time.Microsecond)} {
				for _, keys := range [][]int{{2}, {1, 2, 3}} {
					ctx, cancel := context.WithTimeout(ctx, testdb.Patience/2)
					err := pessimistic.Lock(ctx, tx, accounts, keys, option)
					cancel()
					want(t, err, rowlatch.ErrLocked)
					wantText(t, err, "rowlatch: accounts: locked by another transaction")
				}
				want(t, pessimistic.Lock(ctx, tx, accounts, []int{1, 3}, option), nil)
				if after := scalar(t, tx, setting); after != before {
					t.Errorf("the transaction's timeout went from %s to %s", before, after)
				}
			}
			want(t, lock(t, db.DB, accounts, []int{3}, pessimistic.NoWait()), rowlatch.ErrLocked)
			return accounts.Update(ctx, tx, 3, rowlatch.Add("balance", 1))
		}, rowlatch.Attempts(1)), nil)
		if after := scalar(t, one, setting); after != session {
			t.Errorf("the session's timeout went from %s to %s", session, after)
		}
		if sum := db.Int(t, `SELECT SUM(balance) FROM accounts`); sum != 302 {
			t.Errorf("the balances add up to %d", sum)
		}
	}, testdb.NotSQLite)
}

func TestTimeoutWaits(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, 3)
		wantOrder(t, db, accounts, []int{3, 2, 1}, 1, 2, 3, pessimistic.Timeout(time.Minute))
	}, testdb.NotSQLite)
}

func TestShared(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, 3)
		holdRows(t, db, accounts, []int{1, 2}, pessimistic.Shared())
		holdRows(t, db, accounts, []int{3})
		want(t, lock(t, db.DB, accounts, []int{1, 2}, pessimistic.Shared(), pessimistic.NoWait()), nil)
		want(t, lock(t, db.DB, accounts, []int{1, 2}, pessimistic.Shared(), pessimistic.Timeout(time.Minute)), nil)
		want(t, lock(t, db.DB, accounts, []int{2}, pessimistic.NoWait()), rowlatch.ErrLocked)
		want(t, lock(t, db.DB, accounts, []int{1, 3}, pessimistic.Shared(), pessimistic.NoWait()), rowlatch.ErrLocked)
	}, testdb.NotSQLite)
}

func TestLockAdmitsForeignKeyChecks(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, 1)
		db.Exec(t, `CREATE TABLE entries (account BIGINT REFERENCES accounts)`)
		holdRows(t, db, accounts, []int{1})
		ctx, cancel := context.WithTimeout(t.Context(), testdb.Patience)
		defer cancel()
		want(t, rowlatch.Table{Name: "entries"}.Insert(ctx, db.DB, rowlatch.Set("account", 1)), nil)
	}, testdb.Dialects(rowlatch.Postgres))
}

// The statements that Lock sends ahead of the lock must not start the snapshot.
func TestReadsAfterLockSeeTheLastHoldersWrite(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, 2)
		commit := hold(t, db, func(ctx context.Context, tx *rowlatch.DB) error {
			return accounts.Update(ctx, tx, 1, rowlatch.Set("balance", 7))
		})
		h := intercept(db.DB, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if strings.Contains(call.SQL, "FOR UPDATE") {
				commit()
			}
			return run()
		})
		want(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, tx *rowlatch.DB) error {
			want(t, pessimistic.Lock(ctx, tx, accounts, []string{"02", "01"}), nil)
			if got := scalar(t, tx, "SELECT balance FROM accounts WHERE id = 1"); got != "7" {
				t.Errorf("the balance reads %s", got)
			}
			return nil
		}, rowlatch.Isolation(sql.LevelRepeatableRead), rowlatch.Attempts(1)), nil)
	}, testdb.Dialects(rowlatch.MySQL))
}

// InnoDB takes a shared lock on the index entry alone if that answers the query.
func TestSharedByAUniqueKeyHoldsTheRowItself(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(9) NOT NULL UNIQUE, age INT)`)
		db.Exec(t, `INSERT INTO users VALUES (1, 'ann', 30), (2, 'bob', 40), (3, 'cy', 50)`)
		byID, byName := rowlatch.Table{Name: "users"}, rowlatch.Table{Name: "users", Key: []string{"name"}}
		holdRows(t, db, byName, []string{"ann", "bob"}, pessimistic.Shared())
		want(t, lock(t, db.DB, byID, []int{2}, pessimistic.NoWait()), rowlatch.ErrLocked)
		holdRows(t, db, byName, []string{"cy"})
		want(t, lock(t, db.DB, byID, []int{3}, pessimistic.Shared(), pessimistic.NoWait()), rowlatch.ErrLocked)
		want(t, lock(t, db.DB, byName, []string{"cy"}, pessimistic.Shared(), pessimistic.Timeout(time.Millisecond)), rowlatch.ErrLocked)
		want(t, lock(t, db.DB, byName, []string{"ann", "bob"}, pessimistic.Shared(), rowlatch.AtLeast("age", 35)), rowlatch.ErrCondition)
	}, testdb.NotSQLite)
}
