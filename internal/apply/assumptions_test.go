package apply_test

import (
	"errors"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// served runs calls as one group, and then by itself each call that the group has sent on.
func served(t *testing.T, db *testdb.Target, calls ...[]rowlatch.Op) (verdicts []error) {
	t.Helper()
	for i, result := range try(t, db, calls...) {
		if result.Sent {
			result.Err = rowlatch.Apply(t.Context(), db.DB, calls[i]...)
		}
		verdicts = append(verdicts, result.Err)
	}
	return verdicts
}

// MySQL assigns from left to right, so a later column must not pick its row by an earlier one.
func TestWritesThatLeaveTheirScopeShareAStatement(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE orders (tenant INT, id INT, status VARCHAR(9), paid INT, PRIMARY KEY (tenant, id))")
		db.Exec(t, "INSERT INTO orders VALUES (1, 1, 'new', 0), (1, 2, 'new', 0)")
		pay := func(id int) []rowlatch.Op {
			return ops(orders.UpdateOp(id, rowlatch.Scope(rowlatch.Equal("tenant", 1), rowlatch.Equal("status", "new")),
				rowlatch.Set("status", "paid"), rowlatch.Add("paid", 10*id)))
		}
		wantVerdicts(t, play(t, db, pay(1), pay(2)), "..")
		wantInt(t, db, "SELECT count(*) FROM orders WHERE status = 'paid' AND paid = 10 * id", 2)
	})
}

func TestAWrongTimeZoneLosesNoUpsert(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE products (id INT PRIMARY KEY, name VARCHAR(9), seen DATETIME)")
		abroad := *db
		abroad.DB = db.Open(t, testdb.Param("time_zone", "'+05:00'")).DB
		verdicts := served(t, &abroad, ops(products.UpsertOp(1, rowlatch.Set("seen", rowlatch.Now()))), ops(products.UpsertOp(2, rowlatch.Set("name", "tea"))))
		if !errors.Is(verdicts[0], errors.ErrUnsupported) || verdicts[1] != nil {
			t.Errorf("got %v, want only the call with Now to be unsupported", verdicts)
		}
		if got, want := dump(t, db, "SELECT * FROM products"), "id=2 name=tea \n"; got != want {
			t.Errorf("the table has %q, want %q", got, want)
		}
	}, testdb.Dialects(rowlatch.MySQL))
}

func TestUpsertsAreJudgedByADefaultThatHasJustChanged(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE products (id INT PRIMARY KEY, stock INT NOT NULL DEFAULT 10)")
		db.Exec(t, "CREATE TABLE orders (id INT PRIMARY KEY, stock INT NOT NULL DEFAULT 0)")
		first := func(table rowlatch.Table, id int) []rowlatch.Op {
			return ops(table.UpsertOp(id, rowlatch.Add("stock", -1), rowlatch.AtLeast("stock", 1)))
		}
		wantVerdicts(t, play(t, db, first(products, 1), first(orders, 1)), ".c")
		db.Exec(t, "ALTER TABLE products ALTER stock SET DEFAULT 0")
		db.Exec(t, "ALTER TABLE orders ALTER stock SET DEFAULT 10")
		wantVerdicts(t, append(served(t, db, first(products, 2)), served(t, db, first(orders, 2))...), "c.")
		wantInt(t, db, "SELECT min(stock) FROM products", 9)
	}, testdb.NotSQLite)
}

func TestFunctionsOfDefaultsAndChecksSeeEarlierWrites(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE products (id INT PRIMARY KEY, stock INT NOT NULL)")
		db.Exec(t, "INSERT INTO products VALUES (1, 5)")
		db.Exec(t, "CREATE FUNCTION stock() RETURNS int LANGUAGE sql STABLE AS 'SELECT stock FROM products'")
		db.Exec(t, "CREATE TABLE orders (id INT PRIMARY KEY, sku INT, remaining INT DEFAULT stock())")
		wantVerdicts(t, play(t, db, ops(take(products, 1), order(1, 1)), ops(take(products, 1), order(2, 1))), "..")
		wantInt(t, db, "SELECT sum(remaining) FROM orders", 4+3)

		db.Exec(t, "CREATE TABLE seats (id INT PRIMARY KEY)")
		db.Exec(t, "CREATE FUNCTION taken() RETURNS bigint LANGUAGE sql STABLE AS 'SELECT count(*) FROM seats'")
		db.Exec(t, "ALTER TABLE seats ADD CHECK (taken() < 1)")
		seats := rowlatch.Table{Name: "seats"}
		wantVerdicts(t, play(t, db, ops(seats.InsertOp(rowlatch.Set("id", 1))), ops(seats.InsertOp(rowlatch.Set("id", 2)))), ".!")
	}, postgres)
}

func TestAForeignKeyToAColumnThatRepeatsCascadesInOrder(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE products (id INT PRIMARY KEY, sku INT, KEY (sku))")
		db.Exec(t, "CREATE TABLE orders (id INT PRIMARY KEY, sku INT, n INT, FOREIGN KEY (sku) REFERENCES products (sku) ON UPDATE CASCADE)")
		db.Exec(t, "INSERT INTO products VALUES (1, 1)")
		db.Exec(t, "INSERT INTO orders VALUES (1, 1, 0)")
		rename := products.UpdateOp(1, rowlatch.Set("sku", 2))
		wantVerdicts(t, play(t, db, ops(rename, orders.UpdateOp(1, rowlatch.Add("n", 1), rowlatch.Equal("sku", 1))), ops(rename, order(2, 1))), "c!")
	}, testdb.Only(testdb.MariaDB))
}

func TestAWriteTouchesAColumnThatAnEarlierOneHasSet(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, "CREATE TABLE products (id INT PRIMARY KEY, stock INT NOT NULL, changed DATETIME ON UPDATE CURRENT_TIMESTAMP)")
		db.Exec(t, "INSERT INTO products (id, stock) VALUES (1, 0)")
		refill := products.UpdateOp(1, rowlatch.Add("stock", 2), rowlatch.Set("changed", nil))
		wantVerdicts(t, play(t, db, ops(refill), ops(take(products, 1))), "..")
		wantInt(t, db, "SELECT count(changed) FROM products", 1)
	}, testdb.Dialects(rowlatch.MySQL))
}
