package sqldb_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

var onMySQL = testdb.Dialects(rowlatch.MySQL)

func withServer(db *testdb.Target) bool { return testdb.NotSQLite(db) && testdb.Direct(db) }

// lockCounter keeps counter 1 locked until the returned function is called.
func lockCounter(t *testing.T, db *testdb.Target) (unlock func()) {
	tx, err := db.SQL.BeginTx(context.Background(), nil)
	must(t, err)
	unlock = func() { _ = tx.Rollback() }
	t.Cleanup(unlock)
	_, err = tx.ExecContext(t.Context(), `UPDATE counters SET n = n WHERE id = 1`)
	must(t, err)
	return unlock
}

// updating counts the sessions that are at an UPDATE.
func updating(t *testing.T, db *testdb.Target) int64 {
	if db.Dialect == rowlatch.Postgres {
		return db.Int(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = ? AND wait_event_type = 'Lock'`, db.Database)
	}
	return db.Int(t, `SELECT count(*) FROM information_schema.processlist WHERE db = ? AND info LIKE 'UPDATE%'`, db.Database)
}

// plainConn hides all of a connection but what a thin tracing wrapper passes on.
type plainConn struct {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
}

type wrapper struct {
	db  *testdb.Target
	dsn string
}

func (w wrapper) Driver() driver.Driver { return w.db.SQL.Driver() }

func (w wrapper) Connect(context.Context) (driver.Conn, error) {
	c, err := w.Driver().Open(w.dsn)
	if err != nil {
		return nil, err
	}
	return plainConn{c, c.(driver.ConnBeginTx), c.(driver.ConnPrepareContext), c.(driver.ExecerContext), c.(driver.QueryerContext)}, nil
}

func wrappedPool(t *testing.T, db *testdb.Target, opts ...testdb.Option) *sql.DB {
	pool := sql.OpenDB(wrapper{db, db.DSNWith(t, opts...)})
	t.Cleanup(func() { must(t, pool.Close()) })
	return pool
}

// both writes counter 2, and then counter 1.
func both(ctx context.Context, tx *rowlatch.DB) error {
	return errors.Join(counters.Update(ctx, tx, 2, rowlatch.Add("n", 1)), increment(ctx, tx))
}

const rawIncrement = `UPDATE counters SET n = n + 1 WHERE id = 1`

// ways has the ways to write counter 1 through database/sql.
var ways = map[string]func(ctx context.Context, pool *sql.DB, d rowlatch.Dialect) error{
	"pool": func(ctx context.Context, pool *sql.DB, d rowlatch.Dialect) error {
		return increment(ctx, sqldb.Wrap(pool, d))
	},
	"pool without the cache": func(ctx context.Context, pool *sql.DB, d rowlatch.Dialect) error {
		return increment(ctx, sqldb.Wrap(pool, d, sqldb.NoStatementCache(), nil))
	},
	"returning": func(ctx context.Context, pool *sql.DB, d rowlatch.Dialect) error {
		return counters.Update(ctx, sqldb.Wrap(pool, d), 1, rowlatch.Add("n", 1), rowlatch.Returning("n", new(int64)))
	},
	"InTx": func(ctx context.Context, pool *sql.DB, d rowlatch.Dialect) error {
		return rowlatch.InTx(ctx, sqldb.Wrap(pool, d), both, rowlatch.Isolation(sql.LevelReadCommitted))
	},
	"own statement in InTx": func(ctx context.Context, pool *sql.DB, d rowlatch.Dialect) error {
		return rowlatch.InTx(ctx, sqldb.Wrap(pool, d), func(ctx context.Context, tx *rowlatch.DB) error {
			s, err := sqldb.Unwrap(tx).PrepareContext(ctx, rawIncrement)
			if err != nil {
				return err
			}
			defer s.Close()
			_, err = s.ExecContext(ctx)
			return err
		})
	},
	"connection": func(ctx context.Context, pool *sql.DB, d rowlatch.Dialect) error {
		return onConn(ctx, pool, func(c *sql.Conn) error { return increment(ctx, sqldb.Wrap(c, d)) })
	},
	"InTx on a connection": func(ctx context.Context, pool *sql.DB, d rowlatch.Dialect) error {
		return onConn(ctx, pool, func(c *sql.Conn) error { return rowlatch.InTx(ctx, sqldb.Wrap(c, d), both) })
	},
	"transaction": func(ctx context.Context, pool *sql.DB, d rowlatch.Dialect) error {
		return inTx(context.Background(), pool, func(tx *sql.Tx) error { return both(ctx, sqldb.Wrap(tx, d)) })
	},
	"transaction with the same context": func(ctx context.Context, pool *sql.DB, d rowlatch.Dialect) error {
		return inTx(ctx, pool, func(tx *sql.Tx) error { return both(ctx, sqldb.Wrap(tx, d)) })
	},
	"ORM's transaction": func(ctx context.Context, pool *sql.DB, d rowlatch.Dialect) error {
		return inTx(ctx, pool, func(tx *sql.Tx) error { return both(ctx, sqldb.WrapTx(hidden{struct{ sqldb.Tx }{tx}, tx.Rollback}, d)) })
	},
	"own statement in a transaction": func(ctx context.Context, pool *sql.DB, d rowlatch.Dialect) error {
		return inTx(ctx, pool, func(tx *sql.Tx) error {
			_, err := sqldb.Unwrap(sqldb.Wrap(tx, d)).ExecContext(ctx, rawIncrement)
			return err
		})
	},
	"ORM's statement in InTx": func(ctx context.Context, pool *sql.DB, d rowlatch.Dialect) error {
		db := sqldb.Wrap(pool, d)
		orm := sqldb.OpenDB(db)
		defer orm.Close()
		return rowlatch.InTx(ctx, db, func(ctx context.Context, _ *rowlatch.DB) error {
			return inTx(ctx, orm, func(tx *sql.Tx) error {
				_, err := tx.ExecContext(ctx, rawIncrement)
				return err
			})
		})
	},
	"ORM's transaction on OpenDB": func(ctx context.Context, pool *sql.DB, d rowlatch.Dialect) error {
		orm := sqldb.OpenDB(sqldb.Wrap(pool, d))
		defer orm.Close()
		return inTx(context.Background(), orm, func(tx *sql.Tx) error {
			return both(ctx, sqldb.WrapTx(hidden{struct{ sqldb.Tx }{tx}, tx.Rollback}, d))
		})
	},
}

func onConn(ctx context.Context, pool *sql.DB, use func(*sql.Conn) error) error {
	c, err := pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}

func inTx(ctx context.Context, pool *sql.DB, use func(*sql.Tx) error) error {
	tx, err := pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := use(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// abandon cancels write once it waits for counter 1, and checks that it neither waits on nor lands.
func abandon(t *testing.T, db *testdb.Target, write func(context.Context) error) {
	t.Helper()
	unlock := lockCounter(t, db)
	defer unlock()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	failed := make(chan error, 1)
	go func() { failed <- write(ctx) }()
	testdb.Eventually(t, "the write to wait", func() bool { return updating(t, db) == 1 })
	cancel()
	if err := <-failed; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	testdb.Eventually(t, "the server to stop waiting", func() bool { return updating(t, db) == 0 })
	db.Exec(t, `UPDATE counters SET n = n WHERE id = 2`) // waits if the transaction has kept its first row
	unlock()
	if n := db.Int(t, `SELECT sum(n) FROM counters`); n != 0 {
		t.Errorf("%d abandoned writes have landed", n)
	}
}

func TestServerStopsWhenTheCallerDoes(t *testing.T) {
	withCounter(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `INSERT INTO counters VALUES (2, 0)`)
		pools := map[string]*sql.DB{"one": db.Open(t, testdb.Size(1)).SQL, "eight": db.Pool.SQL}
		if onMySQL(db) {
			pools["wrapped"] = wrappedPool(t, db)
		}
		for kind, pool := range pools {
			for name, write := range ways {
				t.Run(kind+"/"+name, func(t *testing.T) {
					abandon(t, db, func(ctx context.Context) error { return write(ctx, pool, db.Dialect) })
				})
			}
		}
	}, func(db *testdb.Target) bool { return withServer(db) && db.Adapter == testdb.AdapterSQL })
}

func TestCancelledInTxStopsAStatementThatHasAnotherContext(t *testing.T) {
	withCounter(t, func(t *testing.T, db *testdb.Target) {
		abandon(t, db, func(ctx context.Context) error {
			return rowlatch.InTx(ctx, db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				_, err := sqldb.Unwrap(tx).ExecContext(context.WithoutCancel(ctx), rawIncrement)
				return errors.Join(err, ctx.Err())
			})
		})
	}, onMySQL)
}

func TestStatementThatOutlastsTheReadTimeoutIsStopped(t *testing.T) {
	withCounter(t, func(t *testing.T, db *testdb.Target) {
		pool := db.Open(t, testdb.Param("readTimeout", "1s"))
		unlock := lockCounter(t, db)
		if err := increment(t.Context(), pool.DB); !errors.Is(err, rowlatch.ErrUnknownOutcome) {
			t.Errorf("got %v, want an unknown outcome", err)
		}
		testdb.Eventually(t, "the server to stop waiting", func() bool { return updating(t, db) == 0 })
		unlock()
	}, onMySQL)
}

func TestAbandonedWritesDoNotPileUp(t *testing.T) {
	withCounter(t, func(t *testing.T, db *testdb.Target) {
		pool := db.Open(t, testdb.Size(2))
		unlock := lockCounter(t, db)
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for range 6 {
					ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
					if err := increment(ctx, pool.DB); err == nil {
						t.Error("a write to a locked row has succeeded")
					}
					cancel()
				}
			})
		}
		callers.Wait()
		testdb.Eventually(t, "the server to stop waiting", func() bool { return updating(t, db) == 0 })
		unlock()
		must(t, increment(t.Context(), pool.DB))
		if n := db.Int(t, `SELECT n FROM counters`); n != 1 {
			t.Errorf("%d abandoned writes have landed", n-1)
		}
	}, withServer)
}

// poolAtItsAccountsLimit returns a pool of two, whose account may have no third connection.
func poolAtItsAccountsLimit(t *testing.T, db *testdb.Target) *testdb.Pool {
	name, login := db.Account(t)
	db.Exec(t, `GRANT SELECT, UPDATE ON counters TO `+name)
	db.Exec(t, `ALTER USER `+name+` WITH MAX_USER_CONNECTIONS 2`)
	return db.Open(t, login, testdb.Size(2))
}

func TestAccountAtItsConnectionLimitStopsItsStatement(t *testing.T) {
	withCounter(t, func(t *testing.T, db *testdb.Target) {
		pool := poolAtItsAccountsLimit(t, db)
		must(t, onConn(t.Context(), pool.SQL, func(*sql.Conn) error { return pool.SQL.PingContext(t.Context()) }))
		abandon(t, db, func(ctx context.Context) error { return increment(ctx, pool.DB) })
	}, onMySQL)
}

// The account's other connection is busy when the caller gives up, and comes free a little later.
func TestKillWaitsForRoom(t *testing.T) {
	withCounter(t, func(t *testing.T, db *testdb.Target) {
		pool := poolAtItsAccountsLimit(t, db)
		busy, err := pool.SQL.Conn(t.Context())
		must(t, err)
		abandon(t, db, func(ctx context.Context) error {
			defer busy.Close()
			return increment(ctx, pool.DB)
		})
	}, onMySQL)
}

// multiplexer imitates ProxySQL. A client's UPDATE goes to a session of its own, and its other
// statements to the shared one, or to a new one while that is busy. It answers one query itself.
type multiplexer struct {
	wrapper
	shared driver.Conn
	busy   *atomic.Bool
}

func (m multiplexer) Connect(ctx context.Context) (driver.Conn, error) {
	c, err := m.wrapper.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return multiplexed{c.(plainConn), m}, nil
}

type multiplexed struct {
	plainConn
	proxy multiplexer
}

func (c multiplexed) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	switch {
	case query == "SELECT CONNECTION_ID()":
		query = "SELECT 1"
	case strings.Contains(query, "CONNECTION_ID()") && !c.proxy.busy.Load():
		return c.proxy.shared.(driver.QueryerContext).QueryContext(ctx, query, args)
	}
	return c.plainConn.QueryContext(ctx, query, args)
}

func TestNoKillThroughAProxyWithIDsOfItsOwn(t *testing.T) {
	withCounter(t, func(t *testing.T, db *testdb.Target) {
		proxy := multiplexer{wrapper: wrapper{db, db.DSN}, busy: new(atomic.Bool)}
		var err error
		proxy.shared, err = proxy.Driver().Open(db.DSN)
		must(t, err)
		defer proxy.shared.Close()
		pool := sql.OpenDB(proxy)
		defer pool.Close()
		on := sqldb.Wrap(pool, db.Dialect)
		must(t, increment(t.Context(), on))

		proxy.busy.Store(true) // with another client's work
		unlock := lockCounter(t, db)
		ctx, cancel := context.WithCancel(t.Context())
		var caller sync.WaitGroup
		caller.Go(func() { _ = increment(ctx, on) })
		testdb.Eventually(t, "the write to wait", func() bool { return updating(t, db) == 1 })
		cancel()
		caller.Wait()
		time.Sleep(300 * time.Millisecond) // for a kill that outlasts the call
		unlock()
		if err := proxy.shared.(driver.Pinger).Ping(t.Context()); err != nil {
			t.Errorf("the other client got %v", err)
		}
	}, onMySQL)
}

// A kill must never reach a connection that has gone on to another caller.
func TestCancellationsHarmNoOtherCaller(t *testing.T) {
	withCounter(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `INSERT INTO counters VALUES (2, 0)`)
		pool := db.Open(t, testdb.Size(3))
		ctx, stop := context.WithCancel(t.Context())
		var bystander sync.WaitGroup
		bystander.Go(func() {
			for ctx.Err() == nil {
				if _, err := pool.SQL.ExecContext(t.Context(), `DO SLEEP(0.002)`); err != nil {
					t.Errorf("a bystander got %v", err)
				}
			}
		})
		for _, write := range ways {
			for i := range 20 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i*i)*10*time.Microsecond)
				_ = write(ctx, pool.SQL, db.Dialect) // any outcome will do
				cancel()
			}
		}
		stop()
		bystander.Wait()
	}, onMySQL)
}
