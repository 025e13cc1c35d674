package fencedwrite_test

import (
	"context"
	"fmt"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func Example() {
	pool, done := testdb.ExampleDB(
		`CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER, last_token INTEGER)`,
		`INSERT INTO accounts VALUES (42, 100, NULL)`)
	defer done()
	ctx, db := context.Background(), pool.DB
	accounts := rowlatch.Table{Name: "accounts", Token: "last_token"}

	// The holder of token 101 has stalled. Its successor claims the row and reads it.
	var balance int64
	fmt.Println(fencedwrite.Claim(ctx, db, accounts, 42, 102, rowlatch.Returning("balance", &balance)), balance)

	// The first holder wakes up too late.
	fmt.Println(accounts.Update(ctx, db, 42, rowlatch.Set("balance", 0), fencedwrite.Token(101)))

	fmt.Println(accounts.Update(ctx, db, 42, rowlatch.Set("balance", balance-30), fencedwrite.Token(102)))
	// Output:
	// <nil> 100
	// rowlatch: accounts id=42: token 101 is stale, the row has seen 102
	// <nil>
}
