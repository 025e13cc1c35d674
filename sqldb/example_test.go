package sqldb_test

import (
	"context"
	"fmt"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

func Example() {
	pool, done := testdb.ExampleDB(`CREATE TABLE stock (id INTEGER PRIMARY KEY, units INTEGER)`, `INSERT INTO stock VALUES (7, 1)`,
		`CREATE TABLE orders (item INTEGER)`)
	defer done()

	db := sqldb.Wrap(pool.SQL, rowlatch.SQLite) // pool.SQL is a *sql.DB
	stock := rowlatch.Table{Name: "stock"}
	for range 2 {
		fmt.Println(rowlatch.InTx(context.Background(), db, func(ctx context.Context, tx *rowlatch.DB) error {
			// Your own SQL and the guarded write commit together, or not at all.
			if _, err := sqldb.Unwrap(tx).ExecContext(ctx, `INSERT INTO orders VALUES (?)`, 7); err != nil {
				return err
			}
			return stock.Update(ctx, tx, 7, rowlatch.Add("units", -1), rowlatch.AtLeast("units", 1))
		}))
	}
	// Output:
	// <nil>
	// rowlatch: stock id=7: units is 0, expected at least 1
}
