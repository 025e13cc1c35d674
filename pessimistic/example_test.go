package pessimistic_test

import (
	"context"
	"fmt"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pessimistic"
)

func ExampleLock() {
	pool, done := testdb.ExampleDB(
		`CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER)`,
		`INSERT INTO accounts VALUES (1, 100), (2, 0)`)
	defer done()
	accounts := rowlatch.Table{Name: "accounts"}

	transfer := func(from, to, amount int64) error {
		return rowlatch.InTx(context.Background(), pool.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			if err := pessimistic.Lock(ctx, tx, accounts, []int64{from, to}); err != nil {
				return err
			}
			if err := accounts.Update(ctx, tx, from, rowlatch.Add("balance", -amount), rowlatch.AtLeast("balance", amount)); err != nil {
				return err
			}
			return accounts.Update(ctx, tx, to, rowlatch.Add("balance", amount))
		})
	}
	fmt.Println(transfer(1, 2, 70))
	fmt.Println(transfer(1, 2, 70))
	fmt.Println(transfer(2, 3, 10))
	// Output:
	// <nil>
	// rowlatch: accounts id=1: balance is 30, expected at least 70
	// rowlatch: accounts id=3: not found
}

func ExampleNext() {
	pool, done := testdb.ExampleDB(
		`CREATE TABLE mails (id INTEGER PRIMARY KEY, priority INTEGER, sent_at TEXT)`,
		`INSERT INTO mails (id, priority) VALUES (1, 5), (2, 9), (3, 7)`)
	defer done()
	mails := rowlatch.Table{Name: "mails"}

	work := func(ctx context.Context, tx *rowlatch.DB) error {
		ids, err := pessimistic.Next[int64](ctx, tx, mails, 2, rowlatch.IsNull("sent_at"), rowlatch.OrderByDesc("priority"))
		if err != nil {
			return err
		}
		fmt.Println("sending", ids)
		_, err = mails.UpdateAll(ctx, tx, rowlatch.In("id", ids...), rowlatch.Set("sent_at", rowlatch.Now()))
		return err
	}
	for range 2 {
		if err := rowlatch.InTx(context.Background(), pool.DB, work); err != nil {
			panic(err)
		}
	}
	// Output:
	// sending [2 3]
	// sending [1]
}
