package tabletest_test

import (
	"cmp"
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
				must(t, testdb.OwnSQL(ctx, tx, pick(db, "SET LOCAL search_path = ", "USE ", "")+schemas[i%2]))
				serve(ctx, t, tx, i%2)
				return nil
			}))
		}
		wantServed(t, db, schemas, 3)
	}, testdb.NotSQLite)
}

type settingKey struct{}

// hooked returns a pool that gives the setting the value in each caller's context, or else the fallback.
func hooked(t *testing.T, db *testdb.Target, size int32, setting, fallback string) *rowlatch.DB {
	t.Helper()
	config, err := pgxpool.ParseConfig(db.DSN)
	must(t, err)
	config.MaxConns = size
	config.PrepareConn = func(ctx context.Context, c *pgx.Conn) (bool, error) {
		value, _ := ctx.Value(settingKey{}).(string)
		return true, errOf(c.Exec(ctx, "SELECT set_config($1, $2, false)", setting, cmp.Or(value, fallback)))
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	return pgxdb.Wrap(pool)
}

func as(t *testing.T, value string) context.Context {
	return context.WithValue(t.Context(), settingKey{}, value)
}

var directPgx = testdb.Only("postgres/pgx")

func TestTenantChosenByThePoolFromTheContext(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		schemas, h := twoTenants(t, db), hooked(t, db, 4, "search_path", "")
		var wg sync.WaitGroup
		for i := range 16 {
			wg.Go(func() { serve(as(t, schemas[i%2]), t, h, i%2) })
		}
		wg.Wait()
		wantServed(t, db, schemas, 8)
	}, directPgx)
}

// The second tenant's statement is first sent, and prepared, while the session is the first's.
func TestStatementTakesNoTypeFromAnotherTenant(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		schemas, h := twoTenants(t, db), hooked(t, db, 1, "search_path", "")
		must(t, items.Update(as(t, schemas[1]), h, 1, rowlatch.Set("code", "1")))
		serve(as(t, schemas[0]), t, h, 0)
		serve(as(t, schemas[1]), t, h, 1)
		wantServed(t, db, schemas, 1)
	}, directPgx)
}

func TestCoalescingKeepsToTheCallersTenantAndRole(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, createItems, firstItem)
		reader, _ := db.Account(t)
		exec(t, db, "GRANT SELECT ON items TO "+reader)
		store, byRole, byPath := newStore[item](t, items), hooked(t, db, 2, "role", "none"), hooked(t, db, 2, "search_path", "public")
		for _, h := range []*rowlatch.DB{byRole, byPath} {
			must(t, errOf(store.Update(t.Context(), h, 1, add(1))))
		}
		wantRefusal(t, errOf(store.Update(as(t, reader), byRole, 1, add(1))), "permission denied")

		exec(t, db, "CREATE SCHEMA newcomer", "CREATE TABLE newcomer.items AS SELECT id, 0::bigint AS n, version FROM items")
		row, err := store.Update(as(t, "newcomer"), byPath, 1, add(7))
		must(t, err)
		same(t, "the new tenant's n", row.N, 7)
		wantItem(t, db, 102, 3)
	}, directPgx)
}
