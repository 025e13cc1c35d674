package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/errgroup"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/sqldb"
)

// Each key comes to both pools, and plain writers wait for the row that the work has locked.
func TestWorkUsesThePool(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE totals (id BIGINT PRIMARY KEY, n BIGINT NOT NULL)`)
		db.Exec(t, `INSERT INTO totals VALUES (1, 0)`)
		totals := rowlatch.Table{Name: "totals"}
		pools := []*rowlatch.DB{db.Open(t, testdb.Size(2)).DB, db.Open(t, testdb.Size(4)).DB}
		ctx, cancel := context.WithTimeout(t.Context(), testdb.Patience)
		defer cancel()
		must(t, together(48, func(i int) error {
			pool := pools[i%2]
			if i >= 32 {
				return totals.Update(ctx, pool, 1, rowlatch.Add("n", 1))
			}
			_, _, err := idempotency.Do(ctx, pool, keyed(fmt.Sprint(i/2)), func(ctx context.Context, tx *rowlatch.DB) (r receipt, err error) {
				if err := totals.Update(ctx, tx, 1, rowlatch.Add("n", 1)); err != nil {
					return r, err
				}
				var helper errgroup.Group
				helper.Go(func() (err error) { r, err = pay(ctx, pool); return err })
				err = helper.Wait()
				return r, err
			}, patient)
			return err
		}))
		if n := db.Int(t, `SELECT n FROM totals`); n != 32 {
			t.Errorf("the total is %d, want 32", n)
		}
	}, testdb.NotSQLite)
}

func TestWorkUsesASmallPoolThatHasLockers(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		workBesideLockers(t, db, func(size int) *rowlatch.DB { return db.Open(t, testdb.Size(size)).DB })
	}, testdb.NotSQLite)
}

func TestWorkUsesASmallPgxPoolUnderDatabaseSQL(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var open atomic.Int64
		t.Cleanup(func() {
			if n := open.Load(); n != 0 {
				t.Errorf("%d connections passed AfterConnect and not BeforeClose", n)
			}
		})
		workBesideLockers(t, db, func(size int) *rowlatch.DB {
			config, err := pgxpool.ParseConfig(db.DSN)
			must(t, err)
			config.MaxConns = int32(size)
			config.AfterConnect = func(context.Context, *pgx.Conn) error { open.Add(1); return nil }
			config.BeforeClose = func(*pgx.Conn) { open.Add(-1) }
			under, err := pgxpool.NewWithConfig(t.Context(), config)
			must(t, err)
			t.Cleanup(under.Close)
			pool := stdlib.OpenDBFromPool(under)
			t.Cleanup(func() { must(t, pool.Close()) })
			return sqldb.Wrap(pool, db.Dialect)
		})
	}, testdb.Only("postgres/sql"))
}

// workBesideLockers has lockers that would take all but one connection, and work that needs two.
func workBesideLockers(t *testing.T, db *testdb.Target, open func(size int) *rowlatch.DB) {
	ctx, cancel := context.WithTimeout(t.Context(), testdb.Patience)
	defer cancel()
	for size := 2; size <= 4; size++ {
		pool := open(size)
		for i := range size - 1 {
			leases, err := lease.New(pool, lease.Config{})
			must(t, err)
			defer leases.Close()
			_, err = leases.Lock(ctx, fmt.Sprint(size, i))
			must(t, err)
		}
		must(t, together(4, func(i int) error {
			_, _, err := idempotency.Do(ctx, pool, keyed(fmt.Sprint(size, i)), func(ctx context.Context, _ *rowlatch.DB) (receipt, error) {
				return pay(ctx, pool)
			})
			return err
		}))
	}
	wantRows(t, db, "payments", 12)
}

func TestSlowWorkDoesNotStopOtherWrites(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		pool := db.Open(t, testdb.Size(2))
		finish := stall(t, pool.DB, request)
		ctx, cancel := context.WithTimeout(t.Context(), testdb.Patience)
		defer cancel()
		must(t, together(40, func(int) error { _, err := pay(ctx, pool.DB); return err }))
		must(t, finish(nil))
		wantRows(t, db, "payments", 41)
	}, testdb.NotSQLite)
}

// Once the line has stood still, the last connection goes to the writes that can use it.
func TestSlowWorkKeepsAConnectionFromItsWaiters(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `INSERT INTO payments (id, amount) VALUES (100, 0), (200, 0)`)
		pool, one := db.Open(t, testdb.Size(2)), rowlatch.Add("amount", 1)
		ctx, cancel := context.WithTimeout(t.Context(), testdb.Patience)
		defer cancel()
		var waiters errgroup.Group
		_, _, err := idempotency.Do(ctx, pool.DB, request, func(own context.Context, tx *rowlatch.DB) (int, error) {
			must(t, payments.Update(own, tx, 100, one))
			waiters.Go(func() error { return payments.Update(ctx, pool.DB, 100, one) })
			for range 2 {
				must(t, together(1, func(int) error { return payments.Update(ctx, pool.DB, 200, one) }))
			}
			return 0, payments.Update(own, pool.DB, 200, one)
		})
		must(t, err)
		must(t, waiters.Wait())
		if sum := db.Int(t, `SELECT SUM(amount) FROM payments`); sum != 5 {
			t.Errorf("the sum is %d, want 5", sum)
		}
	}, testdb.NotSQLite)
}

// poolOfTwo makes the payments 100 and 200, and returns a pool that has added 1 to the first, and so knows the table.
func poolOfTwo(t *testing.T, db *testdb.Target) (context.Context, *testdb.Pool) {
	t.Helper()
	db.Exec(t, `INSERT INTO payments (id, amount) VALUES (100, 0), (200, 0)`)
	pool := db.Open(t, testdb.Size(2))
	ctx, cancel := context.WithTimeout(t.Context(), testdb.Patience)
	t.Cleanup(cancel)
	must(t, payments.Update(ctx, pool.DB, 100, rowlatch.Add("amount", 1)))
	return ctx, pool
}

func TestWriteOnTheLastConnectionMakesWayForTheWork(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, pool := poolOfTwo(t, db)
		one := rowlatch.Add("amount", 1)
		for i, write := range []func() error{
			func() error { return payments.Update(ctx, pool.DB, 100, one) },
			func() error { return payments.Upsert(ctx, pool.DB, 100, one) },
			func() error {
				return rowlatch.Apply(ctx, pool.DB, payments.UpdateOp(100, one), payments.InsertOp(rowlatch.Set("id", 300), rowlatch.Set("amount", 0)))
			},
		} {
			var waiter errgroup.Group
			_, _, err := idempotency.Do(ctx, pool.DB, keyed(fmt.Sprint(i)), func(own context.Context, tx *rowlatch.DB) (int, error) {
				must(t, testdb.OwnSQL(own, tx, `UPDATE payments SET amount = amount + 1 WHERE id = 100`))
				waiter.Go(write)
				time.Sleep(1500 * time.Millisecond) // in which the line stands still, and the write gets the connection
				return 0, testdb.OwnSQL(own, pool.DB, `UPDATE payments SET amount = amount + 1 WHERE id = 200`)
			}, idempotency.NoPrune())
			must(t, errors.Join(err, waiter.Wait()))
		}
		if sum := db.Int(t, `SELECT SUM(amount) FROM payments`); sum != 10 {
			t.Errorf("the sum is %d, want 10", sum)
		}
	}, testdb.Only("postgres/pgx", testdb.MySQL))
}

// A write that is already waiting in the server will want the work's row next.
func TestWorkDoesNotBeginOnTheLastConnectionBesideAWrite(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, pool := poolOfTwo(t, db)
		one := rowlatch.Add("amount", 1)
		var calls errgroup.Group
		locked := make(chan struct{}, 20)
		must(t, rowlatch.InTx(ctx, db.DB, func(own context.Context, tx *rowlatch.DB) error {
			must(t, testdb.OwnSQL(own, tx, `UPDATE payments SET amount = amount WHERE id = 100`))
			calls.Go(func() error {
				_, err := payments.UpdateAll(ctx, pool.DB, one, rowlatch.AtLeast("id", 100))
				return err
			})
			for pool.InUse() == 0 && ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			calls.Go(func() error {
				_, _, err := idempotency.Do(ctx, pool.DB, request, func(ctx context.Context, tx *rowlatch.DB) (int, error) {
					err := payments.Update(ctx, tx, 200, one)
					locked <- struct{}{}
					return 0, errors.Join(err, testdb.OwnSQL(ctx, pool.DB, `SELECT 1`))
				}, idempotency.NoPrune())
				return err
			})
			select {
			case <-locked:
			case <-time.After(1500 * time.Millisecond): // the line has stood still
			}
			return nil
		}))
		must(t, calls.Wait())
		if sum := db.Int(t, `SELECT SUM(amount) FROM payments`); sum != 4 {
			t.Errorf("the sum is %d, want 4", sum)
		}
	}, testdb.Only("postgres/pgx", testdb.MySQL))
}
