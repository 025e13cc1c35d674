package optimistic_test

import (
	"context"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/sqldb"
)

const hotRows = 6

func openHotRows(t *testing.T, db *testdb.Target) {
	t.Helper()
	openAccounts(t, db, optimistic.Config{})
	db.Exec(t, `DELETE FROM accounts`)
	for id := range 2 * hotRows {
		db.Exec(t, `INSERT INTO accounts (id, balance, version) VALUES (?, 0, 1)`, id+1)
	}
}

// swarm has 48 callers make calls each, over the hot rows and the pools.
func swarm(t *testing.T, pools []*rowlatch.DB, calls int, call func(ctx context.Context, db *rowlatch.DB, caller, id int) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testdb.Patience)
	defer cancel()
	var callers sync.WaitGroup
	for caller := range 48 {
		callers.Go(func() {
			for range calls {
				if err := call(ctx, pools[caller/hotRows%len(pools)], caller, caller%hotRows+1); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	callers.Wait()
}

func TestFunctionsUseThePool(t *testing.T) {
	const calls = 4
	for name, c := range map[string]struct {
		size              int
		coalesce, writers bool
		writes            bool
	}{
		"reading":                     {size: 4},
		"reading in batches":          {size: 2, coalesce: true},
		"among plain writers":         {size: 4, writers: true},
		"writing, on pools of two":    {size: 2, writes: true},
		"writing, in batches as well": {size: 3, writes: true, coalesce: true},
	} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.Target) {
				openHotRows(t, db)
				store := newStore[Account](t, accounts, optimistic.Config{Coalesce: c.coalesce, Policy: lockAtOnce.Policy})
				pools := []*rowlatch.DB{db.Open(t, testdb.Size(c.size)).DB, db.Open(t, testdb.Size(c.size)).DB}
				swarm(t, pools, calls, func(ctx context.Context, db *rowlatch.DB, caller, id int) error {
					switch {
					case c.writers && caller >= 36:
						return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
							return accounts.Update(ctx, tx, id, rowlatch.Add("balance", 1))
						})
					case c.writers && caller >= 12:
						return accounts.Update(ctx, db, id, rowlatch.Add("balance", 1))
					}
					return errOf(store.Update(ctx, db, id, func(a *Account) error {
						if a.Balance++; c.writes {
							return errOf(store.Update(ctx, db, id+hotRows, deposit(1)))
						}
						return errOf(store.Get(ctx, db, id+hotRows))
					}))
				})
				same(t, "sum", db.Int(t, `SELECT SUM(balance) FROM accounts WHERE id <= ?`, hotRows), 48*calls)
			}, func(db *testdb.Target) bool { return !c.writes || testdb.NotSQLite(db) })
		})
	}
}

// Writers that wait for the locked row must leave the function a connection, and so its lock.
func TestBlockedWritersLeaveAConnection(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store, ctx := openAccounts(t, db, lockAtOnce), t.Context()
		must(t, migrations.Up(ctx, db.SQL, db.Dialect))
		check := func(pool *rowlatch.DB, full func() bool) {
			var writers sync.WaitGroup
			must(t, underLock(ctx, t, store, db, pool, func(a *Account) error {
				for range 6 {
					writers.Go(func() { wantIs(t, accounts.Update(ctx, pool, 1, rowlatch.Add("balance", 10)), nil) })
				}
				testdb.Eventually(t, "writers to wait in the server", full)
				a.Balance++
				return errOf(store.Get(ctx, pool, 1))
			}))
			writers.Wait()
			wantRow(t, db, 1161, 9)
		}
		pool := db.Open(t, testdb.Size(4))
		full := func() bool { return pool.InUse() >= 3 }
		check(pool.DB, full)

		if pool.Pgx != nil {
			over := stdlib.OpenDBFromPool(pool.Pgx)
			defer over.Close()
			check(sqldb.Wrap(over, db.Dialect), full)
			return
		}
		pool.SQL.SetMaxOpenConns(3)
		check(pool.DB, func() bool { return pool.InUse() >= 2 })

		pool.SQL.SetMaxOpenConns(4)
		leases, err := lease.New(pool.DB, lease.Config{MaxConns: 1, NoPrune: true})
		must(t, err)
		defer leases.Close()
		must(t, leases.Do(ctx, "job", func(context.Context, *lease.Lock) error { check(pool.DB, full); return nil }))
	}, testdb.NotSQLite)
}

func TestRowLockIsGivenUpOnAPoolOfOne(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		openAccounts(t, db, lockAtOnce)
		for _, coalesce := range []bool{false, true} {
			store, pool := newStore[Account](t, accounts, optimistic.Config{Coalesce: coalesce, Policy: lockAtOnce.Policy, QueueWait: testdb.Patience}), db.Open(t, testdb.Size(1))
			ctx, cancel := context.WithTimeout(t.Context(), testdb.Patience)
			defer cancel()
			read := func(a *Account) error { a.Balance++; return errOf(store.Get(ctx, pool.DB, 1)) }
			must(t, underLock(ctx, t, store, db, pool.DB, read))
			wantRow(t, db, 1101, 3)

			counted, sent := record(pool.DB)
			must(t, underLock(ctx, t, store, db, counted, func(a *Account) error {
				same(t, "connections held, now that the store knows", pool.InUse(), 0)
				return read(a)
			}))
			same(t, "commits", len(sent(conn.StepCommit)), 0)
		}
	})
}

// No server sees this deadlock: each function waits, on a second connection, for the row that the other has locked.
func TestFunctionsThatWriteEachOthersRows(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		openHotRows(t, db)
		store := newStore[Account](t, accounts, lockAtOnce)
		ctx, cancel := context.WithTimeout(t.Context(), testdb.Patience)
		defer cancel()
		var lost, locked, done sync.WaitGroup
		lost.Add(2)
		locked.Add(2)
		for id := 1; id <= 2; id++ {
			done.Go(func() {
				runs := 0
				wantIs(t, errOf(store.Update(ctx, db.DB, id, func(a *Account) error {
					a.Balance++
					switch runs++; runs {
					case 1:
						defer lost.Wait()
						defer lost.Done()
						return accounts.Update(ctx, db.DB, id, rowlatch.Add("balance", 10))
					case 2:
						locked.Done()
						locked.Wait()
						return accounts.Update(ctx, db.DB, 3-id, rowlatch.Add("balance", 100))
					}
					return nil
				})), nil)
			})
		}
		done.Wait()
		same(t, "balances", testdb.Column[int](t, db, `SELECT balance FROM accounts WHERE id <= 2`), []int{111, 111})
	}, testdb.NotSQLite)
}
