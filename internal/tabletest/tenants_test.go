package tabletest_test

import (
	"context"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pgxdb"
)

// twoTenants makes a schema with a plain table, and one in which items has another type and a key that repeats.
func twoTenants(t *testing.T, db *testdb.Target) [2]string {
	t.Helper()
	a, b := db.Schema(t), db.Schema(t)
	exec(t, db, "CREATE TABLE "+a+".items (id BIGINT PRIMARY KEY, n BIGINT, code BIGINT, version BIGINT)", "INSERT INTO "+a+".items VALUES (1, 0, 0, 1), (2, 0, 0, 1)",
		"CREATE TABLE "+b+".items (id BIGINT, n BIGINT, code VARCHAR(9), version BIGINT)", "INSERT INTO "+b+".items VALUES (1, 0, '', 1), (2, 0, '', 1), (2, 0, '', 1)")
	return [2]string{a, b}
}

// serve makes the calls whose results tell the two tenants apart.
func serve(ctx context.Context, t *testing.T, h *rowlatch.DB, tenant int) {
	t.Helper()
	var code string
	wantIs(t, items.Update(ctx, h, 1, rowlatch.Set("code", "007"), rowlatch.Returning("code", &code)), nil)
	same(t, "code", code, [...]string{"7", "007"}[tenant])
	wantIs(t, errOf(newStore[item](t, items).Update(ctx, h, 1, add(1))), nil)
	if err := items.Update(ctx, h, 2, rowlatch.Add("n", 1)); tenant == 0 {
		wantIs(t, err, nil)
	} else {
		wantRefusal(t, err, "not unique")
	}
}

func wantServed(t *testing.T, db *testdb.Target, schemas [2]string, times int) {
	t.Helper()
	same(t, "the first tenant's n", testdb.Column[int](t, db, "SELECT n FROM "+schemas[0]+".items ORDER BY id"), []int{times, times})
	same(t, "the second tenant's n", testdb.Column[int](t, db, "SELECT n FROM "+schemas[1]+".items ORDER BY id"), []int{times, 0, 0})
}

func TestTenantChosenInAWrappedTransaction(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		schemas := twoTenants(t, db)
		for i := range 6 {
			choice := pick(db, "SET LOCAL search_path = ", "USE ", "") + schemas[i%2]
			must(t, wrapped(t, db, db.Pool, func(tx *rowlatch.DB) { serve(t.Context(), t, tx, i%2) }, choice))
		}
		wantServed(t, db, schemas, 3)
	}, testdb.NotSQLite)
}

func TestTenantChosenInOurTransaction(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		schemas := twoTenants(t, db)
		for i := range 6 {
			must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				must(t, ownSQL(ctx, tx, pick(db, "SET LOCAL search_path = ", "USE ", "")+schemas[i%2]))
				serve(ctx, t, tx, i%2)
				return nil
			}))
		}
		wantServed(t, db, schemas, 3)
	}, testdb.NotSQLite)
}

func TestTenantChosenByThePoolFromTheContext(t *testing.T) {
	type tenantKey struct{}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		schemas := twoTenants(t, db)
		config, err := pgxpool.ParseConfig(db.DSN)
		must(t, err)
		config.PrepareConn = func(ctx context.Context, c *pgx.Conn) (bool, error) {
			schema, _ := ctx.Value(tenantKey{}).(string)
			return true, errOf(c.Exec(ctx, "SELECT set_config('search_path', $1, false)", schema))
		}
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		must(t, err)
		defer pool.Close()
		var wg sync.WaitGroup
		for i := range 16 {
			wg.Go(func() { serve(context.WithValue(t.Context(), tenantKey{}, schemas[i%2]), t, pgxdb.Wrap(pool), i%2) })
		}
		wg.Wait()
		wantServed(t, db, schemas, 8)
	}, testdb.Only("postgres/pgx"))
}
