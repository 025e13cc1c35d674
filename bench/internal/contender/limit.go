package contender

import (
	"context"
	"time"

	"github.com/go-redis/redis_rate/v10"

	"github.com/rowlatch/rowlatch/ratelimit"
)

// Refill is the time in which a bucket gains one unit. It is long, so that every key's state
// lasts from one call to the next, and shows how many were admitted.
const Refill = time.Minute

// Verdict is a limiter's answer.
type Verdict struct {
	Allowed   bool
	Remaining int
}

// Limit asks for one unit from the key's bucket, which holds at most burst.
type Limit func(ctx context.Context, key Key, burst int) (Verdict, error)

func rateLimit(config ratelimit.Config) func(context.Context, *Instance) (Limit, error) {
	return func(ctx context.Context, in *Instance) (Limit, error) {
		db, err := direct(ctx, in)
		if err != nil {
			return nil, err
		}
		limiter, err := ratelimit.New(db, config)
		return func(ctx context.Context, key Key, burst int) (Verdict, error) {
			r, err := limiter.Allow(ctx, key.Name, ratelimit.Bucket(1, Refill, burst))
			return Verdict{r.Allowed, r.Remaining}, err
		}, err
	}
}

func redisRateLimit(_ context.Context, in *Instance) (Limit, error) {
	limiter := redis_rate.NewLimiter(in.redis())
	return func(ctx context.Context, key Key, burst int) (Verdict, error) {
		r, err := limiter.Allow(ctx, key.Name, redis_rate.Limit{Rate: 1, Period: Refill, Burst: burst})
		if err != nil {
			return Verdict{}, err
		}
		return Verdict{r.Allowed > 0, r.Remaining}, nil
	}, nil
}
