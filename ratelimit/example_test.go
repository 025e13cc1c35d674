package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/ratelimit"
)

func exampleDB() (*rowlatch.DB, func()) {
	db, done := testdb.ExampleDB()
	if err := migrations.Up(context.Background(), db.SQL, rowlatch.SQLite); err != nil {
		panic(err)
	}
	return db.DB, done
}

func Example() {
	db, done := exampleDB()
	defer done()
	ctx := context.Background()

	limiter, err := ratelimit.New(db, ratelimit.Config{})
	if err != nil {
		panic(err)
	}
	exports := ratelimit.Bucket(24, 24*time.Hour, 2) // one an hour, and two at once

	for range 3 {
		r, err := limiter.Allow(ctx, "exports:user:42", exports)
		if err != nil {
			panic(err)
		}
		fmt.Println(r.Allowed, r.Remaining, r.RetryAfter.Round(time.Hour))
	}
	// Output:
	// true 1 0s
	// true 0 0s
	// false 0 1h0m0s
}

// A cooldown is a window of one. A message that was not sent does not start it.
func ExampleLimiter_Refund() {
	db, done := exampleDB()
	defer done()
	ctx := context.Background()

	limiter, err := ratelimit.New(db, ratelimit.Config{})
	if err != nil {
		panic(err)
	}
	sms := ratelimit.Window(1, time.Hour)

	sendCode := func(send func() error) error {
		r, err := limiter.Allow(ctx, "sms:user:42", sms)
		if err != nil {
			return err
		}
		if !r.Allowed {
			return fmt.Errorf("try again in %v", r.RetryAfter.Round(time.Hour))
		}
		if err := send(); err != nil {
			return errors.Join(err, limiter.Refund(context.WithoutCancel(ctx), "sms:user:42", sms, 1))
		}
		return nil
	}
	fmt.Println(sendCode(func() error { return errors.New("the gateway is down") }))
	fmt.Println(sendCode(func() error { return nil }))
	fmt.Println(sendCode(func() error { return nil }))
	// Output:
	// the gateway is down
	// <nil>
	// try again in 1h0m0s
}
