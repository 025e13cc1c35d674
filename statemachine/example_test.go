package statemachine_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/statemachine"
)

func Example() {
	pool, done := testdb.ExampleDB(
		`CREATE TABLE coupons (id INTEGER PRIMARY KEY, status TEXT, used_by TEXT)`,
		`INSERT INTO coupons VALUES (1, 'locked', NULL)`)
	defer done()
	ctx, db := context.Background(), pool.DB

	coupon, err := statemachine.New(statemachine.Config[Status]{
		Table: rowlatch.Table{Name: "coupons"}, Column: "status",
		Transitions: map[Status][]Status{Issued: {Locked, Expired}, Locked: {Used, Issued}},
	})
	if err != nil {
		panic(err)
	}

	fmt.Println(coupon.Transition(ctx, db, 1, Used, rowlatch.Set("used_by", "ann")))
	err = coupon.Transition(ctx, db, 1, Used, rowlatch.Set("used_by", "bob"))
	fmt.Println(err, errors.Is(err, statemachine.ErrAlready))
	fmt.Println(coupon.Transition(ctx, db, 1, Expired))
	// Output:
	// <nil>
	// rowlatch: coupons id=1: status is already "used" true
	// rowlatch: coupons id=1: status is "used", expected "issued" to move to "expired"
}

func ExampleMachine_History() {
	pool, done := testdb.ExampleDB(
		`CREATE TABLE coupons (id INTEGER PRIMARY KEY, status TEXT)`,
		`INSERT INTO coupons VALUES (1, 'issued'), (2, 'issued')`)
	defer done()
	ctx, db := context.Background(), pool.DB
	if err := migrations.Up(ctx, pool.SQL, rowlatch.SQLite); err != nil {
		panic(err)
	}

	coupon, err := statemachine.New(statemachine.Config[Status]{
		Table: rowlatch.Table{Name: "coupons"}, Column: "status", History: true,
		Transitions: map[Status][]Status{Issued: {Locked, Expired}, Locked: {Used, Expired}},
	})
	if err != nil {
		panic(err)
	}

	fmt.Println(coupon.Transition(ctx, db, 1, Locked))
	fmt.Println(coupon.TransitionAll(ctx, db, Expired))
	entries, err := coupon.History(ctx, db, 1)
	if err != nil {
		panic(err)
	}
	for _, e := range entries {
		fmt.Println(e.From, "to", e.To)
	}
	// Output:
	// <nil>
	// 2 <nil>
	// issued to locked
	// locked to expired
}

func ExampleMachine_Mermaid() {
	order, err := statemachine.New(statemachine.Config[string]{
		Table: rowlatch.Table{Name: "orders"}, Column: "status",
		Transitions: map[string][]string{"open": {"paid", "closed"}, "paid": {"closed"}},
	})
	if err != nil {
		panic(err)
	}
	fmt.Print(order.Mermaid())
	// Output:
	// stateDiagram-v2
	//     state "closed" as s0
	//     state "open" as s1
	//     state "paid" as s2
	//     s0 --> [*]
	//     [*] --> s1
	//     s1 --> s0
	//     s1 --> s2
	//     s2 --> s0
}
