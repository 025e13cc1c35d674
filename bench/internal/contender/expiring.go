package contender

import (
	"context"
	"errors"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/ratelimit"
)

// Expiring leaves a row that expires after a second, under a key that must be new.
type Expiring func(ctx context.Context, key string) error

// Expiring returns one such call for idempotency keys and one for limiter keys, on a pool of their own.
func (in *Instance) Expiring(ctx context.Context) ([]Expiring, error) {
	db, err := direct(ctx, in)
	if err != nil {
		return nil, err
	}
	limiter, err := ratelimit.New(db, ratelimit.Config{})
	return []Expiring{
		func(ctx context.Context, key string) error {
			_, _, err := idempotency.Do(ctx, db, idempotency.Request{Key: key},
				func(context.Context, *rowlatch.DB) (bool, error) { return true, nil }, idempotency.Retention(time.Second))
			return err
		},
		func(ctx context.Context, key string) error {
			res, err := limiter.Allow(ctx, key, ratelimit.Bucket(1, time.Second, 1))
			if err == nil && !res.Allowed {
				return errors.New("a new key was denied")
			}
			return err
		},
	}, err
}
