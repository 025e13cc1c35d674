package redis_rate_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/compat/redis_rate"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

func Example() {
	ctx := context.Background()
	db, done := testdb.ExampleDB()
	defer done()
	if err := migrations.Up(ctx, db.SQL, rowlatch.SQLite); err != nil {
		log.Fatal(err)
	}

	limiter := redis_rate.NewLimiter(db.DB, redis_rate.Config{})
	for range 3 {
		res, err := limiter.Allow(ctx, "project:123", redis_rate.PerHour(2))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("allowed", res.Allowed, "remaining", res.Remaining)
	}
	// Output:
	// allowed 1 remaining 1
	// allowed 1 remaining 0
	// allowed 0 remaining 0
}
