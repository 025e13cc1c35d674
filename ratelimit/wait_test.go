package ratelimit_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/ratelimit"
)

func TestWaitKeepsThePace(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, l *ratelimit.Limiter) {
		limiters := []*ratelimit.Limiter{l, open(t, db.Open(t).DB)}
		for _, limit := range []ratelimit.Limit{ratelimit.Bucket(50, time.Second, 2), ratelimit.Window(2, 40*time.Millisecond)} {
			start := time.Now()
			var all sync.WaitGroup
			for i := range 12 {
				all.Go(func() {
					if err := limiters[i%2].Wait(t.Context(), limit.String(), limit); err != nil {
						t.Error(err)
					}
				})
			}
			all.Wait()
			if took := time.Since(start); took < 199*time.Millisecond { // SQLite's clock counts milliseconds
				t.Errorf("%v let twelve through in %v", limit, took)
			}
		}
	})
}

func TestWaitEnds(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, l *ratelimit.Limiter) {
		ctx, one, elsewhere := t.Context(), ratelimit.Window(1, day), open(t, db.Open(t).DB)
		must(t, l.Wait(ctx, "k", one))
		tooLate := func() {
			t.Helper()
			soon, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			if err := l.Wait(soon, "k", one); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "too late") {
				t.Errorf("with a deadline that is too near: %v", err)
			}
		}
		tooLate()

		cancellable, cancel := context.WithCancel(ctx)
		defer cancel()
		done := make(chan error)
		for range 4 {
			go func() { done <- l.Wait(cancellable, "k", one) }()
		}
		for _, refunder := range []*ratelimit.Limiter{l, elsewhere} {
			must(t, refunder.Refund(ctx, "k", one, 1))
			must(t, <-done)
			tooLate() // behind those who are waiting
		}
		cancel()
		for range 2 {
			if err := <-done; !errors.Is(err, context.Canceled) {
				t.Errorf("after a cancellation: %v", err)
			}
		}
	})
}

func TestWaitCountsThoseAhead(t *testing.T) {
	each(t, func(t *testing.T, _ *testdb.Target, l *ratelimit.Limiter) {
		for key, limit := range kinds(1) {
			must(t, l.Wait(t.Context(), key, limit))
			ctx, cancel := context.WithCancel(t.Context())
			var all sync.WaitGroup
			for range 2 {
				all.Go(func() { _ = l.Wait(ctx, key, limit) })
			}
			testdb.Eventually(t, "a third waiter to be turned away", func() bool {
				third, stop := context.WithTimeout(ctx, 36*time.Hour)
				defer stop()
				defer time.AfterFunc(time.Second, stop).Stop()
				return errors.Is(l.Wait(third, key, limit), context.DeadlineExceeded)
			})
			cancel()
			all.Wait()
		}
	})
}
