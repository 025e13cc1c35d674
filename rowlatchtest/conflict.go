package rowlatchtest

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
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
	row, writes, err := writesTo(h.Dialect(), table, key)
	if err != nil {
		t.Fatalf("rowlatchtest: Conflict: %v", err)
	}
	happened := expect(t, fmt.Sprintf("no conflict was forced: nothing updated or deleted %v through the handle from Conflict", row))
	return intercept(h, func(ctx context.Context, call conn.Call, send sender) (conn.Result, error) {
		if call.Step == conn.StepWrite && writes(call.Query) && !happened.Swap(true) {
			rival := (*rowlatch.DB)(conn.New(call.Driver, h.Dialect())) // free of other forced failures
			if err := table.Update(ctx, rival, key, changes...); err != nil {
				t.Errorf("rowlatchtest: Conflict: the other writer failed: %v", err)
			}
		}
		return send()
	})
}

// writesTo returns a test for the statements that update or delete a row.
func writesTo(d *dialect.Dialect, table rowlatch.Table, key any) (stmt.RowID, func(stmt.Query) bool, error) {
	resolved, err := stmt.Resolve(table)
	if err != nil {
		return stmt.RowID{}, nil, err
	}
	row, err := resolved.Row(key)
	if err == nil && table.Version == "" {
		err = fmt.Errorf("table %s has no Version column", resolved.String())
	}
	name := d.Quote(table.Schema, table.Name) + " "
	return row, func(q stmt.Query) bool {
		before, _, _ := strings.Cut(q.SQL, " WHERE ")
		if !strings.HasPrefix(before, "UPDATE "+name) && before+" " != "DELETE FROM "+name {
			return false
		}
		// The key is bound first in the WHERE. As text, an int is equal to an int64.
		args := q.Args[min(placeholders(before), len(q.Args)):]
		return len(args) >= len(row.Values) &&
			slices.EqualFunc(args[:len(row.Values)], row.Values, func(a, b any) bool { return fmt.Sprint(a) == fmt.Sprint(b) })
	}, err
}

var quoted = regexp.MustCompile("\"[^\"]*\"|`[^`]*`")

func placeholders(sql string) int {
	sql = quoted.ReplaceAllString(sql, "")
	return strings.Count(sql, "?") + strings.Count(sql, "$")
}
