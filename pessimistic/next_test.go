package pessimistic_test

import (
	"context"
	"database/sql"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pessimistic"
)

func TestNextSkipsBusyRows(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, 6)
		db.Exec(t, `UPDATE accounts SET balance = 0 WHERE id = 4`)
		expected := []int64{6, 5, 3}
		if db.Dialect != rowlatch.SQLite {
			holdRows(t, db, accounts, []int{5})
			expected = []int64{6, 3, 2}
		}
		want(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			ids, err := pessimistic.Next[int64](ctx, tx, accounts, 3, rowlatch.Greater("balance", 0), rowlatch.OrderByDesc("id"))
			if err != nil || !slices.Equal(ids, expected) {
				t.Errorf("got %v, %v, want %v", ids, err, expected)
			}
			if ids, err := pessimistic.Next[int64](ctx, tx, accounts, 3, rowlatch.Scope(rowlatch.Equal("tenant", 2))); err != nil || len(ids) > 0 {
				t.Errorf("another tenant got %v, %v", ids, err)
			}
			_, err = pessimistic.Next[int64](ctx, tx, accounts, 1, lost)
			return err
		}), rowlatch.ErrLockLost)
	})
}

func TestSixteenWorkersTakeEachRowOnce(t *testing.T) {
	const rows = 10_000
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, rows)
		pool := db.Open(t, testdb.Size(16)).DB
		var taken [rows + 1]atomic.Int32
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() {
				for more := true; more; {
					var ids []int
					err := rowlatch.InTx(t.Context(), pool, func(ctx context.Context, tx *rowlatch.DB) (err error) {
						if ids, err = pessimistic.Next[int](ctx, tx, accounts, 100, rowlatch.Equal("tenant", 1), rowlatch.OrderBy("place")); err != nil {
							return err
						}
						// No guard: only the lock keeps a row from being done twice.
						_, err = accounts.UpdateAll(ctx, tx, rowlatch.In("id", ids...), rowlatch.Set("tenant", 0))
						return err
					}, rowlatch.Isolation(sql.LevelReadCommitted))
					if err != nil {
						t.Error(err)
						return
					}
					for _, id := range ids {
						taken[id].Add(1)
					}
					more = len(ids) > 0
				}
			})
		}
		wg.Wait()
		for id := 1; id <= rows; id++ {
			if n := taken[id].Load(); n != 1 {
				t.Fatalf("row %d was taken %d times", id, n)
			}
		}
		if n := db.Int(t, `SELECT COUNT(*) FROM accounts WHERE version = 2`); n != rows {
			t.Errorf("%d rows were written once", n)
		}
	})
}
