package rowlatch_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

var errBoom = errors.New("boom")

func deposit(ctx context.Context, db *rowlatch.DB, id, amount int64) error {
	return accounts.Update(ctx, db, id, rowlatch.Add("balance", amount))
}

func TestInTxRollsBackOnErrorAndPanic(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		var leaked *rowlatch.DB
		write := func(ctx context.Context, tx *rowlatch.DB) {
			leaked = tx
			must(t, deposit(ctx, tx, 1, 1))
			must(t, testdb.OwnSQL(ctx, tx, `UPDATE accounts SET balance = 0 WHERE id = 2`))
			must(t, rowlatch.AfterCommit(tx, func() { t.Error("ran after a rollback") }))
		}
		wantIs(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error { write(ctx, tx); return errBoom }), errBoom)
		func() {
			defer func() {
				if got := recover(); got != "boom" {
					t.Errorf("recovered %v", got)
				}
			}()
			_ = rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error { write(ctx, tx); panic("boom") })
		}()
		wantPlainError(t, deposit(t.Context(), leaked, 1, 1), "has ended")
		wantColumn(t, db, "balance", 1, 100)
		wantColumn(t, db, "balance", 2, 100)
	})
}

func TestSavepoints(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		var ran []int64
		step := func(ctx context.Context, tx *rowlatch.DB, amount int64) {
			must(t, deposit(ctx, tx, 1, amount))
			must(t, rowlatch.AfterCommit(tx, func() {
				ran = append(ran, amount)
				wantColumn(t, db, "balance", 1, 105)
			}))
		}
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			step(ctx, tx, 1)
			wantPlainError(t, rowlatch.InTx(ctx, tx, func(ctx context.Context, tx *rowlatch.DB) error {
				must(t, rowlatch.InTx(ctx, tx, func(ctx context.Context, tx *rowlatch.DB) error { step(ctx, tx, 2); return nil }))
				return testdb.OwnSQL(ctx, tx, `SELECT * FROM nope`)
			}), "nope")
			return rowlatch.InTx(ctx, tx, func(ctx context.Context, tx *rowlatch.DB) error { step(ctx, tx, 4); return nil })
		}))
		if !slices.Equal(ran, []int64{1, 4}) {
			t.Errorf("hooks ran for %v", ran)
		}
	})
}

func TestSavepointCannotRaiseIsolation(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		nested := func(ctx context.Context, tx *rowlatch.DB) error {
			return rowlatch.InTx(ctx, tx, func(context.Context, *rowlatch.DB) error { return nil }, rowlatch.Isolation(sql.LevelSerializable))
		}
		wantPlainError(t, rowlatch.InTx(t.Context(), db.DB, nested), "where the transaction begins")
		must(t, rowlatch.InTx(t.Context(), db.DB, nested, rowlatch.Isolation(sql.LevelSerializable)))
	}, testdb.NotSQLite)
}

func TestWrappedTransaction(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		ran := false
		must(t, rowlatch.AfterCommit(db.DB, func() { ran = true }))
		tx, commit := begin(t, db)
		wantIs(t, rowlatch.AfterCommit(tx, func() { ran = false }), errors.ErrUnsupported)
		must(t, deposit(t.Context(), tx, 1, 1))
		wantIs(t, rowlatch.InTx(t.Context(), tx, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, deposit(ctx, tx, 1, 10))
			return errBoom
		}), errBoom)
		wantColumn(t, db, "balance", 1, 100)
		must(t, commit())
		wantColumn(t, db, "balance", 1, 101)
		if !ran {
			t.Error("outside a transaction the hook did not run at once")
		}
	})
}

// deadlock runs two transactions that each write one account and then, with
// second, the other. It returns their errors and the total number of runs.
func deadlock(t *testing.T, db *testdb.Target, second func(ctx context.Context, tx *rowlatch.DB, id int64) error, opts ...rowlatch.TxOption) (int64, error) {
	var bothLocked, done sync.WaitGroup
	var runs atomic.Int64
	errs := make([]error, 2)
	bothLocked.Add(2)
	for i := range int64(2) {
		meet := sync.OnceFunc(func() { bothLocked.Done(); bothLocked.Wait() })
		done.Go(func() {
			errs[i] = rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				runs.Add(1)
				err := deposit(ctx, tx, 1+i, 1)
				meet()
				if err != nil {
					return err
				}
				return second(ctx, tx, 2-i)
			}, opts...)
		})
	}
	done.Wait()
	return runs.Load(), errors.Join(errs...)
}

func TestDeadlockIsRetried(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		second := func(ctx context.Context, tx *rowlatch.DB, id int64) error { return deposit(ctx, tx, id, 1) }
		if runs, err := deadlock(t, db, second); err != nil || runs < 3 {
			t.Fatalf("%d runs, %v", runs, err)
		}
		wantColumn(t, db, "balance", 1, 102)
		if runs, err := deadlock(t, db, second, rowlatch.Attempts(1)); !rowlatch.IsRetryable(err) || runs != 2 {
			t.Fatalf("without retries: %d runs, %v", runs, err)
		}
		wantColumn(t, db, "balance", 2, 103)
	}, testdb.NotSQLite)
}

// After a deadlock MySQL would commit the victim's later statements one by one.
func TestSwallowedDeadlockCommitsNothing(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		_, err := deadlock(t, db, func(ctx context.Context, tx *rowlatch.DB, id int64) error {
			_ = testdb.OwnSQL(ctx, tx, []string{`UPDATE accounts SET balance = balance + 1 WHERE id = 1`, `UPDATE accounts SET balance = balance + 1 WHERE id = 2`}[id-1])
			_ = testdb.OwnSQL(ctx, tx, `INSERT INTO accounts (balance) VALUES (7)`)
			_ = accounts.Insert(ctx, tx, rowlatch.Set("balance", 7))
			return nil
		}, rowlatch.Attempts(1))
		if err == nil || errors.Is(err, rowlatch.ErrUnknownOutcome) {
			t.Errorf("got %v", err)
		}
		if n := db.Int(t, `SELECT COUNT(*) FROM accounts WHERE balance = 7`); n != 2 {
			t.Errorf("%d rows, want only the winner's 2", n)
		}
	}, testdb.NotSQLite)
}

func TestMariaDBSnapshotConflictIsRetried(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		runs := 0
		must(t, rowlatch.InTx(t.Context(), db.Open(t, testdb.Param("innodb_snapshot_isolation", "ON")).DB, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, testdb.OwnSQL(ctx, tx, `SELECT * FROM accounts`))
			if runs++; runs == 1 {
				db.Exec(t, `UPDATE accounts SET balance = 5 WHERE id = 1`)
			}
			_ = deposit(ctx, tx, 1, 1)
			_ = deposit(ctx, tx, 2, 1)
			return nil
		}))
		wantColumn(t, db, "balance", 1, 6)
		wantColumn(t, db, "balance", 2, 101)
	}, testdb.Only(testdb.MariaDB))
}

func TestLockTimeoutSparesAMySQLTransaction(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		holder, _ := begin(t, db)
		must(t, deposit(t.Context(), holder, 1, 1))
		must(t, rowlatch.InTx(t.Context(), db.Open(t, testdb.Param("innodb_lock_wait_timeout", "1")).DB, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, deposit(ctx, tx, 2, 1))
			wantPlainError(t, deposit(ctx, tx, 1, 1), "1205")
			return nil
		}))
		wantColumn(t, db, "balance", 2, 101)
	}, testdb.Dialects(rowlatch.MySQL))
}

func TestSQLiteTakesTheWriteLockAtOnce(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		other, err := sql.Open(db.Driver(), db.Database)
		must(t, err)
		defer func() { must(t, other.Close()) }()
		must(t, rowlatch.InTx(t.Context(), db.Open(t, testdb.Param("_txlock", "deferred")).DB, func(ctx context.Context, _ *rowlatch.DB) error {
			if _, err := other.ExecContext(ctx, `UPDATE accounts SET balance = 0`); !rowlatch.IsRetryable(err) {
				t.Errorf("another writer got %v", err)
			}
			return nil
		}))
	}, testdb.Only(testdb.SQLite))
}

func TestNilArgumentsDoNotPanic(t *testing.T) {
	var none *rowlatch.DB
	if d := none.Dialect(); d != 0 {
		t.Errorf("got %v", d)
	}
}
