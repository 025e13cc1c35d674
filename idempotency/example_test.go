package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

func ExampleDo() {
	ctx := context.Background()
	db, done := testdb.ExampleDB(`CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER)`, `INSERT INTO accounts VALUES (1, 100)`)
	defer done()
	if err := migrations.Up(ctx, db.SQL, rowlatch.SQLite); err != nil {
		log.Fatal(err)
	}
	accounts := rowlatch.Table{Name: "accounts"}

	withdraw := func(key string, amount int64) {
		req := idempotency.Request{Scope: "withdraw:1", Key: key, Fingerprint: fmt.Append(nil, amount)}
		left, replayed, err := idempotency.Do(ctx, db.DB, req, func(ctx context.Context, tx *rowlatch.DB) (left int64, err error) {
			err = accounts.Update(ctx, tx, 1,
				rowlatch.Add("balance", -amount), rowlatch.AtLeast("balance", amount), rowlatch.Returning("balance", &left))
			return left, err
		})
		fmt.Println(left, replayed, err)
	}
	withdraw("a", 30)
	withdraw("a", 30)
	withdraw("a", 50)
	withdraw("b", 50)
	// Output:
	// 70 false <nil>
	// 70 true <nil>
	// 0 false rowlatch: idempotency key "a" in scope "withdraw:1": the key was used for a different request
	// 20 false <nil>
}

func ExampleBegin() {
	ctx := context.Background()
	db, done := testdb.ExampleDB()
	defer done()
	if err := migrations.Up(ctx, db.SQL, rowlatch.SQLite); err != nil {
		log.Fatal(err)
	}
	callProvider := func(key string) (string, error) {
		fmt.Println("charging for", key)
		return "ch_1", nil
	}

	charge := func(key string) (string, error) {
		claim, err := idempotency.Begin[string](ctx, db.DB, idempotency.Request{Key: key}, idempotency.TTL(2*time.Minute))
		if err != nil {
			return "", err
		}
		if id, ok := claim.Replayed(); ok {
			return id, nil
		}
		id, err := callProvider(key)
		if err != nil { // declined, so nothing was charged
			return "", errors.Join(err, claim.Release(ctx, db.DB))
		}
		return claim.Complete(ctx, db.DB, id)
	}
	fmt.Println(charge("order-42"))
	fmt.Println(charge("order-42"))
	// Output:
	// charging for order-42
	// ch_1 <nil>
	// ch_1 <nil>
}
