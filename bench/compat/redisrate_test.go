package compat

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	original "github.com/go-redis/redis_rate/v10"

	"github.com/rowlatch/rowlatch/compat/redis_rate"
	"github.com/rowlatch/rowlatch/internal/testkit/compattest"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// limiters makes each call on the original and on ours. Every limit here gives an event back in a
// whole number of hours, so the counts do not depend on how slowly the test runs.
type limiters struct {
	*testing.T
	original *original.Limiter
	ours     *redis_rate.Limiter
	prefix   string
	begun    time.Time
	calls    []string
}

func bothLimiters(t *testing.T, db *testdb.Target) *limiters {
	return &limiters{
		T: t, original: original.NewLimiter(dialRedis(t)), ours: redis_rate.NewLimiter(db.DB, redis_rate.Config{}),
		prefix: testdb.UniqueName(), begun: time.Now(),
	}
}

func everyHours(hours, burst int) redis_rate.Limit {
	return redis_rate.Limit{Rate: 24 / hours, Burst: burst, Period: 24 * time.Hour}
}

func (l *limiters) allow(key string, limit redis_rate.Limit) {
	l.Helper()
	a, errA := l.original.Allow(l.Context(), l.prefix+key, original.Limit(limit))
	b, errB := l.ours.Allow(l.Context(), key, limit)
	l.agree(fmt.Sprintf("Allow(%.9q, %v)", key, limit), a, b, errA, errB)
}

func (l *limiters) allowN(key string, limit redis_rate.Limit, n int) {
	l.Helper()
	a, errA := l.original.AllowN(l.Context(), l.prefix+key, original.Limit(limit), n)
	b, errB := l.ours.AllowN(l.Context(), key, limit, n)
	l.agree(fmt.Sprintf("AllowN(%.9q, %v, %d)", key, limit, n), a, b, errA, errB)
}

func (l *limiters) allowAtMost(key string, limit redis_rate.Limit, n int) {
	l.Helper()
	a, errA := l.original.AllowAtMost(l.Context(), l.prefix+key, original.Limit(limit), n)
	b, errB := l.ours.AllowAtMost(l.Context(), key, limit, n)
	l.agree(fmt.Sprintf("AllowAtMost(%.9q, %v, %d)", key, limit, n), a, b, errA, errB)
}

func (l *limiters) reset(key string) {
	l.Helper()
	want(l.T, l.original.Reset(l.Context(), l.prefix+key), nil)
	want(l.T, l.ours.Reset(l.Context(), key), nil)
	l.calls = append(l.calls, fmt.Sprintf("Reset(%.9q)", key))
}

// agree lets times differ by as much as has passed, and by a second for the clocks.
func (l *limiters) agree(call string, a *original.Result, b *redis_rate.Result, errA, errB error) {
	l.Helper()
	l.calls = append(l.calls, call)
	near := func(a, b time.Duration) bool { return (a - b).Abs() <= time.Since(l.begun)+time.Second }
	if errA != nil || errB != nil || a.Limit != original.Limit(b.Limit) || a.Allowed != b.Allowed || a.Remaining != b.Remaining ||
		(a.RetryAfter == -1) != (b.RetryAfter == -1) || !near(a.RetryAfter, b.RetryAfter) || !near(a.ResetAfter, b.ResetAfter) {
		l.Fatalf("after\n%s\nthe original: %+v, %v\nours: %+v, %v", strings.Join(l.calls, "\n"), a, errA, b, errB)
	}
}

func TestRedisRateOnSeededCalls(t *testing.T) {
	limits := []redis_rate.Limit{everyHours(2, 6), everyHours(2, 2), everyHours(1, 10), everyHours(3, 4), everyHours(12, 1), everyHours(4, 0), everyHours(1, -1)}
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		l := bothLimiters(t, db)
		for seed := range uint64(12) {
			rng := rand.New(rand.NewPCG(seed, 0))
			key, limit := fmt.Sprint(seed), limits[seed%4]
			l.calls = nil
			for range 40 {
				if seed >= 4 && rng.IntN(4) == 0 {
					limit = limits[rng.IntN(len(limits))]
				}
				switch n := []int{-12, -2, -1, 0, 1, 1, 2, 2, 3, 5, 11}[rng.IntN(11)]; rng.IntN(12) {
				case 0:
					l.reset(key)
				case 1, 2:
					l.allow(key, limit)
				case 3, 4, 5, 6:
					l.allowAtMost(key, limit, n)
				default:
					l.allowN(key, limit, n)
				}
			}
		}
	})
}

func TestRedisRateAtItsEdges(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		l := bothLimiters(t, db)
		// A lowered limit leaves a debt, under which even nothing and a refund are refused.
		l.allowN("debt", everyHours(2, 10), 10)
		for _, n := range []int{0, -1, -8, 0, -2, 0} {
			l.allowN("debt", everyHours(2, 2), n)
		}
		// Taking all that there is also takes the part of an event that has come back.
		l.allow("part", everyHours(1, 3))
		l.allowAtMost("part", everyHours(2, 3), 5)
		l.allow("part", everyHours(2, 3))

		long := strings.Repeat("k", 506)
		keys := []string{"", "a", "A", "a ", "a\x00", "\xff", "é", long + "a", long + "aa", long + "ab", strings.Repeat(long, 200)}
		for _, key := range keys {
			l.allow(key, everyHours(1, 2))
		}
		for _, key := range keys {
			l.allowN(key, everyHours(1, 2), 2)
			l.reset(key)
			l.allowN(key, everyHours(1, 2), 2)
		}
		l.reset("never used")
	})
}

func TestRedisRateErrors(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		l := bothLimiters(t, db)
		for _, limit := range []redis_rate.Limit{redis_rate.PerSecond(0), {Burst: 5, Period: time.Hour}} {
			a, errA := l.original.Allow(t.Context(), l.prefix, original.Limit(limit))
			b, errB := l.ours.Allow(t.Context(), "key", limit)
			if errA == nil || errB == nil || a != nil || b != nil {
				t.Errorf("%v: the original gave %+v, %v, and ours %+v, %v", limit, a, errA, b, errB)
			}
		}
		_, err := l.original.Allow(cancelled(), l.prefix, original.PerHour(1))
		want(t, err, context.Canceled)
		_, err = l.ours.Allow(cancelled(), "key", redis_rate.PerHour(1))
		want(t, err, context.Canceled)
		l.allow("key", redis_rate.PerHour(1))
	})
}

func TestRedisRateLimits(t *testing.T) {
	for _, n := range []int{-1, 0, 1, 100} {
		for ours, theirs := range map[redis_rate.Limit]original.Limit{
			redis_rate.PerSecond(n): original.PerSecond(n), redis_rate.PerMinute(n): original.PerMinute(n), redis_rate.PerHour(n): original.PerHour(n),
			{Rate: n}: {Rate: n}, {Burst: n, Period: 90 * time.Second}: {Burst: n, Period: 90 * time.Second},
		} {
			if original.Limit(ours) != theirs || ours.String() != theirs.String() || ours.IsZero() != theirs.IsZero() {
				t.Errorf("ours is %v, zero %t; the original is %v, zero %t", ours, ours.IsZero(), theirs, theirs.IsZero())
			}
		}
	}
}
