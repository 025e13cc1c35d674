package lease_test

import (
	"os"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/schema"
)

// Users have these tables, so a change to them needs a new migration.
func TestTablesArePinned(t *testing.T) {
	t.Parallel()
	var got strings.Builder
	for _, d := range dialect.All {
		got.WriteString("-- " + d.Name + "\n" + strings.Join(schema.Leases(d, "").Up, ";\n") + ";\n")
	}
	want, err := os.ReadFile("testdata/tables.sql")
	must(t, err)
	if got.String() != string(want) {
		t.Errorf("the tables are now:\n%s", got.String())
	}
}
