package advisory_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pgxdb"
)

// This needs a server, named by DATABASE_URL.
func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	locks, err := advisory.New(pgxdb.Wrap(pool), advisory.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()

	err = locks.Do(ctx, "daily-report", func(ctx context.Context, _ *advisory.Lock) error {
		_, err := pool.Exec(ctx, "REFRESH MATERIALIZED VIEW daily_report") // ctx ends if the lock is lost
		return err
	}, advisory.Wait(2*time.Second))
	if errors.Is(err, rowlatch.ErrLocked) {
		fmt.Println("another instance is at it")
	} else if err != nil {
		log.Print(err)
	}
}

// What a server cannot do is refused, with the alternative.
func ExampleNew_unsupported() {
	sqlite, done := testdb.ExampleDB()
	defer done()

	_, err := advisory.New(sqlite.DB, advisory.Config{})
	fmt.Println(errors.Is(err, errors.ErrUnsupported))
	fmt.Println(err)
	// Output:
	// true
	// rowlatch: SQLite has no advisory locks; use package lease: unsupported operation
}
