package rowlatch_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

type pathKey struct{}

// recorder notes each operation, under those that it ran in.
type recorder struct{ lines []string }

func (r *recorder) Start(ctx context.Context, op rowlatch.Operation) context.Context {
	path, _ := ctx.Value(pathKey{}).(string)
	return context.WithValue(ctx, pathKey{}, path+"/"+op.Name)
}

func (r *recorder) End(ctx context.Context, op rowlatch.Operation, out rowlatch.Outcome) {
	r.lines = append(r.lines, fmt.Sprintf("%s %s guard=%s attempts=%d", ctx.Value(pathKey{}), op.Table, out.Guard, out.Attempts))
}

func TestObserver(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		var r recorder
		h := db.DB.Observe(&r)
		must(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, tx *rowlatch.DB) error {
			wantIs(t, accounts.Delete(ctx, tx, 1, rowlatch.Less("balance", 0)), rowlatch.ErrCondition)
			return deposit(ctx, tx, 1, 1)
		}))
		wantIs(t, accounts.Insert(t.Context(), h, rowlatch.Set("id", 1)), rowlatch.ErrExists)
		must(t, deposit(t.Context(), h.Observe(nil), 1, 1))
		must(t, deposit(t.Context(), db.DB, 1, 1))
		want := []string{
			"/tx/delete accounts guard=condition attempts=1",
			"/tx/update accounts guard= attempts=1",
			"/tx  guard= attempts=1",
			"/insert accounts guard=exists attempts=1",
		}
		if !slices.Equal(r.lines, want) {
			t.Errorf("got %q", r.lines)
		}
	})
}

type panicky struct{}

func (*panicky) Scan(any) error { panic("boom") }

func TestPanicInAScannerEndsTheOperation(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		var r recorder
		defer func() {
			if got := recover(); got != "boom" || len(r.lines) != 1 {
				t.Errorf("recovered %v after %q", got, r.lines)
			}
		}()
		must(t, accounts.Update(t.Context(), db.DB.Observe(&r), 1, rowlatch.Returning("balance", new(panicky))))
	})
}
