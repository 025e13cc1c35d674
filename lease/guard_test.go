package lease_test

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

func TestGuardInEveryWrite(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, a, b := t.Context(), instance(t, db), instance(t, db)
		updateAll := func(clauses ...rowlatch.Clause) error {
			_, err := accounts.UpdateAll(ctx, db.DB, append(clauses, rowlatch.Add("balance", 1), rowlatch.Equal("id", 1))...)
			return err
		}
		writes := map[string]func(guard rowlatch.Clause, id int) error{
			"Update": func(g rowlatch.Clause, _ int) error {
				return accounts.Update(ctx, db.DB, 1, rowlatch.Add("balance", 1), rowlatch.Returning("balance", new(int64)), g)
			},
			"Insert": func(g rowlatch.Clause, id int) error {
				return accounts.Insert(ctx, db.DB, rowlatch.Set("id", id+10), rowlatch.Set("balance", 1), g)
			},
			"Delete":    func(g rowlatch.Clause, id int) error { return accounts.Delete(ctx, db.DB, id, g) },
			"UpdateAll": func(g rowlatch.Clause, _ int) error { return updateAll(g) },
			"Limit":     func(g rowlatch.Clause, _ int) error { return updateAll(g, rowlatch.Limit(1)) },
		}
		db.Exec(t, `INSERT INTO accounts (id, balance) VALUES (2, 5), (3, 5)`)
		const sum = `SELECT sum(balance) FROM accounts`
		for name, write := range writes {
			l, before := lock(t, a, name), db.Int(t, sum)
			must(t, write(l.Guard(), 2))
			held := db.Int(t, sum)
			expire(t, db, name)
			lock(t, b, name)
			wantIs(t, write(l.Guard(), 3), rowlatch.ErrLockLost)
			awaitLoss(t, l, "does not show this holder")
			if after := db.Int(t, sum); held == before || after != held {
				t.Errorf("%s: the sum went from %d to %d while held, and to %d afterwards", name, before, held, after)
			}
		}
	})
}

// The statement has passed the holder's own test when the lease is released.
func TestGuardInFlightAtRelease(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		l := lock(t, instance(t, db), "job", lease.MinHold(long))
		var once sync.Once
		slow := intercept(db.DB, func(ctx context.Context, _ conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			once.Do(func() { must(t, l.Unlock(ctx)) })
			return run()
		})
		wantIs(t, fences[0].write(t.Context(), slow, l, 1), rowlatch.ErrLockLost)
		wantIs(t, rowlatch.InTx(t.Context(), db.DB, l.Check), rowlatch.ErrLockLost)
		if got := balance(t, db); got != 0 {
			t.Errorf("the balance is %d, want 0", got)
		}
	})
}

func TestGuardElsewhereNeverPasses(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, locks, other := t.Context(), instance(t, db), db.Sibling(t)
		prepare(t, other)
		lock(t, instance(t, other), "Guard")
		lock(t, instance(t, other), "Check")
		for _, f := range fences[:2] {
			wantIs(t, f.commit(ctx, other.DB, lock(t, locks, f.name), 1), rowlatch.ErrLockLost)
		}

		other.Exec(t, `DROP TABLE rowlatch_leases`)
		other.Exec(t, `DROP TABLE IF EXISTS rowlatch_lease_guards`)
		l := lock(t, locks, "job")
		wantText(t, fences[0].commit(ctx, other.DB, l, 1), "rowlatch_lease")
		wantText(t, fences[1].commit(ctx, other.DB, l, 1), "migrations.Up")
		if got := balance(t, other); got != 0 {
			t.Errorf("the balance is %d, want 0", got)
		}

		wantText(t, l.Check(ctx, db.DB), "needs the transaction")
		wantText(t, l.Check(ctx, nil), "DB is nil")
		if db.Dialect != rowlatch.SQLite {
			wantText(t, fences[0].write(ctx, testdb.New(t, "sqlite/sql").DB, l, 1), "cannot guard a write to SQLite")
		}
		must(t, l.Unlock(ctx))
	})
}

func TestGuardTimeout(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		for _, c := range []struct {
			config       time.Duration
			before, want string
		}{{0, "0", "1h"}, {time.Minute, "0", "1min"}, {time.Minute, "40s", "40s"}, {time.Minute, "1d", "1min"}, {-1, "0", "0"}} {
			l := lock(t, locker(t, db.DB, lease.Config{GuardTimeout: c.config}), "job")
			var got string
			must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				h := (*conn.Handle)(tx)
				_, err := h.Read(ctx, stmt.Query{SQL: "SET LOCAL idle_in_transaction_session_timeout = '" + c.before + "'"}, nil)
				must(t, err)
				must(t, l.Check(ctx, tx))
				_, err = h.Read(ctx, stmt.Query{SQL: "SELECT current_setting('idle_in_transaction_session_timeout')"}, conn.Into(&got))
				return err
			}))
			if got != c.want {
				t.Errorf("%+v: got %s", c, got)
			}
			must(t, l.Unlock(t.Context()))
		}
	}, testdb.Dialects(rowlatch.Postgres))
}

// A renewal that ran at the database's default level could fail a serializable guard.
func TestSerializableByDefault(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		db = db.Sibling(t)
		db.Exec(t, `ALTER DATABASE "`+db.Database+`" SET default_transaction_isolation = 'serializable'`)
		db.KillSessions(t)
		prepare(t, db)
		db.Exec(t, `CREATE TABLE seen (level TEXT)`)
		record(t, db, "transaction_isolation")
		l := lock(t, instance(t, db), "job")
		must(t, l.Extend(t.Context(), 2*long))
		must(t, l.Unlock(t.Context()))
		if got := strings.Join(testdb.Column[string](t, db, `SELECT DISTINCT level FROM seen`), ", "); got != "read committed" {
			t.Errorf("our statements ran at %s", got)
		}
	}, testdb.Dialects(rowlatch.Postgres))
}

// record notes a setting in the table seen, at the commit of each change to a lease.
func record(t *testing.T, db *testdb.Target, setting string) {
	t.Helper()
	db.Exec(t, `CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN INSERT INTO seen (level) VALUES (current_setting('`+setting+`')); RETURN NULL; END $$`)
	db.Exec(t, `CREATE CONSTRAINT TRIGGER note AFTER UPDATE ON rowlatch_leases INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`)
}

func TestDurableWhateverTheSessionSays(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE seen (n SERIAL, level TEXT)`)
		record(t, db, "synchronous_commit")
		for session, level := range map[string]string{"off": "on", "local": "on", "remote_apply": "remote_apply"} {
			db.Exec(t, `DELETE FROM seen`)
			locks := locker(t, db.Open(t, testdb.Param("synchronous_commit", session)).DB, lease.Config{})
			l := lock(t, locks, session)
			must(t, l.Extend(t.Context(), 2*long))
			must(t, l.Unlock(t.Context()))
			_, err := locks.LockAll(t.Context(), []string{session + "1", session + "2"})
			must(t, err)
			got := strings.Join(testdb.Column[string](t, db, `SELECT level FROM seen ORDER BY n`), " ")
			if want := strings.ReplaceAll("? ? off ? ?", "?", level); got != want {
				t.Errorf("session %s: acquire, renew, release and LockAll committed with %q, want %q", session, got, want)
			}
		}
	}, testdb.Only(testdb.Postgres))
}

// A guard that locked a range would keep the names around its own from being taken.
func TestOpenGuardSparesItsNeighbours(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, locks := t.Context(), instance(t, db)
		for _, name := range []string{"a", "c", "e"} {
			must(t, lock(t, locks, name).Unlock(ctx))
		}
		for _, names := range [][]string{{"b"}, {"b", "d"}} {
			l, err := locks.LockAll(ctx, names)
			must(t, err)
			must(t, rowlatch.InTx(ctx, db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				must(t, accounts.Update(ctx, tx, 1, rowlatch.Add("balance", 1), l.Guard()))
				must(t, l.Check(ctx, tx))
				for _, old := range []string{"a", "b", "c", "d", "e"} {
					for _, name := range []string{old, old + strings.Repeat("+", len(names))} {
						if !slices.Contains(names, name) {
							must(t, locks.TryDo(ctx, name, func(context.Context, *lease.Lock) error { return nil }))
						}
					}
				}
				return nil
			}, rowlatch.Isolation(sql.LevelRepeatableRead)))
			must(t, l.Unlock(ctx))
		}
	}, perServer, testdb.NotSQLite)
}
