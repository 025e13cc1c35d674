package rowlatch_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func Example() {
	pool, done := testdb.ExampleDB(`CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER)`, `INSERT INTO accounts VALUES (42, 50)`)
	defer done()
	ctx, db := context.Background(), pool.DB // yours comes from pgxdb.Wrap or sqldb.Wrap

	accounts := rowlatch.Table{Name: "accounts"}
	for range 2 {
		var left int64
		err := accounts.Update(ctx, db, 42,
			rowlatch.Add("balance", -30), rowlatch.AtLeast("balance", 30),
			rowlatch.Returning("balance", &left))
		switch {
		case err == nil:
			fmt.Println("left:", left)
		case errors.Is(err, rowlatch.ErrCondition):
			fmt.Println(err)
		}
	}
	// Output:
	// left: 20
	// rowlatch: accounts id=42: balance is 20, expected at least 30
}

func ExampleInTx() {
	pool, done := testdb.ExampleDB(`CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER)`, `INSERT INTO accounts VALUES (1, 50), (2, 0)`)
	defer done()

	accounts := rowlatch.Table{Name: "accounts"}
	transfer := func(from, to, amount int64) error {
		return rowlatch.InTx(context.Background(), pool.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			if err := accounts.Update(ctx, tx, from, rowlatch.Add("balance", -amount), rowlatch.AtLeast("balance", amount)); err != nil {
				return err
			}
			if err := accounts.Update(ctx, tx, to, rowlatch.Add("balance", amount)); err != nil {
				return err
			}
			return rowlatch.AfterCommit(tx, func() { fmt.Println("moved", amount) })
		})
	}
	fmt.Println(transfer(1, 3, 50))
	fmt.Println(transfer(1, 2, 50))
	// Output:
	// rowlatch: accounts id=3: not found
	// moved 50
	// <nil>
}

func ExampleApply() {
	pool, done := testdb.ExampleDB(`CREATE TABLE products (id TEXT PRIMARY KEY, stock INTEGER)`, `INSERT INTO products VALUES ('tea', 1)`,
		`CREATE TABLE orders (id INTEGER PRIMARY KEY, sku TEXT)`)
	defer done()
	fast := pool.DB.Grouped() // simultaneous calls share a commit

	products, orders := rowlatch.Table{Name: "products"}, rowlatch.Table{Name: "orders"}
	for id := range 2 {
		fmt.Println(rowlatch.Apply(context.Background(), fast,
			products.UpdateOp("tea", rowlatch.Add("stock", -1), rowlatch.AtLeast("stock", 1)),
			orders.InsertOp(rowlatch.Set("id", id), rowlatch.Set("sku", "tea"))))
	}
	// Output:
	// <nil>
	// rowlatch: op 0: products id="tea": stock is 0, expected at least 1
}

func ExampleTable_Upsert() {
	pool, done := testdb.ExampleDB(`CREATE TABLE uses (promo TEXT, buyer INTEGER, n INTEGER NOT NULL, PRIMARY KEY (promo, buyer))`)
	defer done()

	uses := rowlatch.Table{Name: "uses", Key: []string{"promo", "buyer"}}
	for range 3 {
		fmt.Println(uses.Upsert(context.Background(), pool.DB, rowlatch.Key{"spring", 7}, rowlatch.Add("n", 1), rowlatch.Less("n", 2)))
	}
	// Output:
	// <nil>
	// <nil>
	// rowlatch: uses promo="spring" buyer=7: n is 2, expected less than 2
}

func ExampleReturningKeys() {
	pool, done := testdb.ExampleDB(`CREATE TABLE carts (id INTEGER PRIMARY KEY, idle_days INTEGER, closed BOOLEAN)`,
		`INSERT INTO carts VALUES (1, 40, FALSE), (2, 3, FALSE), (3, 90, TRUE)`)
	defer done()

	var ids []int64
	n, err := rowlatch.Table{Name: "carts"}.UpdateAll(context.Background(), pool.DB, rowlatch.Set("closed", true),
		rowlatch.Equal("closed", false), rowlatch.Greater("idle_days", 30), rowlatch.ReturningKeys(&ids))
	fmt.Println(n, ids, err)
	// Output: 1 [1] <nil>
}
