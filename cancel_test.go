package rowlatch_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/sqldb"
)

func lockAccount(t *testing.T, db *testdb.Target, opts ...rowlatch.Clause) error {
	return rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
		return pessimistic.Lock(ctx, tx, accounts, []int{1}, opts...)
	})
}

func TestCancelledInTxReturnsAfterItsRollback(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		pool := db.Open(t, testdb.Addr(proxy.Addr()), testdb.Size(1))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		wantIs(t, rowlatch.InTx(ctx, pool.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, deposit(ctx, tx, 1, 1))
			proxy.Freeze()
			time.AfterFunc(200*time.Millisecond, proxy.Thaw)
			cancel()
			time.Sleep(20 * time.Millisecond) // lets a rollback that watches the context go first
			return nil
		}), context.Canceled)
		must(t, lockAccount(t, db, pessimistic.NoWait()))
		if used, open := pool.InUse(), pool.Conns(); used != 0 || open != 1 {
			t.Errorf("%d connections are in use and %d open, want 0 and 1", used, open)
		}
		wantColumn(t, db, "balance", 1, 100)
	}, testdb.NotSQLite)
}

func TestCancelFreesTheRowsOfAFunctionThatRunsOn(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		wantIs(t, rowlatch.InTx(ctx, db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, deposit(ctx, tx, 1, 1))
			cancel()
			return lockAccount(t, db)
		}), context.Canceled)
		wantColumn(t, db, "balance", 1, 100)
	}, testdb.Only(testdb.AdapterSQL))
}

// A late ROLLBACK would undo the next write on the connection, and on MySQL the
// next BEGIN would commit the cancelled transaction.
func TestCancelledInTxLeavesNothingOnAWrappedConnection(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		random := rand.New(rand.NewPCG(1, 2))
		var stored, unknown int64
		for range 300 {
			c, err := db.Pool.SQL.Conn(t.Context())
			must(t, err)
			on := sqldb.Wrap(c, db.Dialect)
			ctx, cancel := context.WithCancel(t.Context())
			if random.IntN(2) == 0 {
				time.AfterFunc(time.Duration(random.IntN(300))*time.Microsecond, cancel) // around BEGIN
			}
			wantIs(t, rowlatch.InTx(ctx, on, func(ctx context.Context, tx *rowlatch.DB) error {
				if err := deposit(ctx, tx, 1, 1); err != nil {
					return err
				}
				cancel()
				for range random.IntN(20_000) {
					_ = ctx.Err()
				}
				return nil
			}), context.Canceled)
			cancel()

			next := func(ctx context.Context, db *rowlatch.DB) error { return deposit(ctx, db, 2, 1) }
			if random.IntN(2) == 0 {
				err = next(t.Context(), on)
			} else {
				err = rowlatch.InTx(t.Context(), on, next)
			}
			switch {
			case err == nil:
				stored++
			case errors.Is(err, rowlatch.ErrUnknownOutcome): // an interrupted statement has cost the connection
				unknown++
			}
			_ = c.Close() // which may have closed it
		}
		wantColumn(t, db, "balance", 1, 100)
		if got := db.Int(t, `SELECT balance FROM accounts WHERE id = 2`) - 100; got < stored || got > stored+unknown || stored < 100 {
			t.Errorf("%d writes are stored, %d succeeded and %d are unknown", got, stored, unknown)
		}
	}, testdb.Only(testdb.AdapterSQL), testdb.Direct)
}
