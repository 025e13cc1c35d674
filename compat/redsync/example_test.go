package redsync_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/compat/redsync"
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

	rs := redsync.New(db.DB, redsync.Config{})
	defer rs.CloseIdleConnections() // optional
	m := rs.NewMutex("sku:7", redsync.WithExpiry(time.Minute))
	if err := m.Lock(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(rs.NewMutex("sku:7").TryLock())
	fmt.Println(stock.Update(ctx, db.DB, 7, rowlatch.Set("units", 4), m.Guard()))
	fmt.Println(m.Unlock())

	err := stock.Update(ctx, db.DB, 7, rowlatch.Set("units", 3), m.Guard())
	fmt.Println(errors.Is(err, rowlatch.ErrLockLost))
	// Output:
	// lock already taken, locked nodes: [0]
	// <nil>
	// true <nil>
	// true
}
