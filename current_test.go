package rowlatch_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/errgroup"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

// wallet is a repository that holds a pool.
type wallet struct{ db *rowlatch.DB }

func (w wallet) debit(ctx context.Context) error {
	return accounts.Update(ctx, rowlatch.Current(ctx, w.db), 1, rowlatch.Add("balance", -30))
}

var errChangedMind = errors.New("the caller has changed its mind")

func TestRepositoryJoinsItsCallersTransaction(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		rewrapped := sqldb.Wrap(db.Pool.SQL, db.Dialect)
		if db.Adapter == testdb.AdapterPgx {
			rewrapped = pgxdb.Wrap(db.Pool.Pgx)
		}
		for _, w := range []wallet{{db.DB}, {db.DB.Grouped()}, {rewrapped}} {
			wantIs(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, _ *rowlatch.DB) error {
				must(t, w.debit(ctx))
				return errChangedMind
			}), errChangedMind)
		}
		wantColumn(t, db, "balance", 1, 100)

		w := wallet{db.DB}
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, _ *rowlatch.DB) error {
			wantIs(t, rowlatch.InTx(ctx, rowlatch.Current(ctx, db.DB), func(ctx context.Context, _ *rowlatch.DB) error {
				must(t, w.debit(ctx))
				return errChangedMind
			}), errChangedMind)
			return w.debit(ctx)
		}))
		must(t, w.debit(t.Context()))
		wantColumn(t, db, "balance", 1, 40)
	})
}

func TestCurrentKeepsPoolsApart(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		other := db.Open(t).DB
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, outer *rowlatch.DB) error {
			if rowlatch.Current(ctx, other) != other || rowlatch.Current(ctx, nil) != nil {
				t.Error("the transaction of another pool was returned")
			}
			return rowlatch.InTx(ctx, other, func(ctx context.Context, middle *rowlatch.DB) error {
				if rowlatch.Current(ctx, db.DB) != outer || rowlatch.Current(ctx, other) != middle {
					t.Error("a pool did not get its own transaction")
				}
				return rowlatch.InTx(ctx, db.DB, func(ctx context.Context, inner *rowlatch.DB) error {
					if rowlatch.Current(ctx, db.DB) != inner || rowlatch.Current(ctx, outer) != outer {
						t.Error("a pool did not get its innermost transaction, or a transaction not itself")
					}
					return nil
				})
			})
		}))
	}, testdb.NotSQLite)
}

func TestBothAdaptersOnOnePgxPool(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		over := stdlib.OpenDBFromPool(db.Pool.Pgx)
		defer over.Close()
		viaSQL := sqldb.Wrap(over, db.Dialect)
		orm := sqldb.OpenDB(viaSQL)
		defer orm.Close()
		for _, begins := range []*rowlatch.DB{db.DB, viaSQL} {
			wantIs(t, rowlatch.InTx(t.Context(), begins, func(ctx context.Context, _ *rowlatch.DB) error {
				must(t, errors.Join(wallet{db.DB}.debit(ctx), wallet{viaSQL}.debit(ctx)))
				if _, err := orm.ExecContext(ctx, `UPDATE accounts SET balance = 0 WHERE id = 2`); begins == db.DB {
					wantPlainError(t, err, "cannot join")
				}
				return errChangedMind
			}), errChangedMind)
		}
		wantColumn(t, db, "balance", 1, 100)
		wantColumn(t, db, "balance", 2, 100)
	}, testdb.Only("postgres/pgx"))
}

func TestContextThatOutlivesItsTransaction(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		w := wallet{db.DB}
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			return rowlatch.AfterCommit(tx, func() { must(t, w.debit(ctx)) })
		}))
		var late func() error
		wantIs(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, _ *rowlatch.DB) error {
			late = func() error { return w.debit(ctx) }
			return errChangedMind
		}), errChangedMind)
		wantPlainError(t, late(), "the transaction has ended")
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			wantIs(t, rowlatch.InTx(ctx, tx, func(ctx context.Context, tx *rowlatch.DB) error {
				must(t, rowlatch.InTx(ctx, tx, func(ctx context.Context, _ *rowlatch.DB) error {
					late = func() error { return w.debit(ctx) }
					return nil
				}))
				return errChangedMind
			}), errChangedMind)
			wantPlainError(t, late(), "undone")
			return nil
		}))
		wantPlainError(t, late(), "undone")
		wantColumn(t, db, "balance", 1, 70)
	})
}

func TestWorkThatLeavesTheTransaction(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		w := wallet{db.DB}
		wantIs(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, _ *rowlatch.DB) error {
			must(t, w.debit(rowlatch.WithoutTx(ctx)))
			return errChangedMind
		}), errChangedMind)
		wantColumn(t, db, "balance", 1, 70)

		// A goroutine that comes as the COMMIT is about to be sent runs after it.
		var late errgroup.Group
		var inner context.Context
		slow := (*rowlatch.DB)((*conn.Handle)(db.DB).Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if call.Step == conn.StepCommit {
				late.Go(func() error {
					if rowlatch.Current(inner, db.DB) != db.DB {
						return errors.New("the goroutine was given the transaction")
					}
					return w.debit(inner)
				})
				time.Sleep(20 * time.Millisecond)
			}
			return run()
		}))
		must(t, rowlatch.InTx(t.Context(), slow, func(ctx context.Context, _ *rowlatch.DB) error { inner = ctx; return nil }))
		must(t, late.Wait())
		wantColumn(t, db, "balance", 1, 40)
	}, testdb.NotSQLite)
}

func TestCurrentInAWrappedTransactionOrConnection(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		undone := func(on *rowlatch.DB, repositories ...wallet) {
			wantIs(t, rowlatch.InTx(t.Context(), on, func(ctx context.Context, _ *rowlatch.DB) error {
				for _, w := range repositories {
					must(t, w.debit(ctx))
				}
				return errChangedMind
			}), errChangedMind)
		}
		tx, commit := begin(t, db)
		undone(tx, wallet{db.DB})
		must(t, commit())

		var single *rowlatch.DB
		if db.Adapter == testdb.AdapterPgx {
			c, err := db.Pool.Pgx.Acquire(t.Context())
			must(t, err)
			defer c.Release()
			single = pgxdb.Wrap(c)
		} else {
			c, err := db.Pool.SQL.Conn(t.Context())
			must(t, err)
			defer c.Close()
			single = sqldb.Wrap(c, db.Dialect)
		}
		undone(single, wallet{db.DB}, wallet{single})
		wantColumn(t, db, "balance", 1, 100)
	})
}
