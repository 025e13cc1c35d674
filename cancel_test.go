package rowlatch_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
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

// watchedConn lets a test see, and hold up, what database/sql asks of a real connection.
type watchedConn struct {
	driver.Conn
	onBegin  func(ctx context.Context)
	onCommit func()
}

func (c watchedConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	tx, err := c.Conn.(driver.ConnBeginTx).BeginTx(ctx, opts)
	if err != nil {
		return nil, err
	}
	c.onBegin(ctx)
	return watchedTx{tx, c.onCommit}, nil
}

func (c watchedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.Conn.(driver.ExecerContext).ExecContext(ctx, query, args)
}

type watchedTx struct {
	driver.Tx
	onCommit func()
}

func (t watchedTx) Commit() error {
	t.onCommit()
	return t.Tx.Commit()
}

type watcher struct {
	db   *testdb.Target
	conn watchedConn
}

func (w watcher) Driver() driver.Driver { return w.db.SQL.Driver() }

func (w watcher) Connect(context.Context) (_ driver.Conn, err error) {
	w.conn.Conn, err = w.Driver().Open(w.db.DSN)
	return w.conn, err
}

// watch returns a handle on one connection, on which the hooks run after BEGIN and before COMMIT.
func watch(t *testing.T, db *testdb.Target, onBegin func(context.Context), onCommit func()) *rowlatch.DB {
	pool := sql.OpenDB(watcher{db, watchedConn{onBegin: onBegin, onCommit: onCommit}})
	c, err := pool.Conn(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(c.Close(), pool.Close())) })
	return sqldb.Wrap(c, db.Dialect)
}

// Had InTx returned first, the caller's next write could have joined the transaction.
func TestInTxWaitsForItsCommitOnAWrappedConnection(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		on := watch(t, db, func(context.Context) {}, func() {
			cancel()
			time.Sleep(50 * time.Millisecond)
		})
		must(t, rowlatch.InTx(ctx, on, func(ctx context.Context, tx *rowlatch.DB) error { return deposit(ctx, tx, 1, 1) }))
		wantColumn(t, db, "balance", 1, 101)
	}, testdb.Only(testdb.AdapterSQL), testdb.Direct)
}

func TestDriverSeesTheDeadlineOfInTx(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		var got time.Time
		on := watch(t, db, func(ctx context.Context) { got, _ = ctx.Deadline() }, func() {})
		want := time.Now().Add(time.Minute)
		ctx, cancel := context.WithDeadline(t.Context(), want)
		defer cancel()
		must(t, rowlatch.InTx(ctx, on, func(context.Context, *rowlatch.DB) error { return nil }))
		if !got.Equal(want) {
			t.Errorf("BEGIN had the deadline %v, want %v", got, want)
		}
	}, testdb.Only(testdb.AdapterSQL), testdb.Direct, testdb.NotSQLite)
}

// To close a connection to SQLite is to lose its temporary tables, or a whole database in memory.
func TestCancelAtBeginKeepsAWrappedSQLiteConnection(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		on := watch(t, db, func(life context.Context) {
			cancel()
			time.Sleep(20 * time.Millisecond)
			if life.Err() != nil {
				t.Error("the transaction's context has ended, which lets database/sql close the connection")
			}
		}, func() {})
		wantIs(t, rowlatch.InTx(ctx, on, func(context.Context, *rowlatch.DB) error { return nil }), context.Canceled)
		must(t, deposit(t.Context(), on, 1, 1))
		wantColumn(t, db, "balance", 1, 101)
	}, testdb.Only("sqlite/sql"))
}

// The rollback that a deadline sets off shows in the function as other errors.
func TestInTxReportsTheDeadlineBehindItsRollback(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		mine := errors.New("out of stock")
		must(t, lockAccount(t, db)) // so that the deadline does not fall on connecting
		for _, wrap := range []func(error) error{
			func(err error) error { return err },
			func(err error) error { return fmt.Errorf("list accounts: %w", err) },
			func(error) error { return mine },
		} {
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			var returned error
			err := rowlatch.InTx(ctx, db.DB, func(_ context.Context, tx *rowlatch.DB) error {
				rows, err := sqldb.Unwrap(tx).QueryContext(t.Context(), `SELECT id FROM accounts`)
				if err != nil {
					return err
				}
				defer rows.Close()
				failure := rows.Err // keeps rows out of the closure, where the linter would lose sight of it
				testdb.Eventually(t, "the rollback has closed the rows", func() bool { return failure() != nil })
				returned = wrap(rows.Err())
				return returned
			})
			cancel()
			if errors.Is(returned, mine) {
				if err.Error() != mine.Error() {
					t.Errorf("got %v, want the function's own error", err)
				}
				continue
			}
			wantIs(t, err, context.DeadlineExceeded)
		}
	}, testdb.Only(testdb.AdapterSQL))
}
