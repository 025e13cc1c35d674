package holdertest_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/pessimistic"
)

func lockAccount(ctx context.Context, x tx, clauses ...rowlatch.Clause) error {
	return pessimistic.Lock(ctx, x.db(), accounts, []int64{1}, clauses...)
}

// predecessor empties account 1, and returns a function whose first call adds 10 to it.
func predecessor(t *testing.T, db *testdb.Target) func() {
	db.Exec(t, `UPDATE accounts SET balance = 0`)
	return sync.OnceFunc(func() { db.Exec(t, `UPDATE accounts SET balance = 10 WHERE id = 1`) })
}

func advisoryLocker(t *testing.T, db *testdb.Target) *advisory.Locker {
	locks, err := advisory.New(db.Open(t).DB, advisory.Config{})
	must(t, err)
	t.Cleanup(func() { must(t, locks.Close()) })
	return locks
}

// None of these statements looks like a plain read, and the server makes one for each.
func TestSnapshotBegunByAWrite(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TRIGGER counts BEFORE UPDATE ON owners FOR EACH ROW
			BEGIN DECLARE n INT; SELECT count(*) INTO n FROM other; SET NEW.visits = n; END`)
		db.Exec(t, `CREATE VIEW counted AS SELECT id, (SELECT count(*) FROM other) AS n FROM owners`)
		locks := advisoryLocker(t, db)
		for name, first := range map[string]body{
			"Update": func(ctx context.Context, x tx) error { return owners.Update(ctx, x.db(), 1, rowlatch.Add("visits", 1)) },
			"UPDATE": func(ctx context.Context, x tx) error { return x.exec(ctx, `UPDATE owners SET visits = 1`) },
			"FOR UPDATE": func(ctx context.Context, x tx) error {
				return x.scan(ctx, `SELECT n FROM counted FOR UPDATE`, new(int64))
			},
		} {
			for _, w := range []way{byGet, bySQL} {
				precede := predecessor(t, db)
				must(t, inTx.run(t.Context(), db.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) error {
					must(t, first(ctx, x))
					precede()
					return errors.Join(lockAccount(ctx, x), w.add(ctx, x, 1, 1, nil))
				}))
				if got := balance(t, db, 1); got != 11 {
					t.Errorf("%s, Lock, %s: the balance is %d", name, w.name, got)
				}
			}
			precede := predecessor(t, db)
			must(t, inTx.run(t.Context(), db.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) error {
				must(t, first(ctx, x))
				precede()
				return locks.Do(ctx, "1", func(ctx context.Context, _ *advisory.Lock) error { return byGet.add(ctx, x, 1, 1, nil) })
			}))
			if got := balance(t, db, 1); got != 11 {
				t.Errorf("%s, advisory: the balance is %d", name, got)
			}
		}

		// If the row is changed whenever it is free, the rerun must take it before the write.
		attempts := 0
		must(t, inTx.run(t.Context(), db.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) error {
			attempts++
			must(t, x.exec(ctx, `UPDATE owners SET visits = 1`))
			_ = inTx.run(t.Context(), db.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) error {
				if err := lockAccount(ctx, x, pessimistic.NoWait()); err != nil {
					return err
				}
				return accounts.Update(ctx, x.db(), 1, rowlatch.Add("balance", 10))
			})
			return errors.Join(lockAccount(ctx, x), bySQL.add(ctx, x, 1, 1, nil))
		}))
		if got := balance(t, db, 1); got != 22 || attempts != 2 {
			t.Errorf("the balance is %d after %d attempts", got, attempts)
		}
	}, onMySQL)
}

func TestPlainWriteBeforeALockCostsNoAttempt(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		precede, attempts := predecessor(t, db), 0
		must(t, inTx.run(t.Context(), db.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) error {
			attempts++
			must(t, x.exec(ctx, `UPDATE owners SET visits = 1`))
			precede()
			return errors.Join(lockAccount(ctx, x), bySQL.add(ctx, x, 1, 1, nil))
		}))
		if got := balance(t, db, 1); got != 11 || attempts != 1 {
			t.Errorf("the balance is %d after %d attempts", got, attempts)
		}
	}, onMySQL)
}

// Whoever has the mutex, or a named lock, must find the row free: nothing would detect that deadlock.
func TestRerunKeepsTheOrderOfLocks(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		attempts := 0
		must(t, inTx.run(t.Context(), db.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) error {
			attempts++
			db.Int(t, `SELECT id FROM accounts WHERE id = 1 FOR UPDATE NOWAIT`)
			must(t, x.readOther(ctx))
			return errors.Join(lockAccount(ctx, x), bySQL.add(ctx, x, 1, 1, nil))
		}))
		if attempts != 2 {
			t.Errorf("it took %d attempts", attempts)
		}
	}, onMySQL)
}

// The user has not read, so a plain read after a lock of the user's own must be current.
func TestGuardLeavesNoSnapshot(t *testing.T) {
	for _, name := range []string{"Guard", "Token"} { // each is the first to meet its table
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, db *testdb.Target) {
				l, err := locker(t, db.DB, lease.Config{}).Lock(t.Context(), "2")
				must(t, err)
				clause := map[string]rowlatch.Clause{"Guard": l.Guard(), "Token": fencedwrite.Token(1)}[name]
				other := db.Sibling(t) // where the table's name has led until now
				other.Exec(t, `CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT, version BIGINT, last_token BIGINT)`)
				other.Exec(t, `INSERT INTO accounts (id) VALUES (2)`)
				for range 60 {
					must(t, wrappedAnew.run(t.Context(), other.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) error { return set(ctx, x, 2, 5, nil) }))
				}
				for _, own := range []bool{false, true} {
					precede := predecessor(t, db)
					err := wrappedAnew.run(t.Context(), db.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) (err error) {
						must(t, set(ctx, x, 2, 5, []rowlatch.Clause{clause}))
						if precede(); own {
							err = x.scan(ctx, `SELECT id FROM accounts WHERE id = 1 FOR UPDATE`, new(int64))
						} else {
							err = lockAccount(ctx, x)
						}
						return errors.Join(err, bySQL.add(ctx, x, 1, 1, nil))
					})
					if got := balance(t, db, 1); got != 11 || err != nil {
						t.Errorf("own lock: %v: the balance is %d after %v", own, got, err)
					}
				}
			}, onMySQL)
		})
	}
}

// The token is for the account, and the row lock for something else.
func TestTokenBehindAnotherLock(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		token := []rowlatch.Clause{fencedwrite.Token(1)}
		for _, w := range []way{byGet, bySQL} {
			precede := predecessor(t, db)
			err := wrappedAnew.run(t.Context(), db.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) error {
				must(t, x.readOther(ctx))
				precede()
				must(t, lockOwner(ctx, x))
				return w.add(ctx, x, 1, 1, token)
			})
			judge(t, db, w.name, err, w.name == bySQL.name)
		}
	}, onMySQL)
}

// judge wants 1 added to the predecessor's 10, or else a retryable error.
func judge(t *testing.T, db *testdb.Target, name string, err error, refused bool) {
	t.Helper()
	if got := balance(t, db, 1); refused && (got != 10 || !rowlatch.IsRetryable(err)) || !refused && (got != 11 || err != nil) {
		t.Errorf("%s: the balance is %d after %v", name, got, err)
	}
}

func TestAdvisoryLockInAWrappedTransaction(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		locks := advisoryLocker(t, db)
		bySet := way{"Set", func(ctx context.Context, x tx, id, n int64, _ []rowlatch.Clause) error {
			return bySQL.add(ctx, x, id, n, []rowlatch.Clause{rowlatch.AtLeast("balance", 0)})
		}}
		for _, o := range origins[3:] {
			for _, w := range []way{byGet, bySet} {
				for _, readFirst := range []bool{false, true} {
					precede := predecessor(t, db)
					err := o.run(t.Context(), db.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) error {
						if readFirst {
							must(t, x.readOther(ctx))
						}
						precede()
						return locks.Do(ctx, "1", func(ctx context.Context, _ *advisory.Lock) error { return w.add(ctx, x, 1, 1, nil) })
					})
					judge(t, db, o.name+", "+w.name, err, readFirst && w.name == bySet.name)
				}
			}
		}

		// A transaction that is begun under the lock has nothing to fear, so Get locks nothing.
		must(t, locks.Do(t.Context(), "1", func(ctx context.Context, _ *advisory.Lock) error {
			return wrappedAnew.run(ctx, db.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) error {
				_, err := store.Get(ctx, x.db(), 1)
				db.Int(t, `SELECT id FROM accounts WHERE id = 1 FOR UPDATE NOWAIT`)
				return err
			})
		}))
	}, onMySQL)
}

// A serializable transaction gets a lock only by finding it free, and on a busy lock that takes many attempts.
func TestWaitsDoNotUseUpAttempts(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		for name, lock := range map[string]body{
			"Lock":   lockOwner,
			"LockTx": func(ctx context.Context, x tx) error { return advisory.LockTx(ctx, x.db(), "1") },
		} {
			var holder sync.WaitGroup
			attempts := 0
			err := inTx.run(t.Context(), db.Pool, db.Dialect, sql.LevelSerializable, func(ctx context.Context, x tx) error {
				holder.Wait()
				if attempts++; attempts <= conn.DefaultAttempts {
					held := make(chan struct{})
					holder.Go(func() {
						err := inTx.run(t.Context(), db.Pool, db.Dialect, sql.LevelReadCommitted, func(ctx context.Context, x tx) error {
							err := lock(ctx, x)
							close(held)
							awaitWaiter(t, db)
							return err
						})
						if err != nil {
							t.Error(err)
						}
					})
					<-held
				}
				return lock(ctx, x)
			})
			if holder.Wait(); err != nil || attempts <= conn.DefaultAttempts {
				t.Errorf("%s: %v after %d attempts", name, err, attempts)
			}
		}
	}, func(db *testdb.Target) bool { return db.Name == "postgres/sql" })
}

// The read comes before the named lock, so only the token's test can tell that it is out of date.
func TestTokenBehindANamedLock(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		leases, precede := locker(t, db.DB, lease.Config{}), predecessor(t, db)
		must(t, inTx.run(t.Context(), db.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) error {
			var seen int64
			must(t, x.scan(ctx, `SELECT balance FROM accounts WHERE id = 1`, &seen))
			precede()
			return leases.Do(ctx, "1", func(ctx context.Context, l *lease.Lock) error {
				return set(ctx, x, 1, seen+1, []rowlatch.Clause{fencedwrite.Token(l.Token())})
			})
		}))
		judge(t, db, "InTx", nil, false)
	}, onMySQL)
}

// MariaDB lets a virtual column show the time, so it differs from one read to the next.
func TestComputedColumnIsNoChange(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `ALTER TABLE accounts ADD age BIGINT AS (TIMESTAMPDIFF(MICROSECOND, '2020-01-01', NOW(6))) VIRTUAL`)
		for _, o := range []origin{inTx, wrappedAnew} {
			predecessor(t, db)()
			judge(t, db, o.name, o.run(t.Context(), db.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) error {
				must(t, x.exec(ctx, `UPDATE owners SET visits = 1`))
				if err := lockAccount(ctx, x); err != nil {
					return err
				}
				return bySQL.add(ctx, x, 1, 1, []rowlatch.Clause{fencedwrite.Token(1)})
			}), false)
		}
	}, func(db *testdb.Target) bool { return db.Server == testdb.MariaDB })
}

// A rollback to a savepoint that came before any table was used frees the rows that the rerun has taken since.
func TestRerunKeepsItsLocksPastASavepoint(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		added, declined := int64(1), errors.New("declined")
		must(t, inTx.run(t.Context(), db.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) error {
			err := rowlatch.InTx(ctx, x.db(), func(ctx context.Context, _ *rowlatch.DB) error {
				must(t, x.readOther(ctx))
				return declined
			})
			if !errors.Is(err, declined) {
				return err
			}
			must(t, x.readOther(ctx))
			// The owner's lock stands for the account.
			err = inTx.run(t.Context(), db.Pool, db.Dialect, sql.LevelDefault, func(ctx context.Context, x tx) error {
				if err := pessimistic.Lock(ctx, x.db(), owners, []int64{1}, pessimistic.NoWait()); err != nil {
					return err
				}
				return accounts.Update(ctx, x.db(), 1, rowlatch.Add("balance", 10))
			})
			if !errors.Is(err, rowlatch.ErrLocked) {
				must(t, err)
				added += 10
			}
			return errors.Join(lockOwner(ctx, x), bySQL.add(ctx, x, 1, 1, nil))
		}))
		if got := balance(t, db, 1); got != added {
			t.Errorf("the balance is %d, want %d", got, added)
		}
	}, onMySQL)
}
