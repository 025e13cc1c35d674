package rowlatchtest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Conflict returns a handle like db on which another writer comes first. Just
// before the first update or delete of the row with the given key, that writer
// advances the row's version and applies changes, such as [rowlatch.Add]. The
// table needs a Version column.
//
// A write at a given version then fails with optimistic.ErrConflict, and
// optimistic.Store.Update runs its function again. In a transaction the other
// write is part of that transaction, which may have locked it out otherwise, and
// so is undone by a rollback.
func Conflict(t testing.TB, db *rowlatch.DB, table rowlatch.Table, key any, changes ...rowlatch.Clause) *rowlatch.DB {
	t.Helper()
	h := open(t, db)
	resolved, err := stmt.Resolve(table)
	row, keyErr := resolved.Row(key)
	if err = cmp.Or(err, keyErr); err == nil && table.Version == "" {
		err = fmt.Errorf("table %s has no Version column", resolved.String())
	}
	if err != nil {
		t.Fatalf("rowlatchtest: Conflict: %v", err)
	}
	happened := expect(t, fmt.Sprintf("no conflict was forced: nothing updated or deleted %v through the handle from Conflict", row))
	return intercept(h, func(ctx context.Context, call conn.Call, send sender) (conn.Result, error) {
		if call.Row != nil && sameRow(*call.Row, row) && !happened.Swap(true) {
			rival := (*rowlatch.DB)(conn.New(call.Driver, h.Dialect())) // free of other forced failures
			if err := table.Update(ctx, rival, key, changes...); err != nil {
				t.Errorf("rowlatchtest: Conflict: the other writer failed: %v", err)
			}
		}
		return send()
	})
}

// sameRow compares keys as text, in which an int is equal to an int64.
func sameRow(a, b stmt.RowID) bool {
	return a.Table == b.Table && slices.EqualFunc(a.Values, b.Values, func(x, y any) bool { return fmt.Sprint(x) == fmt.Sprint(y) })
}
