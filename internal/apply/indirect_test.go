package apply_test

import (
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestFunctionsOfDomainsSeeEarlierWrites(t *testing.T) {
	for name, tc := range map[string]struct{ domain, column, verdicts string }{
		"default":      {"DEFAULT placed()", "sku INT, place counted", ".."},
		"nested check": {"CHECK (placed() < 1)", "sku nested, place INT DEFAULT 1", ".!"},
	} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.Target) {
				db.Exec(t, "CREATE FUNCTION placed() RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN (SELECT count(*) FROM orders); END'")
				db.Exec(t, "CREATE DOMAIN counted AS int "+tc.domain)
				db.Exec(t, "CREATE DOMAIN nested AS counted")
				db.Exec(t, "CREATE TABLE orders (id INT PRIMARY KEY, "+tc.column+")")
				wantVerdicts(t, served(t, db, ops(order(1, 1)), ops(order(2, 1))), tc.verdicts)
				wantInt(t, db, "SELECT sum(place) FROM orders", 1)
			}, postgres)
		})
	}
}

func TestAForeignKeyToAColumnThatRepeatsSeesEachWrite(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE products (id INT PRIMARY KEY, sku INT, KEY (sku))")
		db.Exec(t, "CREATE TABLE orders (id INT PRIMARY KEY, sku INT, FOREIGN KEY (sku) REFERENCES products (sku))")
		db.Exec(t, "INSERT INTO products VALUES (1, 1)")
		db.Exec(t, "INSERT INTO orders VALUES (1, 1)")
		rename := func(sku int) []rowlatch.Op { return ops(products.UpdateOp(1, rowlatch.Set("sku", sku))) }
		wantVerdicts(t, served(t, db, rename(2), rename(1)), "!.")
	}, testdb.Only(testdb.MariaDB))
}

func TestAKeyThatTheServerTouchesFindsItsRowOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE products (id INT, changed DATETIME ON UPDATE CURRENT_TIMESTAMP, price INT CHECK (price > 0), UNIQUE (id, changed))")
		db.Exec(t, "INSERT INTO products VALUES (1, '2020-01-01', 1)")
		stamped := rowlatch.Table{Name: "products", Key: []string{"id", "changed"}}
		reprice := func(price int) []rowlatch.Op {
			return ops(stamped.UpdateOp(rowlatch.Key{1, "2020-01-01 00:00:00"}, rowlatch.Set("price", price)))
		}
		wantVerdicts(t, served(t, db, reprice(2), reprice(3)), ".!")
		wantInt(t, db, "SELECT price FROM products", 2)
	}, testdb.Dialects(rowlatch.MySQL))
}
