package optimistic_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

const writers = 64

// crowd runs write on 64 goroutines over 4 pools.
func crowd(t *testing.T, db *testdb.Target, write func(i int, db *rowlatch.DB) error) []*testdb.Pool {
	var pools []*testdb.Pool
	for range 4 {
		pools = append(pools, db.Open(t, testdb.Size(3)))
	}
	var wg sync.WaitGroup
	for i := range writers {
		wg.Go(func() { wantIs(t, write(i, pools[i%len(pools)].DB), nil) })
	}
	wg.Wait()
	return pools
}

func TestCrowdLosesNothing(t *testing.T) {
	const each = 3
	for name, config := range map[string]optimistic.Config{"queued": {}, "coalesced": {Coalesce: true}} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.Target) {
				store := openAccounts(t, db, config)
				var versions sync.Map
				pools := crowd(t, db, func(i int, db *rowlatch.DB) (err error) {
					for n := 0; n < each && err == nil; n++ {
						var acc Account
						if i%5 == 0 {
							err = accounts.Update(t.Context(), db, 1, rowlatch.Add("balance", 1))
						} else if acc, err = store.Update(t.Context(), db, 1, deposit(1)); err == nil {
							if _, taken := versions.Swap(acc.Version, i); taken || acc.Balance != 99+acc.Version {
								t.Errorf("got %+v, version taken: %v", acc, taken)
							}
						}
					}
					return err
				})
				wantRow(t, db, 100+writers*each, 1+writers*each)
				for _, pool := range pools {
					wantNothingLeft(t, store, pool.DB)
				}
			})
		})
	}
}

func TestCrowdWithoutTheGuardLosesUpdates(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openAccounts(t, db, optimistic.Config{})
		var read sync.WaitGroup
		read.Add(writers)
		crowd(t, db, func(_ int, db *rowlatch.DB) error {
			acc, err := store.Get(t.Context(), db, 1)
			read.Done()
			if read.Wait(); err != nil {
				return err
			}
			return accounts.Update(t.Context(), db, 1, rowlatch.Set("balance", acc.Balance+1))
		})
		wantRow(t, db, 101, 1+writers)
	})
}

func TestCallsOnOnePoolTakeTurns(t *testing.T) {
	testdb.Each(t, func(t *testing.T, target *testdb.Target) {
		store := openAccounts(t, target, optimistic.Config{QueueWait: time.Hour})
		db, sent := record(target.DB)
		var wg sync.WaitGroup
		must(t, errOf(store.Update(t.Context(), db, 1, func(a *Account) error {
			for range 8 {
				wg.Go(func() { wantIs(t, errOf(store.Update(t.Context(), db, int32(1), deposit(1))), nil) })
			}
			ctx, cancel := context.WithCancel(t.Context())
			wg.Go(func() { wantText(t, errOf(store.Update(ctx, db, 1, deposit(1))), "context canceled") })
			testdb.Eventually(t, "the calls to queue", func() bool { return optimistic.Queued(db) == 10 })
			cancel()
			a.Balance++
			return nil
		})))
		wg.Wait()
		same(t, "writes", len(sent(conn.StepWrite)), 9)
		wantRow(t, target, 109, 10)
		wantNothingLeft(t, store, db)
	})
}

func TestFunctionThatUpdatesItsOwnRow(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		openAccounts(t, db, optimistic.Config{})
		for _, coalesce := range []bool{false, true} {
			db.Exec(t, `UPDATE accounts SET balance = 100, version = 1`)
			store := newStore[Account](t, accounts, optimistic.Config{Coalesce: coalesce, QueueWait: 20 * time.Millisecond})
			once := sync.OnceValue(func() error { return errOf(store.Update(t.Context(), db.DB, 1, deposit(10))) })
			must(t, errOf(store.Update(t.Context(), db.DB, 1, func(a *Account) error { a.Balance++; return once() })))
			wantRow(t, db, 111, 3)
			wantNothingLeft(t, store, db.DB)
		}
	})
}

func TestPanicFreesTheRow(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openAccounts(t, db, optimistic.Config{QueueWait: time.Hour, Policy: optimistic.Policy{LockAfter: 1}})
		var seen outcomes
		func() {
			defer func() { same(t, "panic", recover(), "under the lock") }()
			must(t, errOf(store.Update(t.Context(), beforeWrites(db.DB, rival(t, db)).Observe(&seen), 1, func(a *Account) error {
				if a.Balance++; a.Version > 1 {
					panic("under the lock")
				}
				return nil
			})))
		}()
		same(t, "outcomes", seen.ended, []rowlatch.Outcome{{Err: errs.ErrPanicked, Attempts: 2, Conflicts: 1}})
		wantNothingLeft(t, store, db.DB)
		must(t, errOf(store.Update(t.Context(), db.DB, 1, deposit(1))))
		wantRow(t, db, 1101, 3)
	})
}
