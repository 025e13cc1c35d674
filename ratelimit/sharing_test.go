package ratelimit_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/trace"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/ratelimit"
	"github.com/rowlatch/rowlatch/sqldb"
)

// recorder keeps what an observer is told.
type recorder struct {
	mu      sync.Mutex
	lines   []string
	largest int // of the groups
	started atomic.Int64
}

func (r *recorder) Start(ctx context.Context, _ rowlatch.Operation) context.Context {
	r.started.Add(1)
	return ctx
}

func (r *recorder) End(_ context.Context, op rowlatch.Operation, out rowlatch.Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, fmt.Sprintf("%s %s%s %q failed=%t", op.Name, op.Table, op.Lock, out.Guard, out.Err != nil))
	r.largest = max(r.largest, out.Group)
}

func TestObserver(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, _ *ratelimit.Limiter) {
		var seen recorder
		l, one := open(t, db.DB.Observe(&seen)), ratelimit.Window(1, day)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		take(ctx, t, l, "k", one, 1, true, 0)
		take(ctx, t, l, "k", one, 1, false, 0)
		must(t, second(l.Peek(ctx, "k", one)))
		_ = l.Wait(ctx, "k", one)
		must(t, l.Refund(ctx, "k", one, 1))
		must(t, l.Reset(ctx, "k"))
		const want = `[ratelimit.allow rowlatch_limits "" failed=false ratelimit.allow rowlatch_limits "limit" failed=false ` +
			`ratelimit.peek rowlatch_limits "" failed=false ratelimit.wait rowlatch_limits "limit" failed=true ` +
			`ratelimit.refund rowlatch_limits "" failed=false ratelimit.reset rowlatch_limits "" failed=false]`
		if got := fmt.Sprint(seen.lines); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	})
}

// flood checks that calls on an exhausted key are refused with one statement, as count has them, in each 100 ms.
func flood(t *testing.T, l *ratelimit.Limiter, count func() int) {
	t.Helper()
	one := ratelimit.Window(1, day)
	take(t.Context(), t, l, "flooded", one, 1, true, 0)
	must(t, second(l.Peek(t.Context(), "flooded", one)))
	before, start := count(), time.Now()
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for n := 0; n < 200 || time.Since(start) < 500*time.Millisecond; n++ {
				if r, err := l.Allow(t.Context(), "flooded", one); r.Allowed || err != nil {
					t.Errorf("got %+v and %v", r, err)
					return
				}
				time.Sleep(100 * time.Microsecond)
			}
		})
	}
	all.Wait()
	// The margin is for a process that is held up, and so forgets the key or opens a connection.
	if sent, took := count()-before, time.Since(start); sent > 30+int(took/(50*time.Millisecond)) {
		t.Errorf("%d statements in %v", sent, took)
	}
}

func TestFloodCostsAlmostNothing(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, _ *ratelimit.Limiter) {
		proxy := db.Proxy(t)
		flood(t, open(t, db.Open(t, testdb.Addr(proxy.Addr())).DB), proxy.RoundTrips)
	}, testdb.NotSQLite)
}

func TestAUnitThatComesBackUnderAFloodCostsLittle(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, _ *ratelimit.Limiter) {
		const units = 10
		ctx, limit, proxy := t.Context(), ratelimit.Bucket(20, time.Second, 1), db.Proxy(t)
		l := open(t, db.Open(t, testdb.Addr(proxy.Addr())).DB)
		must(t, l.Wait(ctx, "k", limit))
		before := proxy.RoundTrips()
		for range units {
			must(t, l.Wait(ctx, "k", limit))
		}
		if sent := proxy.RoundTrips() - before; sent > 6*units { // a transaction for each would take more
			t.Errorf("%d units took %d round trips", units, sent)
		}
	}, testdb.NotSQLite)
}

func TestCallsThatWaitTogetherShareTheirStatements(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, _ *ratelimit.Limiter) {
		var seen recorder
		proxy := db.Proxy(t)
		l := open(t, db.Open(t, testdb.Addr(proxy.Addr())).DB.Observe(&seen))
		take(t.Context(), t, l, "first", ratelimit.Window(1, day), 1, true, 0)
		proxy.Freeze()
		var all sync.WaitGroup
		for i := range 600 { // more than a batch holds
			all.Go(func() {
				if r, err := l.Allow(t.Context(), fmt.Sprintf("%0*d", 1+i%512, i), ratelimit.Window(1, day)); !r.Allowed || err != nil {
					t.Errorf("got %+v and %v", r, err)
				}
			})
		}
		testdb.Eventually(t, "the calls to begin", func() bool { return seen.started.Load() == 601 })
		proxy.Thaw()
		if all.Wait(); seen.largest < 2 || seen.largest > 256 {
			t.Errorf("the largest group had %d calls", seen.largest)
		}
	}, testdb.NotSQLite)
}

type tenantKey struct{}

// hooked returns a pool that calls hook each time that a connection is borrowed, and runs the statement that it returns.
func hooked(t *testing.T, db *testdb.Target, hook func(context.Context) string) *rowlatch.DB {
	t.Helper()
	if db.Adapter == testdb.AdapterPgx {
		config, err := pgxpool.ParseConfig(db.DSN)
		must(t, err)
		config.PrepareConn = func(ctx context.Context, c *pgx.Conn) (bool, error) { return true, second(c.Exec(ctx, hook(ctx))) }
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		must(t, err)
		t.Cleanup(pool.Close)
		return pgxdb.Wrap(pool)
	}
	connector, err := mysql.MySQLDriver{}.OpenConnector(db.DSN)
	must(t, err)
	pool := sql.OpenDB(hookedConnector{connector, hook})
	t.Cleanup(func() { _ = pool.Close() })
	return sqldb.Wrap(pool, db.Dialect)
}

type hookedConnector struct {
	driver.Connector
	hook func(context.Context) string
}

type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
}

type hookedConn struct {
	fullConn
	hook func(context.Context) string
}

func (c hookedConnector) Connect(ctx context.Context) (driver.Conn, error) {
	raw, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	wrapped := hookedConn{raw.(fullConn), c.hook}
	return wrapped, wrapped.ResetSession(ctx)
}

func (c hookedConn) ResetSession(ctx context.Context) error {
	return second(c.ExecContext(ctx, c.hook(ctx), nil))
}

var hookable = testdb.Only("postgres/pgx", testdb.MySQL)

func TestEachTenantOfAPoolHasItsOwnLimits(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		use := map[rowlatch.Dialect]string{rowlatch.Postgres: "SET search_path = ", rowlatch.MySQL: "USE "}[db.Dialect]
		l := open(t, hooked(t, db, func(ctx context.Context) string {
			if tenant, ok := ctx.Value(tenantKey{}).(string); ok {
				return use + tenant
			}
			return "SELECT 1"
		}))
		var tenants []context.Context
		for range 2 {
			schema := db.Schema(t)
			must(t, migrations.Up(t.Context(), db.SQL, db.Dialect, migrations.Schema(schema)))
			tenants = append(tenants, context.WithValue(t.Context(), tenantKey{}, schema))
		}
		for _, ctx := range tenants {
			take(ctx, t, l, "k", ratelimit.Window(2, day), 1, true, 1)
			must(t, l.Wait(ctx, "k", ratelimit.Window(2, day)))
			take(ctx, t, l, "k", ratelimit.Window(2, day), 1, false, 0)
		}
	}, hookable)
}

func TestAPoolThatOnlyTracesIsStillSpared(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, _ *ratelimit.Limiter) {
		var borrowed atomic.Int64
		l := open(t, hooked(t, db, func(ctx context.Context) string {
			trace.SpanFromContext(ctx).AddEvent("borrowed")
			borrowed.Add(1)
			return "SELECT 1"
		}))
		flood(t, l, func() int { return int(borrowed.Load()) })
	}, hookable)
}
