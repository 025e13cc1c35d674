package recipe

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/sqldb"
)

// Repository is a user's code on an ORM, or on one of the ORM's transactions.
type Repository interface {
	// Add inserts entries as a batch.
	Add(ctx context.Context, amounts ...int64) error
	// Balances reads the accounts in the order of their ids, and with lock, FOR UPDATE.
	Balances(ctx context.Context, lock bool) ([]int64, error)
	// Credit adds 1 to the balance of an account.
	Credit(ctx context.Context, id int64) error
	// Transact runs fn in a transaction of the ORM's.
	Transact(ctx context.Context, fn func(Repository) error) error
}

// Pool gives the *sql.DB to open an ORM on.
type Pool func(t *testing.T, db *testdb.Target) *sql.DB

// Plain is the target's own pool.
func Plain(_ *testing.T, db *testdb.Target) *sql.DB { return db.Pool.SQL }

// Following is [sqldb.OpenDB] of that.
func Following(t *testing.T, db *testdb.Target) *sql.DB {
	pool := sqldb.OpenDB(db.DB)
	t.Cleanup(func() { Check(t, pool.Close()) })
	return pool
}

var errUndo = errors.New("undo")

type inside struct {
	*testing.T
	db  *testdb.Target
	orm Repository
}

// RunsInside checks an ORM that was opened on [Following] within transactions that rowlatch begins. Account 1 must exist.
func RunsInside(t *testing.T, db *testdb.Target, orm Repository) {
	Check(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
	run := func(name string, check func(inside)) {
		t.Run(name, func(t *testing.T) {
			db.Exec(t, `DELETE FROM entries`)
			db.Exec(t, `UPDATE accounts SET balance = 100`)
			check(inside{t, db, orm})
		})
	}
	run("outside", inside.outside)
	run("nested", inside.nested)
	run("savepoints", inside.savepoints)
	run("idempotency", inside.idempotency)
	if db.Dialect == rowlatch.MySQL {
		run("snapshot", inside.snapshot)
		run("deadlock", inside.deadlock)
	}
}

// Entries checks the amounts that have been committed.
func Entries(t *testing.T, db *testdb.Target, want ...int64) {
	t.Helper()
	got := testdb.Column[int64](t, db, `SELECT amount FROM entries ORDER BY amount`)
	Same(t, "entries", append([]int64{}, got...), append([]int64{}, want...))
}

// add adds entries in a transaction of orm's, which then ends with result.
func (t inside) add(ctx context.Context, orm Repository, result error, amounts ...int64) {
	t.Helper()
	Is(t.T, orm.Transact(ctx, func(tx Repository) error {
		Check(t.T, tx.Add(ctx, amounts...))
		return result
	}), result)
}

func (t inside) outside() {
	Check(t.T, t.orm.Add(t.Context(), 1, 2, 3))
	t.add(t.Context(), t.orm, errUndo, 4)
	t.add(t.Context(), t.orm, nil, 5)
	Entries(t.T, t.db, 1, 2, 3, 5)
}

func (t inside) nested() {
	for _, result := range []error{errUndo, nil} {
		Is(t.T, rowlatch.InTx(t.Context(), t.db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			Check(t.T, Withdraw(ctx, tx))
			balances, err := t.orm.Balances(ctx, false)
			Check(t.T, err)
			Same(t.T, "the uncommitted balance that the ORM sees", balances, []int64{70})
			Check(t.T, t.orm.Add(ctx, 1, 2, 3))
			t.add(ctx, t.orm, errUndo, -1, -2, -3)
			Check(t.T, t.orm.Transact(ctx, func(orm Repository) error {
				t.add(ctx, orm, nil, 4, 5, 6)
				t.add(ctx, orm, errUndo, -4)
				return orm.Add(ctx, 7)
			}))
			Is(t.T, t.orm.Transact(ctx, func(orm Repository) error {
				t.add(ctx, orm, nil, -5)
				return errUndo
			}), errUndo)
			Same(t.T, "a panic", recovered(func() {
				_ = t.orm.Transact(ctx, func(orm Repository) error {
					Check(t.T, orm.Add(ctx, -6))
					panic(errUndo)
				})
			}), true)
			Entries(t.T, t.db) // no commit of the ORM's has reached the server
			return result
		}), result)
	}
	Entries(t.T, t.db, 1, 2, 3, 4, 5, 6, 7)
	Same(t.T, "balance", Balance(t.T, t.db), 70)
}

func recovered(fn func()) (panicked bool) {
	defer func() { panicked = recover() == any(errUndo) }()
	fn()
	return false
}

// savepoints nests rowlatch's and the ORM's in every order of three, and fails each level in turn.
func (t inside) savepoints() {
	const depth = 3
	var want, hooks []int64
	Check(t.T, rowlatch.InTx(t.Context(), t.db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
		var next int64
		step := func(ctx context.Context, orm Repository, stays bool) {
			next++
			amount := next
			Check(t.T, orm.Add(ctx, amount))
			Check(t.T, rowlatch.AfterCommit(rowlatch.Current(ctx, t.db.DB), func() { hooks = append(hooks, amount) }))
			if stays {
				want = append(want, amount)
			}
		}
		var nest func(ctx context.Context, orm Repository, order, level, failing int)
		nest = func(ctx context.Context, orm Repository, order, level, failing int) {
			if level == depth {
				return
			}
			result := map[bool]error{true: errUndo}[level == failing]
			body := func(ctx context.Context, orm Repository) error {
				step(ctx, orm, level < failing)
				nest(ctx, orm, order, level+1, failing)
				step(ctx, orm, level < failing)
				return result
			}
			if order>>level&1 == 0 {
				Is(t.T, orm.Transact(ctx, func(orm Repository) error { return body(ctx, orm) }), result)
			} else {
				Is(t.T, rowlatch.InTx(ctx, tx, func(ctx context.Context, _ *rowlatch.DB) error { return body(ctx, orm) }), result)
			}
		}
		for order := range 1 << depth {
			for failing := range depth {
				nest(ctx, t.orm, order, 0, failing)
			}
		}
		t.keeps(ctx, tx, t.orm)
		return t.orm.Transact(ctx, func(orm Repository) error {
			t.keeps(ctx, tx, orm)
			return nil
		})
	}))
	Entries(t.T, t.db, want...)
	Same(t.T, "the hooks that ran", hooks, want)
}

// keeps checks that a write such as a lease guard's mark is made again after orm's rollback.
func (t inside) keeps(ctx context.Context, tx *rowlatch.DB, orm Repository) {
	rewrites := 0
	Is(t.T, orm.Transact(ctx, func(Repository) error {
		(*conn.Handle)(tx).Tx().Keep(func(context.Context, *conn.Handle) error { rewrites++; return nil })
		return errUndo
	}), errUndo)
	Same(t.T, "the times that a kept write was made again", rewrites, 1)
}

func (t inside) idempotency() {
	do := func(result error, wantReplay bool) {
		t.Helper()
		_, replayed, err := idempotency.Do(t.Context(), t.db.DB, idempotency.Request{Scope: "u", Key: "k"}, func(ctx context.Context, _ *rowlatch.DB) (int, error) {
			t.add(ctx, t.orm, nil, 1, 2, 3)
			t.add(ctx, t.orm, errUndo, 4)
			Same(t.T, "keys committed early", t.db.Int(t, `SELECT COUNT(*) FROM rowlatch_idempotency`), 0)
			return 1, result
		})
		Is(t.T, err, result)
		Same(t.T, "replayed", replayed, wantReplay)
	}
	do(errUndo, false)
	Entries(t.T, t.db)
	do(nil, false)
	do(nil, true)
	Entries(t.T, t.db, 1, 2, 3)
}

// snapshot reads through the ORM, locks a row that has changed since, and reads again.
func (t inside) snapshot() {
	var seen []int64
	runs := 0
	Check(t.T, rowlatch.InTx(t.Context(), t.db.DB, func(ctx context.Context, tx *rowlatch.DB) (err error) {
		if _, err := t.orm.Balances(ctx, false); err != nil {
			return err
		}
		if runs++; runs == 1 {
			t.db.Exec(t, `UPDATE accounts SET balance = 5 WHERE id = 1`)
		}
		if err := pessimistic.Lock(ctx, tx, Accounts, []any{1}); err != nil {
			return err
		}
		seen, err = t.orm.Balances(ctx, false)
		return err
	}))
	Same(t.T, "the balance under the lock", seen, []int64{5})
}

// deadlock swallows one, and goes on writing.
func (t inside) deadlock() {
	victims := map[string]func(context.Context, Repository) error{
		"a write": func(ctx context.Context, orm Repository) error { return orm.Credit(ctx, 2) },
		"among rows": func(ctx context.Context, orm Repository) error {
			_, err := orm.Balances(ctx, true)
			return err
		},
		"nested": func(ctx context.Context, orm Repository) error {
			return orm.Transact(ctx, func(orm Repository) error { return orm.Credit(ctx, 2) })
		},
	}
	rival := NewRival(t.T, t.db)
	for name, victim := range victims {
		t.db.Exec(t, `DELETE FROM entries`)
		runs := 0
		_, _, err := idempotency.Do(t.Context(), t.db.DB, idempotency.Request{Scope: "u", Key: name}, func(ctx context.Context, tx *rowlatch.DB) (int, error) {
			runs++
			Check(t.T, t.orm.Add(ctx, int64(runs)))
			if runs == 1 {
				err := rival.Deadlock(ctx, tx, func() error { return victim(ctx, t.orm) })
				Same(t.T, name+": the ORM met a deadlock", rowlatch.IsRetryable(err), true)
			}
			_ = t.orm.Add(ctx, int64(10*runs))
			return runs, nil
		})
		Check(t.T, err)
		Entries(t.T, t.db, 2, 20)
	}
}

// Ends runs fn, and then commits tx. It rolls back if fn fails or panics.
func Ends(tx driver.Tx, fn func() error) error {
	defer func() { _ = tx.Rollback() }()
	if err := fn(); err != nil {
		return err
	}
	return tx.Commit()
}

// Undone checks that add, which adds an entry of 1, commits and rolls back with the transaction of its context.
func Undone(t *testing.T, db *testdb.Target, add func(context.Context) error) {
	t.Helper()
	for _, result := range []error{errUndo, nil} {
		Is(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, _ *rowlatch.DB) error {
			Check(t, add(ctx))
			return result
		}), result)
	}
	Entries(t, db, 1)
}
