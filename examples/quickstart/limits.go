package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/ratelimit"
)

func (t *tour) limit(ctx context.Context) error {
	limiter, err := ratelimit.New(t.DB, ratelimit.Config{})
	if err != nil {
		return err
	}
	logins := ratelimit.Bucket(1, time.Hour, 3) // holds 3, and regains 1 an hour
	key := t.Name("logins") + ":42"

	var allowed atomic.Int64
	var callers sync.WaitGroup
	errs := make([]error, 20)
	for i := range errs {
		callers.Go(func() {
			var r ratelimit.Result
			if r, errs[i] = limiter.Allow(ctx, key, logins); r.Allowed {
				allowed.Add(1)
			}
		})
	}
	callers.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	t.Say("%d of %d logins are allowed", allowed.Load(), len(errs))
	return t.cooldown(ctx, limiter)
}

func (t *tour) cooldown(ctx context.Context, limiter *ratelimit.Limiter) error {
	sms := ratelimit.Window(1, time.Hour)
	key := t.Name("sms") + ":42"
	if _, err := limiter.Allow(ctx, key, sms); err != nil {
		return err
	}
	second, err := limiter.Allow(ctx, key, sms)
	if err != nil {
		return err
	}
	t.Say("a second SMS must wait %v", second.RetryAfter.Round(time.Second))

	if err := limiter.Refund(ctx, key, sms, 1); err != nil { // the first was not delivered
		return err
	}
	if second, err = limiter.Allow(ctx, key, sms); err != nil {
		return err
	}
	t.Say("after a refund it is allowed: %t", second.Allowed)
	return nil
}
