package lease_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

var levels = []sql.IsolationLevel{sql.LevelReadUncommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable}

// fence is a way to set the balance under a lease, and the error that refuses it.
type fence struct {
	name    string
	refusal error
	write   func(ctx context.Context, tx *rowlatch.DB, l *lease.Lock, n int64) error
}

var fences = []fence{
	{"Guard", rowlatch.ErrLockLost, func(ctx context.Context, tx *rowlatch.DB, l *lease.Lock, n int64) error {
		return accounts.Update(ctx, tx, 1, rowlatch.Set("balance", n), l.Guard())
	}},
	{"Check", rowlatch.ErrLockLost, func(ctx context.Context, tx *rowlatch.DB, l *lease.Lock, n int64) error {
		if err := accounts.Update(ctx, tx, 1, rowlatch.Set("balance", n)); err != nil {
			return err
		}
		return l.Check(ctx, tx)
	}},
	{"Token", fencedwrite.ErrStaleToken, func(ctx context.Context, tx *rowlatch.DB, l *lease.Lock, n int64) error {
		return accounts.Update(ctx, tx, 1, rowlatch.Set("balance", n), fencedwrite.Token(l.Token()))
	}},
}

func (f fence) commit(ctx context.Context, db *rowlatch.DB, l *lease.Lock, n int64) error {
	return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error { return f.write(ctx, tx, l, n) })
}

// snapshot makes tx take its snapshot, on a table that nobody else locks.
func snapshot(ctx context.Context, tx *rowlatch.DB) error {
	_, err := (*conn.Handle)(tx).Read(ctx, stmt.Query{SQL: "SELECT count(*) FROM other"}, conn.Into(new(int64)))
	return err
}

// eachFence runs test for each fence and level, with a name that A holds.
func eachFence(t *testing.T, db *testdb.Target, test func(f fence, level rowlatch.TxOption, a *lease.Lock, b *lease.Locker)) {
	db.Exec(t, `CREATE TABLE other (id BIGINT PRIMARY KEY)`)
	a, b := instance(t, db), instance(t, db)
	for _, f := range fences {
		for _, level := range levels {
			t.Log(f.name, level)
			db.Exec(t, `UPDATE accounts SET balance = 0, last_token = 0`)
			test(f, rowlatch.Isolation(level), lock(t, a, fmt.Sprint(f.name, level)), b)
		}
	}
}

// A's lease expires unknown to A, so only the server can refuse A's write. B
// takes over and writes before A's transaction, after its snapshot, or one of each.
func TestStalledHolderIsRefused(t *testing.T) {
	t.Parallel()
	for before := range 3 {
		t.Run(fmt.Sprint(before, " steps before BEGIN"), func(t *testing.T) {
			each(t, func(t *testing.T, db *testdb.Target) {
				eachFence(t, db, func(f fence, level rowlatch.TxOption, a *lease.Lock, b *lease.Locker) {
					var next *lease.Lock
					steps := []func(){
						func() { expire(t, db, a.Name()); next = lock(t, b, a.Name()) },
						func() { must(t, f.commit(t.Context(), db.DB, next, 2)) },
					}
					run := func(n int) {
						for ; n > 0; n, steps = n-1, steps[1:] {
							steps[0]()
						}
					}
					run(before)
					err := rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
						must(t, snapshot(ctx, tx))
						run(len(steps))
						return f.write(ctx, tx, a, 1)
					}, level)
					wantIs(t, err, f.refusal)
					if got := balance(t, db); got != 2 {
						t.Fatalf("the balance is %d, want B's 2", got)
					}
				})
			}, func(db *testdb.Target) bool { return before == 2 || testdb.NotSQLite(db) }) // a SQLite transaction excludes B
		})
	}
}

// B has taken over and not yet written. A guard refuses A already, where a token cannot.
func TestStalledHolderBeforeTheSuccessorWrites(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		eachFence(t, db, func(f fence, level rowlatch.TxOption, a *lease.Lock, b *lease.Locker) {
			expire(t, db, a.Name())
			next := lock(t, b, a.Name())
			if f.name == "Token" {
				must(t, fencedwrite.Claim(t.Context(), db.DB, accounts, 1, next.Token()))
			}
			err := rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error { return f.write(ctx, tx, a, 1) }, level)
			wantIs(t, err, f.refusal)
			if got := balance(t, db); got != 0 {
				t.Fatalf("the balance is %d, want 0", got)
			}
		})
	})
}

// A writes first and stalls before its commit. B must not start until that is over.
func TestTakeoverWaitsForAnOpenGuard(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		eachFence(t, db, func(f fence, level rowlatch.TxOption, a *lease.Lock, b *lease.Locker) {
			if f.name == "Token" {
				return
			}
			var waiting <-chan result
			must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				must(t, f.write(ctx, tx, a, 1))
				expire(t, db, a.Name())
				wantLocked(t, b, a.Name())
				must(t, lock(t, b, a.Name()+"'s neighbour").Unlock(ctx))
				waiting = lockLater(t.Context(), b, a.Name())
				return nil
			}, level, rowlatch.Attempts(1)))
			granted(t, waiting)
			if got := balance(t, db); got != 1 {
				t.Fatalf("B sees a balance of %d, want A's 1", got)
			}
		})
	}, testdb.NotSQLite)
}

func TestRenewalsAndGuardsDoNotConflict(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		eachFence(t, db, func(f fence, level rowlatch.TxOption, a *lease.Lock, _ *lease.Locker) {
			must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				must(t, snapshot(ctx, tx))
				must(t, a.Extend(ctx, 2*long))
				must(t, f.write(ctx, tx, a, 1))
				must(t, a.Extend(ctx, 3*long))
				must(t, f.write(ctx, tx, a, 2))
				return a.Unlock(ctx) // nor does a release wait for the guard
			}, level, rowlatch.Attempts(1)))
		})
	}, testdb.NotSQLite)
}

// Workers read and write back. Some stall in between, for as long as it takes
// their lease to expire and a rival to do the same work.
func TestReadModifyWriteUnderExpiringLeases(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, rival := t.Context(), instance(t, db)
		var acknowledged atomic.Int64
		increment := func(locks *lease.Locker, guarded bool, stall func(*lease.Lock)) {
			err := locks.Do(ctx, "account", func(_ context.Context, l *lease.Lock) error {
				var n int64
				if err := db.SQL.QueryRowContext(ctx, `SELECT balance FROM accounts`).Scan(&n); err != nil {
					return err
				}
				stall(l)
				clauses := []rowlatch.Clause{rowlatch.Set("balance", n+1)}
				if guarded {
					clauses = append(clauses, l.Guard())
				}
				err := accounts.Update(ctx, db.DB, 1, clauses...)
				if err == nil {
					acknowledged.Add(1)
				}
				return err
			})
			if err != nil && !errors.Is(err, rowlatch.ErrLockLost) {
				t.Error(err)
			}
		}
		for _, guarded := range []bool{true, false} {
			var wg sync.WaitGroup
			for range 3 {
				locks := instance(t, db)
				wg.Go(func() {
					increment(locks, guarded, func(*lease.Lock) {})
					increment(locks, guarded, func(l *lease.Lock) {
						if _, err := db.SQL.ExecContext(ctx, db.Rewrite(`UPDATE rowlatch_leases SET expires_at = 1 WHERE token = ?`), l.Token()); err != nil {
							t.Error(err)
						}
						increment(rival, guarded, func(*lease.Lock) {})
					})
				})
			}
			wg.Wait()
			if lost := acknowledged.Load() - balance(t, db); (lost == 0) != guarded {
				t.Errorf("%d of %d updates were lost; guarded: %v", lost, acknowledged.Load(), guarded)
			}
		}
	}, perServer)
}
