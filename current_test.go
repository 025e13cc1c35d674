package rowlatch_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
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

func TestCurrentInEveryKindOfPgxTransaction(t *testing.T) {
	type decorated struct{ pgx.Tx }
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		ctx, other, plain := t.Context(), db.Open(t).DB, sqldb.Wrap(db.SQL, db.Dialect)
		joins := func(q pgxdb.Querier) {
			t.Helper()
			wantIs(t, rowlatch.InTx(ctx, pgxdb.Wrap(q), func(ctx context.Context, tx *rowlatch.DB) error {
				if rowlatch.Current(ctx, db.DB) != tx || rowlatch.Current(ctx, other) != other || rowlatch.Current(ctx, plain) != plain {
					t.Errorf("%T: the pool has not got its transaction, or another pool has", q)
				}
				return errors.Join(wallet{db.DB}.debit(ctx), errChangedMind)
			}), errChangedMind)
		}
		c, err := db.Pool.Pgx.Acquire(ctx)
		must(t, err)
		defer c.Release()
		joins(c.Conn())
		for _, begin := range []func(context.Context) (pgx.Tx, error){db.Pool.Pgx.Begin, c.Begin} {
			tx, err := begin(ctx)
			must(t, err)
			joins(tx)
			joins(decorated{tx})
			must(t, pgx.BeginFunc(ctx, tx, func(nested pgx.Tx) error { joins(nested); return nil }))
			must(t, tx.Commit(ctx))
		}

		var late context.Context
		must(t, pgx.BeginFunc(ctx, c, func(tx pgx.Tx) error {
			return rowlatch.InTx(ctx, pgxdb.Wrap(tx), func(ctx context.Context, _ *rowlatch.DB) error { late = ctx; return nil })
		}))
		must(t, c.Hijack().Close(ctx))
		wantIs(t, wallet{db.DB}.debit(late), errors.ErrUnsupported)
		wantColumn(t, db, "balance", 1, 100)
	}, testdb.Only("postgres/pgx"))
}

func TestCurrentDoesNotGuessAHiddenPool(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		tx, err := db.Pool.SQL.BeginTx(t.Context(), nil)
		must(t, err)
		defer func() { _ = tx.Rollback() }()
		must(t, rowlatch.InTx(t.Context(), sqldb.WrapTx(ormTx{tx}, db.Dialect), func(ctx context.Context, _ *rowlatch.DB) error {
			wantIs(t, wallet{db.DB}.debit(ctx), errors.ErrUnsupported)
			orm := sqldb.OpenDB(db.DB)
			defer orm.Close()
			_, err := orm.ExecContext(ctx, `UPDATE accounts SET balance = 0`)
			wantIs(t, err, errors.ErrUnsupported)
			wantIs(t, sqldb.Unwrap(rowlatch.Current(ctx, db.DB)).QueryRowContext(ctx, `SELECT 1`).Scan(), errors.ErrUnsupported)
			return wallet{db.DB}.debit(rowlatch.WithoutTx(ctx))
		}))
		must(t, tx.Commit())
		wantColumn(t, db, "balance", 1, 70)
	}, func(db *testdb.Target) bool { return db.Adapter == testdb.AdapterSQL && testdb.NotSQLite(db) })
}

// ormTx keeps its *sql.Tx to itself, as ent's does.
type ormTx struct{ real *sql.Tx }

func (o ormTx) Commit() error   { return o.real.Commit() }
func (o ormTx) Rollback() error { return o.real.Rollback() }

func (o ormTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return o.real.ExecContext(ctx, query, args...)
}

func (o ormTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return o.real.QueryContext(ctx, query, args...)
}

func TestOwnSQLDoesNotOutliveItsSavepoint(t *testing.T) {
	const empty = `UPDATE accounts SET balance = 0`
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		must(t, rowlatch.InTx(t.Context(), db.DB, func(outer context.Context, tx *rowlatch.DB) error {
			var ctx context.Context
			wantIs(t, rowlatch.InTx(outer, tx, func(inner context.Context, _ *rowlatch.DB) error { ctx = inner; return errChangedMind }), errChangedMind)
			late := rowlatch.Current(ctx, db.DB)
			failures := []error{testdb.OwnSQL(ctx, late, empty)}
			if q := pgxdb.Unwrap(late).(pgx.Tx); db.Adapter == testdb.AdapterPgx {
				busy, err := pgxdb.Unwrap(tx).Query(outer, `SELECT 1`) // a refusal must not need the connection
				must(t, err)
				var batch pgx.Batch
				batch.Queue(empty)
				rows, _ := q.Query(ctx, empty)
				rows.Close()
				_, nesting := q.Begin(ctx)
				_, copying := q.CopyFrom(ctx, pgx.Identifier{"accounts"}, []string{"id"}, pgx.CopyFromRows([][]any{{9}}))
				objects := q.LargeObjects()
				_, creating := objects.Create(ctx, 0)
				failures = append(failures, creating, rows.Err(), q.QueryRow(ctx, empty).Scan(), q.SendBatch(ctx, &batch).Close(), nesting, copying)
				busy.Close()
			} else {
				_, querying := sqldb.Unwrap(late).QueryContext(ctx, empty)    //nolint:rowserrcheck,sqlclosecheck // there are none
				_, preparing := sqldb.Unwrap(late).PrepareContext(ctx, empty) //nolint:sqlclosecheck // there is none
				failures = append(failures, sqldb.Unwrap(late).QueryRowContext(ctx, empty).Scan(), querying, preparing)
			}
			for _, err := range failures {
				wantPlainError(t, err, "undone")
			}
			return wallet{db.DB}.debit(outer)
		}))
		wantColumn(t, db, "balance", 1, 70)
	})
}

func TestPgxSavepointDropsItsHooks(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		var ran string
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			register := func(name string) error { return rowlatch.AfterCommit(tx, func() { ran += name }) }
			own := pgxdb.Unwrap(tx).(pgx.Tx)
			must(t, pgx.BeginFunc(ctx, own, func(kept pgx.Tx) error {
				must(t, register("a"))
				wantIs(t, pgx.BeginFunc(ctx, kept, func(pgx.Tx) error { return errors.Join(register("b"), errChangedMind) }), errChangedMind)
				return rowlatch.InTx(ctx, pgxdb.Wrap(kept), func(ctx context.Context, _ *rowlatch.DB) error {
					return rowlatch.AfterCommit(rowlatch.Current(ctx, db.DB), func() { ran += "c" })
				})
			}))
			var batch pgx.Batch
			batch.Queue("ROLLBACK TO t")
			must(t, errors.Join(testdb.OwnSQL(ctx, tx, "SAVEPOINT t"), register("f"), own.SendBatch(ctx, &batch).Close()))
			return errors.Join(testdb.OwnSQL(ctx, tx, "SAVEPOINT s"), register("d"), testdb.OwnSQL(ctx, tx, "ROLLBACK TO s"), register("e"))
		}))
		if ran != "ace" {
			t.Errorf("the hooks %q ran, want ace", ran)
		}
	}, testdb.Only("postgres/pgx"))
}
