package applytest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pgxdb"
)

func TestGroupsAndThePool(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.run(t, "a slow server", callersWaitForASlowServerAndLeaveThePoolPartlyFree, testdb.NotSQLite)
		s.run(t, "one connection", aPoolOfOneConnectionServesGroups)
		s.run(t, "bounds", groupsAreBounded, testdb.Only("postgres/pgx", testdb.MariaDB))
		s.run(t, "a tracer", callsAreGroupedUnderATracer, testdb.Only(testdb.AdapterPgx))
		s.run(t, "hooks", callsRunAloneUnderHooksThatCouldPickATenant, testdb.Only("postgres/pgx"))
	})
}

func callersWaitForASlowServerAndLeaveThePoolPartlyFree(t *testing.T, s shop) {
	s, proxy := s.proxied(t)
	k := s.stock(t, 100)
	must(t, checkout(k+999, k)(t.Context(), s.grouped()))
	s.drain(t)()
	proxy.Freeze()
	var flights []*flight
	for i := range int64(100) {
		flights = append(flights, launch(t, s.grouped(), checkout(k+i, k+i))...)
		if i < 20 {
			settle() // each of these could begin a group of its own
		}
		if n := s.pool.InUse(); n >= s.pool.Conns() {
			t.Fatalf("%d callers have taken all %d connections", i+1, n)
		}
	}
	wantWaiting(t, flights...)
	last := flights[len(flights)-1]
	last.cancel()
	wantIs(t, land(t, last)[0].err, context.Canceled)
	proxy.Thaw()
	if !shared(succeed(t, flights[:99]...)) {
		t.Error("no calls shared a commit")
	}
}

func aPoolOfOneConnectionServesGroups(t *testing.T, s shop) {
	s = s.reopened(t, testdb.Size(1))
	untilShared(t, func() []*flight {
		k := s.stock(t, 1)
		flights := land(t, s.burst(t, times(14, func(i int64) call { return checkout(k+i%12, k) })...)...)
		for _, f := range flights {
			if !errors.Is(f.err, rowlatch.ErrCondition) && !errors.Is(f.err, rowlatch.ErrExists) {
				wantIs(t, f.err, nil)
			}
		}
		s.want(t, products, k, "stock", "0")
		s.want(t, orders, k, "COUNT(*)", "10")
		return flights
	})
}

// As one request, the second burst would be more than MariaDB accepts by default.
func groupsAreBounded(t *testing.T, s shop) {
	for name, size := range map[string]struct{ calls, note int }{"calls": {1500, 1}, "bytes": {20, 1 << 20}} {
		k, note := s.fresh(), bytes.Repeat([]byte("x"), size.note)
		for _, f := range succeed(t, s.burst(t, times(size.calls, func(i int64) call { return apply(order(k+i, 1, rowlatch.Set("note", note))) })...)...) {
			if f.group() > size.calls*3/4 {
				t.Fatalf("%s: a group had %d of %d calls", name, f.group(), size.calls)
			}
		}
		s.want(t, orders, k, "COUNT(*), MIN(LENGTH(note))", fmt.Sprint(size.calls, size.note))
	}
}

// withPgxPool returns the shop as an instance has it that configures its pool with edit.
func (s shop) withPgxPool(t *testing.T, edit func(*pgxpool.Config)) shop {
	config := s.pool.Pgx.Config()
	edit(config)
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	s.pool = &testdb.Pool{DB: pgxdb.Wrap(pool), Pgx: pool}
	return s
}

// tracer counts statements, whether they travel alone or in a batch.
type tracer struct{ statements atomic.Int64 }

func (tr *tracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	tr.statements.Add(1)
	return ctx
}

func (tr *tracer) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	tr.statements.Add(int64(data.Batch.Len()))
	return ctx
}

func (*tracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (*tracer) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (*tracer) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

func callsAreGroupedUnderATracer(t *testing.T, s shop) {
	var tr tracer
	s = s.withPgxPool(t, func(c *pgxpool.Config) { c.ConnConfig.Tracer = &tr })
	untilShared(t, func() []*flight {
		k := s.stock(t, 1)
		defer s.want(t, products, k, "stock", "2")
		return succeed(t, s.burst(t, times(8, func(i int64) call { return checkout(k+i, k) })...)...)
	})
	if tr.statements.Load() == 0 {
		t.Error("the tracer saw nothing")
	}
}

type tenantKey struct{}

func choose(ctx context.Context, c *pgx.Conn) (bool, error) {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	_, err := c.Exec(ctx, `SELECT set_config('search_path', $1, false)`, tenant)
	return err == nil, err
}

func callsRunAloneUnderHooksThatCouldPickATenant(t *testing.T, s shop) {
	tenants := []string{"public", s.Schema(t)}
	other := rowlatch.Table{Name: tenants[1] + ".products"}
	s.exec(t, `CREATE TABLE `+other.Name+` (LIKE products INCLUDING ALL)`)
	for _, hook := range []func(*pgxpool.Config){
		func(c *pgxpool.Config) { c.PrepareConn = choose },
		func(c *pgxpool.Config) {
			c.BeforeAcquire = func(ctx context.Context, c *pgx.Conn) bool { ok, _ := choose(ctx, c); return ok } //nolint:staticcheck // applications still set it
		},
	} {
		s, k := s.withPgxPool(t, hook), s.stock(t, 1)
		s.seed(t, other.Name+" (id, stock)", k, 1, "100")
		for _, f := range succeed(t, s.burst(t, times(12, func(i int64) call {
			return func(ctx context.Context, db *rowlatch.DB) error {
				return rowlatch.Apply(context.WithValue(ctx, tenantKey{}, tenants[i%2]), db, take(k, 1+int(i%2)))
			}
		})...)...) {
			same(t, "the group", f.group(), 1)
		}
		s.want(t, products, k, "stock", "4")
		s.want(t, other, k, "stock", "88")
	}
}
