package optimistic_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pessimistic"
)

var lockAtOnce = optimistic.Config{Policy: optimistic.Policy{LockAfter: 1}}

// underLock has a store with lockAtOnce lose one race, and then calls fn with the row locked.
func underLock(ctx context.Context, t *testing.T, store *optimistic.Store[Account], db *testdb.Target, pool *rowlatch.DB,
	fn func(*Account) error, clauses ...rowlatch.Clause,
) error {
	t.Helper()
	db.Exec(t, `UPDATE accounts SET balance = 100, version = 1`)
	runs := 0
	_, err := store.Update(ctx, pool, 1, func(a *Account) error {
		if runs++; runs > 1 {
			return fn(a)
		}
		rival(t, db)()
		return deposit(1)(a)
	}, clauses...)
	same(t, "runs, one lost and one locked", runs, 2)
	return err
}

func tryRowLock(t *testing.T, db *testdb.Target) error {
	return rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
		return pessimistic.Lock(ctx, tx, accounts, []int{1}, pessimistic.NoWait())
	})
}

func TestUpdateFallsBackToTheRowLock(t *testing.T) {
	testdb.Each(t, func(t *testing.T, target *testdb.Target) {
		openAccounts(t, target, optimistic.Config{})
		for _, coalesce := range []bool{false, true} {
			target.Exec(t, `UPDATE accounts SET balance = 100, version = 1`)
			var seen outcomes
			db, sent := record(beforeWrites(target.DB, rival(t, target)).Observe(&seen))
			store := newStore[Account](t, accounts, optimistic.Config{Coalesce: coalesce})
			must(t, errOf(store.Update(t.Context(), db, 1, deposit(1))))
			wantRow(t, target, 2101, 4)
			same(t, "outcomes", seen.ended, []rowlatch.Outcome{{Attempts: 3, Conflicts: 2}})
			writes := sent(conn.StepWrite)
			same(t, "the locked write", writes[2], writes[0])

			store = newStore[Account](t, accounts, optimistic.Config{Coalesce: coalesce, Policy: optimistic.Policy{Attempts: 4, NeverLock: true}})
			_, err := store.Update(t.Context(), db, 1, deposit(1))
			wantIs(t, err, optimistic.ErrConflict)
			wantText(t, err, "after 4 attempts")
			wantRow(t, target, 6101, 8)
			wantNothingLeft(t, store, db)
		}
	})
}

func TestRowLockEndsWithTheCall(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store, pool := openAccounts(t, db, lockAtOnce), db.Open(t, testdb.Size(1))
		db.Exec(t, `INSERT INTO accounts (owner, balance) VALUES ('bob', 0)`)
		lease := new(lapsingLease)
		var cancel context.CancelFunc
		for _, c := range []struct {
			name    string
			fn      func(*Account) error
			failure string
			stored  int64
		}{
			{"a change", deposit(1), "", 1},
			{"no change", deposit(0), "", 0},
			{"the function's error", func(*Account) error { return errDeclined }, "declined", 0},
			{"a constraint", deposit(-5000), "accounts", 0},
			{"a duplicate", func(a *Account) error { a.Owner = "bob"; return nil }, "accounts", 0},
			{"a bad value", func(a *Account) error { a.Notes["f"] = t.Log; return nil }, "field Notes", 0},
			{"a guard that lapsed", func(a *Account) error { lease.lost = true; a.Balance++; return nil }, "lost", 0},
			{"the context", func(a *Account) error { cancel(); a.Balance++; return nil }, "context canceled", 0},
		} {
			t.Log(c.name)
			var ctx context.Context
			ctx, cancel = context.WithCancel(t.Context())
			lease.lost = false
			err := underLock(ctx, t, store, db, pool.DB, func(a *Account) error {
				wantIs(t, tryRowLock(t, db), rowlatch.ErrLocked)
				return c.fn(a)
			}, rowlatch.Clause(stmt.Make(stmt.Spec{Kind: stmt.KindExternal, External: lease})))
			cancel()
			if c.failure == "" {
				must(t, err)
			} else {
				wantText(t, err, c.failure)
			}
			must(t, tryRowLock(t, db))
			wantRow(t, db, 1100+c.stored, 2+c.stored)
		}
	}, testdb.NotSQLite)
}

func TestRefusedCommitIsDefinite(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openAccounts(t, db, lockAtOnce)
		db.Exec(t, `INSERT INTO accounts (owner, balance) VALUES ('bob', 0)`)
		db.Exec(t, `ALTER TABLE accounts DROP CONSTRAINT accounts_owner_key, ADD UNIQUE (owner) INITIALLY DEFERRED`)
		wantText(t, underLock(t.Context(), t, store, db, db.DB, func(a *Account) error { a.Owner = "bob"; return nil }), "already exists: owner")
		wantRow(t, db, 1100, 2)
	}, testdb.Dialects(rowlatch.Postgres))
}

func TestLockedReadAndWriteTakeARoundTripEach(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store, proxy := openAccounts(t, db, lockAtOnce), db.Proxy(t)
		pool := db.Open(t, testdb.Addr(proxy.Addr()), testdb.Size(2))
		for range 2 { // prepares the statements
			must(t, underLock(t.Context(), t, store, db, pool.DB, deposit(1)))
		}
		trips := 0
		counted := intercept(pool.DB, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if call.KeepsLocks && call.Step != conn.StepCommit {
				defer func(before int) { trips += proxy.RoundTrips() - before }(proxy.RoundTrips())
			}
			return run()
		})
		must(t, underLock(t.Context(), t, store, db, counted, deposit(1)))
		same(t, "round trips", trips, 2)
	}, testdb.Only("postgres/pgx", "mysql", "mariadb"))
}

func TestLockedCallersGoInOrderOnPgx(t *testing.T) {
	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			db := testdb.New(t, "postgres/pgx")
			store := openAccounts(t, db, lockAtOnce)
			var read, done sync.WaitGroup
			gates := make([]chan struct{}, 4)
			for i := range gates {
				gates[i] = make(chan struct{})
				pool := db.Open(t, testdb.Size(1), testdb.Param("default_query_exec_mode", mode))
				hold := sync.OnceFunc(func() { read.Done(); <-gates[i] })
				read.Add(1)
				done.Go(func() {
					// Its first write, released at the gate, loses without a wait: the version has moved.
					_, err := store.Update(t.Context(), pool.DB, 1, func(a *Account) error { hold(); a.Owner += fmt.Sprint(i); return nil })
					wantIs(t, err, nil)
				})
			}
			read.Wait()
			must(t, underLock(t.Context(), t, store, db, db.DB, func(*Account) error {
				for i, gate := range gates {
					close(gate)
					testdb.Eventually(t, "a caller to queue", func() bool {
						return db.Int(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'`) > int64(i)
					})
				}
				return nil
			}))
			done.Wait()
			same(t, "order", db.String(t, `SELECT owner FROM accounts`), "ann0123")
		})
	}
}

func TestUnansweredCommitIsNotRerun(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store, proxy := openAccounts(t, db, lockAtOnce), db.Proxy(t)
		pool := db.Open(t, testdb.Addr(proxy.Addr()), testdb.Size(1))
		must(t, underLock(t.Context(), t, store, db, pool.DB, deposit(1))) // prepares the statements
		wantIs(t, underLock(t.Context(), t, store, db, pool.DB, func(a *Account) error {
			if db.Adapter == testdb.AdapterSQL {
				proxy.CutAfterCommit()
			} else {
				proxy.CutAfter("last words") // COMMIT travels with the write
			}
			a.Owner, a.Balance = "last words", a.Balance+1
			return nil
		}), rowlatch.ErrUnknownOutcome)
		wantRow(t, db, 1101, 3)
	}, testdb.NotSQLite)
}

// lapsingLease is a guard that only the server finds lost.
type lapsingLease struct{ lost bool }

func (*lapsingLease) Ready() error  { return nil }
func (*lapsingLease) Refuse() error { return rowlatch.ErrLockLost }

func (l *lapsingLease) Condition(b *stmt.Builder) {
	b.SQL(map[bool]string{false: "1 = 1", true: "1 = 0"}[l.lost])
}
