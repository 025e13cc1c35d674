// Package redis_rate has the API of github.com/go-redis/redis_rate/v10, and keeps
// its limits in your database. To move over, run migrations.Up once, and change
// the import and the constructor:
//
//	limiter := redis_rate.NewLimiter(pgxdb.Wrap(pool), redis_rate.Config{}) // was redis_rate.NewLimiter(client)
//	res, err := limiter.Allow(ctx, "project:123", redis_rate.PerSecond(10))
//
// Its answers are the original's. A key here is the bucket "rate:"+key of package
// ratelimit, so you can move to that package one call at a time.
//
// docs/replacing-redis.md lists the differences from the original.
package redis_rate
