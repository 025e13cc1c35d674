package pessimistic_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pessimistic"
)

func TestOppositeTransfersNeverDeadlock(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, 3)
		var wg sync.WaitGroup
		var mu sync.Mutex
		balances := []int64{100, 100, 100}
		for worker := range uint64(8) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(worker, 1))
				for range 20 {
					order := random.Perm(3)
					from, to := order[0]+1, order[1]+1
					err := rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
						if err := pessimistic.Lock(ctx, tx, accounts, []int{from, to}); err != nil {
							return err
						}
						return errors.Join(
							accounts.Update(ctx, tx, from, rowlatch.Add("balance", -1)),
							accounts.Update(ctx, tx, to, rowlatch.Add("balance", 1)))
					}, rowlatch.Attempts(1))
					if err != nil {
						t.Error(err)
						return
					}
					mu.Lock()
					balances[from-1]--
					balances[to-1]++
					mu.Unlock()
				}
			})
		}
		wg.Wait()
		for i, balance := range balances {
			if got := db.Int(t, `SELECT balance FROM accounts WHERE id = ?`, i+1); got != balance {
				t.Errorf("account %d has %d, want %d", i+1, got, balance)
			}
		}
	})
}

func TestOppositeTransfersDeadlockWithoutLock(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, 2)
		var debited sync.WaitGroup
		debited.Add(2)
		errs := make(chan error)
		for from := 1; from <= 2; from++ {
			go func() {
				errs <- rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
					err := accounts.Update(ctx, tx, from, rowlatch.Add("balance", -1))
					debited.Done()
					debited.Wait()
					return errors.Join(err, accounts.Update(ctx, tx, 3-from, rowlatch.Add("balance", 1)))
				}, rowlatch.Attempts(1))
			}()
		}
		if err := errors.Join(<-errs, <-errs); !rowlatch.IsRetryable(err) {
			t.Errorf("got %v, want a deadlock", err)
		}
	}, testdb.NotSQLite)
}

// wantOrder stops a Lock of keys at the row blocked. By then it must hold the
// row before, and not the row after.
func wantOrder[K any](t *testing.T, db *testdb.Target, table rowlatch.Table, keys []K, before, blocked, after K, clauses ...rowlatch.Clause) {
	t.Helper()
	release := holdRows(t, db, table, []K{blocked})
	done := make(chan error, 1)
	go func() { done <- lock(t, db.DB, table, keys, clauses...) }()
	testdb.Eventually(t, "the first row to be locked", func() bool {
		return errors.Is(lock(t, db.DB, table, []K{before}, pessimistic.NoWait()), rowlatch.ErrLocked)
	})
	want(t, lock(t, db.DB, table, []K{after}, pessimistic.NoWait()), nil)
	release()
	want(t, <-done, nil)
}

func TestKeyOrderWhateverTheIndexesAndSpelling(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, 250)
		var all []int
		for id := 250; id > 0; id-- {
			all = append(all, id)
		}
		byPlace := rowlatch.Scope(rowlatch.Equal("tenant", 1), rowlatch.AtLeast("place", 0))
		wantOrder(t, db, accounts, all, 149, 150, 151, byPlace)
		wantOrder(t, db, accounts, all, 149, 150, 151, byPlace, pessimistic.Shared())
		wantOrder(t, db, accounts, []string{"100", "9", "10"}, "9", "10", "100")

		users := rowlatch.Table{Name: "users", Key: []string{"name"}}
		db.Exec(t, `CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(9) NOT NULL UNIQUE)`)
		db.Exec(t, `INSERT INTO users VALUES (1, 'cy'), (2, 'bob'), (3, 'ann')`)
		names := []string{"cy", "bob", "ann"}
		if db.Dialect == rowlatch.MySQL {
			names = []string{"CY", "Bob", "ann", "bob"}
		}
		wantOrder(t, db, users, names, "ann", "bob", "cy")
		wantOrder(t, db, users, names, "ann", "bob", "cy", pessimistic.Shared())
	}, testdb.NotSQLite)
}
