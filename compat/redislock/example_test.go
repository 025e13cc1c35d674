package redislock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/compat/redislock"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

func Example() {
	ctx := context.Background()
	db, done := testdb.ExampleDB(`CREATE TABLE stock (id INTEGER PRIMARY KEY, units INTEGER)`, `INSERT INTO stock VALUES (7, 5)`)
	defer done()
	if err := migrations.Up(ctx, db.SQL, rowlatch.SQLite); err != nil {
		log.Fatal(err)
	}
	stock := rowlatch.Table{Name: "stock"}

	locker := redislock.New(db.DB, redislock.Config{})
	defer locker.CloseIdleConnections() // optional
	lock, err := locker.Obtain(ctx, "sku:7", time.Minute, nil)
	if err != nil {
		log.Fatal(err)
	}
	_, err = locker.Obtain(ctx, "sku:7", time.Minute, nil)
	fmt.Println(err)
	fmt.Println(stock.Update(ctx, db.DB, 7, rowlatch.Set("units", 4), lock.Guard()))
	fmt.Println(lock.Release(ctx))

	err = stock.Update(ctx, db.DB, 7, rowlatch.Set("units", 3), lock.Guard())
	fmt.Println(errors.Is(err, rowlatch.ErrLockLost))
	// Output:
	// redislock: not obtained
	// <nil>
	// <nil>
	// true
}
