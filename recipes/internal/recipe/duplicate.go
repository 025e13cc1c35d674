package recipe

import (
	"errors"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// NamesDuplicates requires that h, which is on a driver with errors of its own, tells one unique key from another.
func NamesDuplicates(t *testing.T, db *testdb.Target, h *rowlatch.DB) {
	t.Helper()
	db.Exec(t, `CREATE TABLE users (id BIGINT PRIMARY KEY, email TEXT, phone TEXT)`)
	db.Exec(t, `INSERT INTO users VALUES (1, 'a', 'a'), (2, 'b', 'b')`)
	users := rowlatch.Table{Name: "users"}
	for column, part := range map[string]string{"email": "lower(email)", "phone": "phone"} { // the second is added after the table has been read
		db.Exec(t, "CREATE UNIQUE INDEX by_"+column+" ON users ("+part+")")
		taken := rowlatch.Set(column, "a")
		for _, err := range []error{users.Insert(t.Context(), h, taken, rowlatch.Set("id", 3)), users.Update(t.Context(), h, 2, taken)} {
			if e, ok := errors.AsType[*rowlatch.ExistsError](err); !ok || e.Index != "by_"+column || strings.Join(e.Columns, ",") != column {
				t.Errorf("got %v, want a duplicate in %s", err, column)
			}
		}
	}
}
