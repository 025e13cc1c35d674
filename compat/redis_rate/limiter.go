package redis_rate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/meter"
)

// Config configures [NewLimiter]. Its zero value is good.
type Config struct {
	// Schema is where migrations.Up put the tables, if not in the default schema.
	Schema string

	// Volatile lets a decision be reported before it is on disk, as Redis
	// does by default. It is as in ratelimit.Config.
	Volatile bool

	// NoPrune keeps the rows of keys that are full again, as in ratelimit.Config.
	NoPrune bool
}

// Limiter decides whether events may happen. It is safe for concurrent use and needs no closing.
type Limiter struct {
	meter *meter.Meter
	err   error // why there is no meter
}

// NewLimiter returns a limiter on db, which must be a pool. It does no I/O. If db
// or config is bad, every call returns an error that says why.
func NewLimiter(db *rowlatch.DB, config Config) *Limiter {
	m, err := meter.New((*conn.Handle)(db), meter.Config(config))
	return &Limiter{m, err}
}

// Result is a decision.
type Result struct {
	// Limit is the one that the call brought.
	Limit Limit
	// Allowed is how many events were admitted.
	Allowed int
	// Remaining is how many more could be admitted now. After a refusal it is
	// always 0, even if a smaller request would pass.
	Remaining int
	// RetryAfter is how long a refused call has to wait. Otherwise it is -1.
	RetryAfter time.Duration
	// ResetAfter is how long it is until the key has its whole burst again.
	ResetAfter time.Duration
}

// Allow admits one event, or refuses it. A refusal is no error.
func (l Limiter) Allow(ctx context.Context, key string, limit Limit) (*Result, error) {
	return l.AllowN(ctx, key, limit, 1)
}

// AllowN admits n events, or none. More than the burst is always refused, and 0 only looks.
//
// A negative n gives events back, but only if that leaves the key short of its
// burst. Otherwise the key stays as it is, and ResetAfter is 0 or less.
func (l Limiter) AllowN(ctx context.Context, key string, limit Limit, n int) (*Result, error) {
	return l.decide(ctx, meter.Take, key, limit, count(n), count(n))
}

// AllowAtMost admits as many of n events as it can. It is refused, whatever n is, if the key has not even one left.
func (l Limiter) AllowAtMost(ctx context.Context, key string, limit Limit, n int) (*Result, error) {
	return l.decide(ctx, meter.TakeUpTo, key, limit, count(n), 1)
}

// Reset gives key its whole burst again. Other processes see that within 100 ms.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	if l.err != nil {
		return l.err
	}
	_, err := l.meter.Do(ctx, meter.Call{Op: meter.Reset, Key: stored(key)})
	return err
}

// decide carries out a call for n events, which is refused unless the key has needs of them.
func (l Limiter) decide(ctx context.Context, op meter.Op, key string, limit Limit, n, needs int64) (*Result, error) {
	if l.err != nil {
		return nil, l.err
	}
	bucket, err := limit.bucket()
	if err != nil {
		return nil, err
	}
	c := meter.Call{Op: op, Key: stored(key), Limit: bucket, N: n, ByTime: true}
	var v meter.Verdict
	if n > 0 && needs <= c.Burst {
		v, err = l.meter.Do(ctx, c)
	} else {
		v, err = l.withoutTaking(ctx, c, needs)
	}
	switch {
	case err != nil:
		return nil, err
	case !v.Allowed:
		return &Result{Limit: limit, RetryAfter: v.RetryAfter, ResetAfter: v.ResetAfter}, nil
	}
	return &Result{Limit: limit, Allowed: int(v.Taken), Remaining: int(v.Remaining), RetryAfter: -1, ResetAfter: v.ResetAfter}, nil
}

// withoutTaking answers a call that asks for nothing, for less, or for more than there can be.
func (l Limiter) withoutTaking(ctx context.Context, c meter.Call, needs int64) (meter.Verdict, error) {
	// Under a lowered limit a key can have less than nothing. So the peek is for one event of a
	// bucket that is resized to have it exactly when the real one has needs.
	peek := c
	peek.Op, peek.N, peek.Burst = meter.Peek, 1, c.Burst+1-needs
	if needs > c.Burst { // it is sure to be refused, so a flood need not reach the database
		peek.Op = meter.Glance
	}
	v, err := l.meter.Do(ctx, peek)
	if err != nil || !v.Allowed {
		return v, err
	}
	used, back := peek.Burst-v.Remaining, -c.N
	if back > 0 && back < used {
		c.Op, c.N = meter.Give, back
		v, err = l.meter.Do(ctx, c)
	} else {
		v.Remaining = c.Burst - used + back
		v.ResetAfter -= time.Duration(min(float64(back)*float64(c.Period)/float64(c.Rate), float64(meter.MaxPeriod)))
	}
	v.Taken = -back
	return v, err
}

// stored returns the key of a row. One that would be too long is replaced by its hash, under a prefix that no other has.
func stored(key string) string {
	const prefix = "rate:"
	if len(prefix)+len(key) > meter.MaxKey {
		return fmt.Sprintf("rate#%x", sha256.Sum256([]byte(key)))
	}
	return prefix + key
}
