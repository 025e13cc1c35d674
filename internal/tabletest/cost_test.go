package tabletest_test

import (
	"context"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// texts returns a handle like db, and the distinct statements that it has sent.
func texts(db *rowlatch.DB) (*rowlatch.DB, map[string]bool) {
	sent := map[string]bool{}
	return (*rowlatch.DB)((*conn.Handle)(db).Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		sent[call.SQL] = true
		return run()
	})), sent
}

func TestListsOfAnyLengthShareFewStatements(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, createItems, firstItem)
		h, sent := texts(db.DB)
		for n := 700; n < 1000; n += 10 {
			keys := make([]int, n)
			keys[n-1] = 1
			must(t, errOf(items.UpdateAll(t.Context(), h, rowlatch.In("id", keys...), rowlatch.Add("n", 1))))
		}
		same(t, "statements", len(sent), 1)
		wantItem(t, db, 130, 31)
	}, postgres)
}

func TestImportHoldsFewLocks(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, "CREATE TABLE items (id BIGINT, version BIGINT)")
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			for id := range 100 {
				must(t, items.Insert(ctx, tx, rowlatch.Set("id", id)))
			}
			same(t, "locks", db.Int(t, "SELECT COUNT(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database WHERE locktype = 'advisory' AND datname = current_database()"), 64)
			return nil
		}))
	}, postgres)
}

func TestSavepointNamesRepeat(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		h, sent := texts(db.DB)
		must(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, tx *rowlatch.DB) error {
			for range 100 {
				must(t, rowlatch.InTx(ctx, tx, func(context.Context, *rowlatch.DB) error { return nil }))
			}
			return nil
		}))
		if len(sent) > 30 { // the other targets' savepoints, at the same time, decide which numbers are free
			t.Errorf("%d distinct statements", len(sent))
		}
	})
}

func TestDeepClauseIsRefused(t *testing.T) {
	db := testdb.New(t, "sqlite/sql")
	clause := rowlatch.Less("n", nil)
	for range 10_000 {
		clause = rowlatch.Any(clause)
	}
	err := items.Update(t.Context(), db.DB, 1, clause)
	if wantRefusal(t, err, "200"); len(err.Error()) > 2000 {
		t.Errorf("the error has %d bytes", len(err.Error()))
	}
}

func TestPlainWriteIsOneStatement(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		exec(t, db, createItems, firstItem)
		items := rowlatch.Table{Name: testdb.UniqueName(), Version: "version"} // wrapped transactions of all targets look names up together
		exec(t, db, "ALTER TABLE items RENAME TO "+items.Name)
		proxy := db.Proxy(t)
		pool, ctx := db.Open(t, testdb.Addr(proxy.Addr())), t.Context()
		// trips counts the round trips of a write that has been made before.
		trips := func(write func() error) int {
			must(t, write())
			must(t, write())
			before := proxy.RoundTrips()
			must(t, write())
			return proxy.RoundTrips() - before
		}
		update := func(h *rowlatch.DB) error {
			return items.Update(ctx, h, 1, rowlatch.Add("n", -1), rowlatch.AtLeast("n", 1))
		}
		same(t, "round trips of an update", trips(func() error { return update(pool.DB) }), 1)
		same(t, "round trips of an insert", trips(func() error { return items.Insert(ctx, pool.DB, rowlatch.Set("n", 1)) }), 1)

		// BEGIN, COMMIT, the write, and on MySQL its preparation.
		same(t, "round trips of a wrapped transaction", trips(func() error {
			return wrapped(t, db, pool, func(tx *rowlatch.DB) { must(t, update(tx)) })
		}), pick(db, 3, 4, 0))
	}, testdb.NotSQLite, testdb.Direct, func(db *testdb.Target) bool { return !strings.HasPrefix(db.Name, "postgres/sql") }) // whose pool pings
}
