package layout_test

import (
	"context"
	"go/ast"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/compat/redislock"
	"github.com/rowlatch/rowlatch/compat/redsync"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/otelrowlatch"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/rowlatchhttp"
	"github.com/rowlatch/rowlatch/sqldb"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func second[T any](_ T, err error) error { return err }

func nothing[T any](context.Context, T) error { return nil }

var ignoresNil = map[string]func(*testing.T, context.Context, *testdb.Target) error{
	".": func(_ *testing.T, ctx context.Context, db *testdb.Target) error {
		return rowlatch.InTx(ctx, db.DB, nothing, nil)
	},
	"sqldb": func(_ *testing.T, ctx context.Context, db *testdb.Target) error {
		return rowlatch.InTx(ctx, sqldb.Wrap(db.SQL, db.Dialect, nil), nothing)
	},
	"otelrowlatch": func(_ *testing.T, ctx context.Context, db *testdb.Target) error {
		return rowlatch.InTx(ctx, db.DB.Observe(otelrowlatch.New(nil)), nothing)
	},
	"migrations": func(_ *testing.T, ctx context.Context, db *testdb.Target) error {
		return migrations.Up(ctx, db.SQL, db.Dialect, nil)
	},
	"idempotency": func(_ *testing.T, ctx context.Context, db *testdb.Target) error {
		if _, _, err := idempotency.Apply(ctx, db.DB, idempotency.Request{Key: "list"}, 1, []rowlatch.Op{things.UpsertOp(1, rowlatch.Add("n", 1))}, nil); err != nil {
			return err
		}
		return second(idempotency.Begin[int](ctx, db.DB, idempotency.Request{Key: "k"}, nil))
	},
	"rowlatchhttp": func(t *testing.T, ctx context.Context, db *testdb.Target) error {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil)
		r.Header.Set("Idempotency-Key", "k")
		rowlatchhttp.Idempotent(db.DB, func(*http.Request) string { return "u" }, nil, rowlatchhttp.Keys(nil), rowlatchhttp.Logger(nil))(http.NotFoundHandler()).ServeHTTP(w, r)
		if w.Code != http.StatusNotFound {
			t.Errorf("the middleware answered %d", w.Code)
		}
		return nil
	},
	"advisory": func(t *testing.T, ctx context.Context, db *testdb.Target) error {
		locks, err := advisory.New(db.DB, advisory.Config{})
		must(t, err)
		defer locks.Close()
		return locks.Do(ctx, "a", nothing, nil)
	},
	"lease": func(t *testing.T, ctx context.Context, db *testdb.Target) error {
		locks, err := lease.New(db.DB, lease.Config{})
		must(t, err)
		defer locks.Close()
		return locks.Do(ctx, "a", nothing, nil)
	},
	"compat/redsync": func(t *testing.T, _ context.Context, db *testdb.Target) error {
		locks := redsync.New(db.DB, redsync.Config{})
		defer locks.CloseIdleConnections()
		m := locks.NewMutex("b", nil, redsync.OptionFunc(nil), redsync.WithGenValueFunc(nil), redsync.WithRetryDelayFunc(nil), redsync.WithTries(2))
		must(t, m.Lock())
		if m.Lock() == nil {
			t.Error("the mutex was locked twice")
		}
		return nil
	},
	"compat/redislock": func(t *testing.T, ctx context.Context, db *testdb.Target) error {
		locks := redislock.New(db.DB, redislock.Config{})
		defer locks.CloseIdleConnections()
		must(t, second(locks.Obtain(ctx, "c", time.Minute, nil)))
		if second(locks.Obtain(ctx, "c", time.Minute, &redislock.Options{RetryStrategy: redislock.LimitRetry(nil, 1)})) == nil {
			t.Error("the lock was obtained twice")
		}
		return nil
	},
}

func TestNilOptionsAreIgnored(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		openThings(t, db, "name")
		for name, call := range ignoresNil {
			if name == "advisory" && !testdb.NotSQLite(db) {
				continue
			}
			if err := call(t, t.Context(), db); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}, testdb.Only("postgres/pgx", testdb.SQLite))
}

func TestEveryPackageWithOptionsIsTriedWithNil(t *testing.T) {
	eachShippedFile(t, func(name string, file *ast.File) {
		for n := range ast.Preorder(file) {
			spec, ok := n.(*ast.TypeSpec)
			if ok && spec.Name.IsExported() && strings.HasSuffix(spec.Name.Name, "Option") && !strings.HasPrefix(name, "internal/") && ignoresNil[path.Dir(name)] == nil {
				t.Errorf("%s declares %s: add its package to ignoresNil", name, spec.Name.Name)
			}
		}
	})
}

// Unlike an option, a function is the work itself, and a clause may be the guard that keeps the data right.
func TestNilFunctionsAndZeroClausesAreErrors(t *testing.T) {
	db, ctx := testdb.New(t, "sqlite/sql").DB, t.Context()
	table := rowlatch.Table{Name: "counters", Version: "version"}
	store, err := optimistic.NewStore[counter](table, optimistic.Config{})
	must(t, err)
	leases, err := lease.New(db, lease.Config{})
	must(t, err)
	defer leases.Close()
	_, _, doErr := idempotency.Do[int](ctx, db, idempotency.Request{Key: "k"}, nil)
	var zero rowlatch.Clause
	_, _, applyErr := idempotency.Apply(ctx, db, idempotency.Request{Key: "k"}, 1, []rowlatch.Op{{}})
	for i, err := range []error{
		rowlatch.InTx(ctx, db, nil),
		rowlatch.AfterCommit(db, nil),
		optimistic.Retry(ctx, optimistic.Policy{}, nil),
		second(store.Update(ctx, db, 1, nil)),
		doErr,
		leases.Do(ctx, "a", nil),
		table.Update(ctx, db, 1, zero),
		table.Update(ctx, db.Grouped(), 1, zero),
		table.Upsert(ctx, db, 1, zero),
		rowlatch.Apply(ctx, db, table.InsertOp(zero)),
		rowlatch.Apply(ctx, db, rowlatch.Op{}),
		rowlatch.Apply(ctx, db.Grouped(), table.DeleteOp(1), rowlatch.Op{}),
		rowlatch.Apply(ctx, nil, table.DeleteOp(1)),
		rowlatch.Apply(ctx, (*rowlatch.DB)(nil).Grouped(), table.DeleteOp(1)),
		applyErr,
		table.Delete(ctx, db, 1, rowlatch.Any(zero)),
		second(store.Get(ctx, db, 1, rowlatch.Scope(zero))),
		rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
			return pessimistic.Lock(ctx, tx, table, []int{1}, zero)
		}),
	} {
		if err == nil || !slices.ContainsFunc([]string{"nil", "not a clause", "not an Op"}, func(text string) bool { return strings.Contains(err.Error(), text) }) {
			t.Errorf("call %d: got %v", i, err)
		}
	}
}
