package layout_test

import (
	"context"
	"runtime"
	"testing"
	"time"
	"weak"

	"golang.org/x/sync/errgroup"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/compat/redsync"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/ratelimit"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

type counter struct{ ID, N, Version int64 }

func stateOf(db *rowlatch.DB) *conn.State { return (*conn.Handle)(db).Pool().State() }

func TestHandlesOnOnePoolShareItsState(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		pool := db.Open(t)
		again := sqldb.Wrap(pool.SQL, db.Dialect)
		if pool.Pgx != nil {
			again = pgxdb.Wrap(pool.Pgx)
		}
		if stateOf(again) != stateOf(pool.DB) || stateOf(db.DB) == stateOf(pool.DB) {
			t.Error("a pool's state is not its own, and the same through every handle")
		}
	})
}

// The stores outlive the pool, as package-level variables do.
func TestStateIsFreedWithItsPool(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		ctx, table := t.Context(), rowlatch.Table{Name: "counters", Version: "version"}
		check(migrations.Up(ctx, db.SQL, db.Dialect))
		db.Exec(t, `CREATE TABLE counters (id BIGINT PRIMARY KEY, n BIGINT NOT NULL, version BIGINT NOT NULL)`)
		plain, err := optimistic.NewStore[counter](table, optimistic.Config{})
		check(err)
		coalescing, err := optimistic.NewStore[counter](table, optimistic.Config{Coalesce: true})
		check(err)

		use := func() weak.Pointer[conn.State] {
			pool, err := testdb.Connect(db.Name, db.DSN)
			check(err)
			defer pool.Close()
			check(table.Insert(ctx, pool.DB, rowlatch.Set("id", 1), rowlatch.Set("n", 0)))
			for _, store := range []*optimistic.Store[counter]{plain, coalescing} {
				_, err = store.Update(ctx, pool.DB, 1, func(c *counter) error { c.N++; return nil })
				check(err)
			}
			_, _, err = idempotency.Do(ctx, pool.DB, idempotency.Request{Key: "k"}, func(context.Context, *rowlatch.DB) (int, error) { return 1, nil })
			check(err)
			var callers errgroup.Group
			for range 8 {
				callers.Go(func() error { return rowlatch.Apply(ctx, pool.DB.Grouped(), table.UpsertOp(2, rowlatch.Add("n", 1))) })
			}
			check(callers.Wait())

			limiter, err := ratelimit.New(pool.DB, ratelimit.Config{})
			check(err)
			check(second(limiter.Allow(ctx, "k", ratelimit.Window(1, time.Hour))))

			leases, err := lease.New(pool.DB, lease.Config{})
			check(err)
			defer leases.Close()
			check(leases.Do(ctx, "a", func(context.Context, *lease.Lock) error { return nil }))
			mutexes := redsync.New(pool.DB, redsync.Config{})
			defer mutexes.CloseIdleConnections()
			check(mutexes.NewMutex("b").Lock())
			if testdb.Direct(db) && testdb.NotSQLite(db) && !db.Vitess {
				locks, err := advisory.New(pool.DB, advisory.Config{})
				check(err)
				defer locks.Close()
				check(locks.Do(ctx, "c", func(context.Context, *advisory.Lock) error { return nil }))
			}
			return weak.Make(stateOf(pool.DB))
		}
		state := use()
		testdb.Eventually(t, "the state to be freed", func() bool { runtime.GC(); return state.Value() == nil })
		runtime.KeepAlive(plain)
		runtime.KeepAlive(coalescing)
	})
}
