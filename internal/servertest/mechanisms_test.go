package servertest_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/statemachine"
)

// site is a database, and the pool under test. The target's own pool has default settings, and checks the results.
type site struct {
	*testdb.Target
	t   *testing.T
	db  *rowlatch.DB
	sql *sql.DB // nil on pgx
}

// A mechanism makes its calls, checks what they stored, and returns the first error.
type mechanism struct {
	name string
	run  func(*site, context.Context) error
}

var mechanisms = []mechanism{
	{"guards", (*site).guards}, {"store", (*site).store}, {"statemachine", (*site).statemachine},
	{"idempotency", (*site).idempotency}, {"idempotency.Prune", (*site).pruneKeys}, {"pessimistic", (*site).pessimistic},
	{"lease", (*site).lease}, {"lease.Prune", (*site).pruneLeases}, {"advisory", (*site).advisory}, {"migrations", (*site).migrations},
}

const (
	awkward = `it's \ "é" || ? $1`
	third   = 1.0 / 3
)

var (
	accounts = rowlatch.Table{Name: "accounts", Version: "version", Token: "last_token"}
	moment   = time.Date(2031, 2, 3, 4, 5, 6, 0, time.UTC)
)

type account struct {
	ID, Balance, Spare int64
	Name, Note         string
	Rate               float64
	Photo              []byte
	Seen               *time.Time
	Version            int64
}

func create(t *testing.T, db *testdb.Target) {
	t.Helper()
	db.Exec(t, `CREATE TABLE accounts (id {autokey}, name VARCHAR(40) NOT NULL UNIQUE, note VARCHAR(40) NOT NULL DEFAULT 'a''b',
		balance BIGINT NOT NULL DEFAULT 0, spare BIGINT NOT NULL DEFAULT 0, rate DOUBLE PRECISION NOT NULL DEFAULT 0, photo {blob}, seen {timestamp},
		status CHAR(8) NOT NULL DEFAULT 'open', version BIGINT NOT NULL DEFAULT 1, last_token BIGINT NOT NULL DEFAULT 0)`)
	must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
}

// reset leaves three accounts, two idempotency keys that have expired, and two leases that have.
func (s *site) reset() {
	for _, table := range []string{"accounts", "rowlatch_idempotency", "rowlatch_transitions", "rowlatch_leases"} {
		s.Exec(s.t, "DELETE FROM "+table)
	}
	s.Exec(s.t, `INSERT INTO accounts (id, name, balance, spare, rate, photo, seen) VALUES
		(-1, 'ann', 100, 7, ?, ?, ?), (-2, 'bob', 100, 7, 0, NULL, NULL), (-3, 'cy', 100, 7, 0, NULL, NULL)`, third, []byte{0, '\\', 200}, moment)
	for _, name := range [][]byte{[]byte("old"), []byte("older")} {
		s.Exec(s.t, `INSERT INTO rowlatch_idempotency (scope, request_key, fingerprint, claim, claimed_until, expires_at) VALUES (?, ?, ?, ?, 0, 1)`, name, name, name, name)
		s.Exec(s.t, `INSERT INTO rowlatch_leases (name, slot) VALUES (?, 0)`, name)
	}
	if s.Dialect == rowlatch.MySQL {
		s.Exec(s.t, "DELETE FROM rowlatch_lease_guards")
		s.Exec(s.t, "INSERT INTO rowlatch_lease_guards (name, slot) SELECT name, slot FROM rowlatch_leases")
	}
}

// contents sums up all that a mechanism could have written.
func (s *site) contents() (sums []int64) {
	for _, query := range []string{
		"count(*) + sum(balance + spare + version + last_token) FROM accounts WHERE status = 'open'",
		"count(*) FROM rowlatch_idempotency", "count(*) FROM rowlatch_transitions", "count(*) FROM rowlatch_leases",
	} {
		sums = append(sums, s.Int(s.t, "SELECT "+query))
	}
	return sums
}

// has checks how many accounts meet a condition.
func (s *site) has(n int64, condition string, args ...any) func() error {
	return func() error {
		return same(condition, s.Int(s.t, "SELECT count(*) FROM accounts WHERE "+condition, args...), n)
	}
}

func (s *site) guards(ctx context.Context) error {
	var id, left int64
	update := func(key int64, clauses ...rowlatch.Clause) error { return accounts.Update(ctx, s.db, key, clauses...) }
	return steps(
		func() error {
			return update(-1, rowlatch.Add("balance", -30), rowlatch.AtLeast("balance", 30), rowlatch.Returning("balance", &left), fencedwrite.Token(5))
		},
		func() error { return same("the balance returned", left, 70) },
		func() error {
			return refusedBy(rowlatch.ErrCondition, update(-1, rowlatch.Add("balance", -80), rowlatch.AtLeast("balance", 80)))
		},
		func() error {
			return refusedBy(fencedwrite.ErrStaleToken, update(-1, rowlatch.Set("spare", 0), fencedwrite.Token(4)))
		},
		func() error {
			return refusedBy(optimistic.ErrConflict, update(-1, rowlatch.Set("spare", 0), optimistic.Version(9)))
		},
		func() error { return refusedBy(rowlatch.ErrNotFound, update(-9, rowlatch.Set("spare", 0))) },
		func() error {
			return update(-2, rowlatch.Set("spare", 7), rowlatch.IsNull("seen"), rowlatch.NotEqual("name", ""))
		},
		func() error {
			return update(-2, rowlatch.Set("spare", rowlatch.Col("balance")), rowlatch.Add("balance", 1), rowlatch.Set("note", ""))
		},
		s.has(1, "id = -2 AND balance = 101 AND spare = 100 AND note = ''"),
		func() error {
			return accounts.Insert(ctx, s.db, rowlatch.Set("name", awkward), rowlatch.Returning("id", &id))
		},
		func() error {
			return refusedBy(rowlatch.ErrCondition, update(id, rowlatch.Add("balance", 1), rowlatch.IsNull("id")))
		},
		func() error { return s.has(1, "id = ? AND name = ? AND balance = 0", id, awkward)() },
		func() error {
			return refusedBy(rowlatch.ErrExists, accounts.Insert(ctx, s.db, rowlatch.Set("name", "ann")))
		},
		func() error {
			n, err := accounts.UpdateAll(ctx, s.db, rowlatch.Add("spare", 1000), rowlatch.In("id", -1, -2, -3), rowlatch.In("name", "ann", "cy", "NULL"))
			return errors.Join(err, same("rows updated", n, 2))
		},
		s.has(2, "spare = 1007"),
		func() error { return accounts.Delete(ctx, s.db, id, rowlatch.Equal("name", awkward)) },
		func() error {
			undo := errors.New("undo")
			return refusedBy(undo, rowlatch.InTx(ctx, s.db, func(ctx context.Context, tx *rowlatch.DB) error {
				return steps(func() error { return accounts.Delete(ctx, tx, -3) }, func() error { return undo })
			}))
		},
		s.has(3, "1 = 1"))
}

func (s *site) store(ctx context.Context) error {
	store, err := optimistic.NewStore[account](accounts, optimistic.Config{})
	must(s.t, err)
	var row account
	fresh, rivals := account{Name: "dee", Note: awkward}, 0
	return steps(
		func() (err error) { row, err = store.Get(ctx, s.db, -1); return err },
		func() error { row.Balance++; return store.Save(ctx, s.db, &row) },
		s.has(1, "id = -1 AND balance = 101 AND version = 2 AND rate = ? AND photo = ? AND seen = ? AND note = 'a''b'", third, []byte{0, '\\', 200}, moment),
		func() error { // loses its first round, and so takes the row's lock
			_, err := store.Update(ctx, s.db, -2, func(a *account) error {
				if rivals++; rivals == 1 {
					s.Exec(s.t, "UPDATE accounts SET balance = balance + 10, version = version + 1 WHERE id = -2")
				}
				a.Balance++
				return nil
			})
			return err
		},
		s.has(1, "id = -2 AND balance = 111 AND version = 3"),
		func() error { return store.Insert(ctx, s.db, &fresh) },
		func() error { return s.has(1, "id = ? AND note = ?", fresh.ID, awkward)() },
		func() error {
			row, created, err := store.GetOrCreate(ctx, s.db, -3, func(a *account) error { a.Name = "other"; return nil })
			return errors.Join(err, same("created", created, false), same("name", row.Name, "cy"))
		})
}

func (s *site) statemachine(ctx context.Context) error {
	m, err := statemachine.New(statemachine.Config[string]{
		Table: accounts, Column: "status", History: true,
		Transitions: map[string][]string{"open": {"frozen"}, "frozen": {"closed"}},
	})
	must(s.t, err)
	return steps(
		func() error { return m.Transition(ctx, s.db, -1, "frozen") },
		func() error { return refusedBy(statemachine.ErrAlready, m.Transition(ctx, s.db, -1, "frozen")) },
		func() error { return refusedBy(statemachine.ErrTransition, m.Transition(ctx, s.db, -2, "closed")) },
		func() error { return m.Transition(ctx, s.db, -1, "closed") },
		func() error {
			n, err := m.TransitionAll(ctx, s.db, "frozen", rowlatch.Less("id", 0))
			return errors.Join(err, same("rows moved", n, 2))
		},
		s.has(2, "status = 'frozen'"),
		func() error {
			entries, err := m.History(ctx, s.db, -1)
			var path []string
			for _, e := range entries {
				path = append(path, e.From, e.To, fmt.Sprint(time.Since(e.At).Abs() < 10*time.Minute))
			}
			return errors.Join(err, same("history", path, []string{"open", "frozen", "true", "frozen", "closed", "true"}))
		})
}

func (s *site) idempotency(ctx context.Context) error {
	charge := func(request idempotency.Request, wantReplay bool) func() error {
		return func() error {
			result, replayed, err := idempotency.Do(ctx, s.db, request, func(ctx context.Context, tx *rowlatch.DB) (string, error) {
				return awkward, accounts.Update(ctx, tx, -1, rowlatch.Add("balance", -1))
			}, idempotency.NoPrune())
			if err != nil {
				return err
			}
			return errors.Join(same("result", result, awkward), same("replayed", replayed, wantReplay))
		}
	}
	first, expired := idempotency.Request{Key: awkward}, idempotency.Request{Scope: "old", Key: "old"}
	return steps(
		charge(first, false), charge(first, true), charge(expired, false), charge(expired, true),
		func() error {
			return refusedBy(idempotency.ErrMismatch, charge(idempotency.Request{Key: awkward, Fingerprint: []byte("x")}, false)())
		},
		s.has(1, "balance = 98"),
		func() error {
			claim, err := idempotency.Begin[string](ctx, s.db, idempotency.Request{Key: "claimed"}, idempotency.NoPrune())
			if err == nil {
				_, err = claim.Complete(ctx, s.db, awkward)
			}
			return err
		},
		charge(idempotency.Request{Key: "claimed"}, true),
		func() error {
			return same("live keys", s.Int(s.t, "SELECT count(*) FROM rowlatch_idempotency WHERE expires_at > ?", time.Now().UnixMicro()), 3)
		})
}

func (s *site) pruneKeys(ctx context.Context) error {
	n, err := idempotency.Prune(ctx, s.db)
	if err != nil {
		return err
	}
	return errors.Join(same("pruned", n, 2), same("left", s.Int(s.t, "SELECT count(*) FROM rowlatch_idempotency"), 0))
}

func (s *site) pessimistic(ctx context.Context) error {
	rival := func(key int) func() error {
		return func() error {
			if s.Dialect == rowlatch.SQLite { // whose one lock the rival would wait for
				return nil
			}
			return refusedBy(rowlatch.ErrLocked, rowlatch.InTx(ctx, s.db, func(ctx context.Context, tx *rowlatch.DB) error {
				return pessimistic.Lock(ctx, tx, accounts, []int{key}, pessimistic.NoWait())
			}))
		}
	}
	return rowlatch.InTx(ctx, s.db, func(ctx context.Context, tx *rowlatch.DB) error {
		return steps(
			func() error {
				return pessimistic.Lock(ctx, tx, accounts, []int{-1, -2}, pessimistic.Timeout(time.Minute))
			},
			rival(-1), rival(-2),
			func() error {
				keys, err := pessimistic.Next[int](ctx, tx, accounts, 5, rowlatch.Less("id", 0), rowlatch.OrderBy("id"))
				return errors.Join(err, same("keys", keys, []int{-3, -2, -1}))
			},
			rival(-3))
	})
}

func (s *site) leases(db *rowlatch.DB) *lease.Locker {
	locker, err := lease.New(db, lease.Config{TTL: time.Minute, NoPrune: true})
	must(s.t, err)
	return locker
}

func (s *site) lease(ctx context.Context) error {
	ours, theirs := s.leases(s.db), s.leases(s.DB)
	defer ours.Close()
	defer theirs.Close()
	try := func(l *lease.Locker, name string) error {
		return l.TryDo(ctx, name, func(context.Context, *lease.Lock) error { return nil })
	}
	var lock *lease.Lock
	return steps(
		func() (err error) { lock, err = ours.TryLock(ctx, awkward); return err },
		func() error { return refusedBy(rowlatch.ErrLocked, try(theirs, awkward)) },
		func() error { return lock.Extend(ctx, time.Hour) },
		func() error {
			holder, held, err := ours.Holder(ctx, awkward)
			return errors.Join(err, same("held", held, true), same("token", holder.Token, lock.Token()), same("metadata", holder.Metadata, ""))
		},
		func() error { return accounts.Update(ctx, s.DB, -1, rowlatch.Add("balance", 1), lock.Guard()) },
		func() error { return lock.Unlock(ctx) },
		func() error {
			return theirs.TryDo(ctx, awkward, func(context.Context, *lease.Lock) error { return refusedBy(rowlatch.ErrLocked, try(ours, awkward)) })
		},
		func() (err error) { lock, err = ours.LockAll(ctx, []string{"a", "b", "old"}); return err },
		func() error { return refusedBy(rowlatch.ErrLocked, try(theirs, "b")) },
		func() error { // A guard is a write of the pool's, and may be refused where the lease itself is not.
			if err := accounts.Update(ctx, s.db, -1, rowlatch.Add("balance", 1), lock.Guard()); !errors.Is(err, errors.ErrUnsupported) {
				return errors.Join(err, s.has(1, "balance = 102")())
			}
			return s.has(1, "balance = 101")()
		},
		func() error { return lock.Unlock(ctx) })
}

func (s *site) pruneLeases(ctx context.Context) error {
	locker := s.leases(s.db)
	defer locker.Close()
	n, err := locker.Prune(ctx, time.Hour)
	if err != nil {
		return err
	}
	return errors.Join(same("pruned", n, 2), same("left", s.Int(s.t, "SELECT count(*) FROM rowlatch_leases"), 0))
}

func (s *site) advisory(ctx context.Context) error {
	if s.Dialect == rowlatch.SQLite || s.Vitess {
		return errSkip
	}
	ours, err := advisory.New(s.db, advisory.Config{})
	must(s.t, err)
	defer ours.Close()
	theirs, err := advisory.New(s.DB, advisory.Config{})
	must(s.t, err)
	defer theirs.Close()
	excludes := func(holder, rival *advisory.Locker) func() error {
		return func() error {
			return holder.Do(ctx, awkward, func(ctx context.Context, _ *advisory.Lock) error {
				_, err := rival.Lock(s.t.Context(), awkward, advisory.Wait(5*time.Millisecond))
				return refusedBy(rowlatch.ErrLocked, err)
			})
		}
	}
	return steps(excludes(ours, theirs), excludes(theirs, ours))
}

var errSkip = errors.New("the mechanism does not apply")

func (s *site) migrations(ctx context.Context) error {
	var trigger []migrations.Option
	if !s.Vitess {
		trigger = append(trigger, migrations.VersionTrigger())
	}
	if s.sql == nil {
		return errSkip
	}
	// The last table is made anew. The others would only repeat it, slowly.
	s.Exec(s.t, "DROP TABLE rowlatch_idempotency")
	s.Exec(s.t, "DELETE FROM rowlatch_migrations WHERE version_id = 3")
	s.Exec(s.t, "CREATE TABLE items (id BIGINT PRIMARY KEY, stock BIGINT)")
	defer func() {
		s.Exec(s.t, "DROP TABLE items")
		must(s.t, migrations.Up(s.t.Context(), s.SQL, s.Dialect))
		s.reset()
	}()
	items := rowlatch.Table{Name: "items", Version: "version", Token: "last_token"}
	return steps(
		func() error {
			err := migrations.Up(ctx, s.sql, s.Dialect)
			return cmp.Or(same("recorded", s.Int(s.t, "SELECT count(*) FROM rowlatch_migrations WHERE version_id = 3") == 1, err == nil), err)
		},
		func() error {
			return migrations.Verify(ctx, s.SQL, s.Dialect, rowlatch.Table{Name: "rowlatch_idempotency", Key: []string{"scope", "request_key"}, Version: "expires_at", Token: "claimed_until"})
		},
		func() error { return migrations.AddColumns(ctx, s.sql, s.Dialect, items, trigger...) },
		func() error { return migrations.Verify(ctx, s.sql, s.Dialect, items, trigger...) },
		func() error {
			s.Exec(s.t, "INSERT INTO items (id, stock) VALUES (1, 1)")
			s.Exec(s.t, "UPDATE items SET stock = 2")
			return same("version", s.Int(s.t, "SELECT version FROM items"), int64(1+len(trigger)))
		})
}
