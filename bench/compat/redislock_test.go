package compat

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/redis/go-redis/v9"

	ours "github.com/rowlatch/rowlatch/compat/redislock"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

type commonLock interface {
	Key() string
	Keys() []string
	Token() string
	Metadata() string
	TTL(context.Context) (time.Duration, error)
	Release(context.Context) error
}

type lock struct {
	commonLock
	refresh func(ctx context.Context, ttl time.Duration, o redislock.Options) error
}

// redislockAPI is either package. After an error, obtain gives the nil lock.
type redislockAPI struct {
	obtain               func(ctx context.Context, ttl time.Duration, o redislock.Options, keys ...string) (lock, error)
	notObtained, notHeld error
}

func originalRedislock(client *redis.Client) redislockAPI {
	return redislockAPI{func(ctx context.Context, ttl time.Duration, o redislock.Options, keys ...string) (lock, error) {
		l, err := redislock.ObtainMulti(ctx, client, keys, ttl, &o)
		return lock{l, func(ctx context.Context, ttl time.Duration, o redislock.Options) error {
			return l.Refresh(ctx, ttl, &o)
		}}, err
	}, redislock.ErrNotObtained, redislock.ErrLockNotHeld}
}

func ourRedislock(t *testing.T, db *testdb.Target) redislockAPI {
	t.Cleanup(ours.New(db.DB, ours.Config{}).CloseIdleConnections)
	convert := func(o redislock.Options) *ours.Options {
		return &ours.Options{RetryStrategy: o.RetryStrategy, Metadata: o.Metadata, Token: o.Token}
	}
	return redislockAPI{func(ctx context.Context, ttl time.Duration, o redislock.Options, keys ...string) (lock, error) {
		l, err := ours.ObtainMulti(ctx, db.DB, keys, ttl, convert(o))
		return lock{l, func(ctx context.Context, ttl time.Duration, o redislock.Options) error {
			return l.Refresh(ctx, ttl, convert(o))
		}}, err
	}, ours.ErrNotObtained, ours.ErrLockNotHeld}
}

func (api redislockAPI) describe(err error) string {
	if errors.Is(err, context.Canceled) && !errors.Is(err, api.notObtained) {
		return "cancelled"
	}
	return matches(err, api.notObtained, api.notHeld, context.DeadlineExceeded)
}

// try notes an attempt to obtain keys for ten minutes.
func (api redislockAPI) try(s *stage, o redislock.Options, keys ...string) lock {
	l, err := api.obtain(s.Context(), 10*time.Minute, o, keys...)
	s.note(fmt.Sprint("obtain ", keys), api.describe(err))
	return l
}

func (api redislockAPI) ttl(s *stage, l lock) {
	ttl, err := l.TTL(s.Context())
	s.note("ttl", ttl.Round(5*time.Minute), ttl%time.Millisecond, api.describe(err))
}

// probe notes all that can be asked of l, ending with its release.
func (api redislockAPI) probe(s *stage, l lock) {
	api.ttl(s, l)
	for _, ttl := range []time.Duration{20 * time.Minute, 5 * time.Minute} {
		s.note("refresh", api.describe(l.refresh(s.Context(), ttl, plain)))
		api.ttl(s, l)
	}
	s.note("release", api.describe(l.Release(s.Context())))
}

var plain redislock.Options

type backoff func() time.Duration

func (b backoff) NextBackoff() time.Duration { return b() }

var redislockScenarios = map[string]func(*stage, redislockAPI){
	"life cycle": func(s *stage, api redislockAPI) {
		l := api.try(s, redislock.Options{Metadata: "m\x00\xff"}, s.key)
		s.note("lock", l.Key(), l.Keys(), len(l.Token()), l.Metadata())
		api.probe(s, api.try(s, plain, s.key)) // a nil lock
		api.probe(s, l)
		api.probe(s, l)
	},
	"expired": func(s *stage, api redislockAPI) {
		l := api.try(s, plain, s.key)
		s.expire(s.key)
		api.probe(s, l)
		next := api.try(s, plain, s.key)
		api.probe(s, l)
		api.probe(s, next)
	},
	"no renewal": func(s *stage, api redislockAPI) {
		ctx, cancel := context.WithTimeout(s.Context(), testdb.Patience)
		defer cancel()
		l, err := api.obtain(ctx, 50*time.Millisecond, plain, s.key)
		want(s.T, err, nil)
		api.try(s, redislock.Options{RetryStrategy: redislock.LimitRetry(redislock.LinearBackoff(10*time.Millisecond), 1000)}, s.key)
		api.probe(s, l)
	},
	"retries": func(s *stage, api redislockAPI) {
		holder, asked := api.try(s, plain, s.key), 0
		counting := backoff(func() time.Duration {
			if asked++; asked == 5 {
				want(s.T, holder.Release(s.Context()), nil)
			}
			return time.Millisecond
		})
		for range 2 {
			api.try(s, redislock.Options{RetryStrategy: redislock.LimitRetry(counting, 3)}, s.key)
			s.note("pauses", asked)
		}
		s.note("refresh", api.describe(holder.refresh(s.Context(), time.Minute, redislock.Options{RetryStrategy: counting})), asked)
	},
	"contexts": func(s *stage, api redislockAPI) {
		_, err := api.obtain(cancelled(), time.Minute, plain, s.key)
		s.note("obtain", api.describe(err))
		l := api.try(s, plain, s.key)
		_, err = api.obtain(s.Context(), time.Second, redislock.Options{RetryStrategy: redislock.LinearBackoff(time.Hour)}, s.key)
		s.note("the TTL ends a wait", api.describe(err))
		ctx, cancel := context.WithCancel(s.Context())
		defer cancel()
		_, err = api.obtain(ctx, time.Minute, redislock.Options{RetryStrategy: backoff(func() time.Duration { cancel(); return time.Hour })}, s.key)
		s.note("waiting", api.describe(err))
		_, err = l.TTL(ctx)
		s.note("others", api.describe(err), api.describe(l.refresh(ctx, time.Minute, plain)), api.describe(l.Release(ctx)))
		api.probe(s, l)
	},
	"own token": func(s *stage, api redislockAPI) {
		first := api.try(s, redislock.Options{Token: "mine", Metadata: "a"}, s.key)
		api.try(s, redislock.Options{Token: "other"}, s.key)
		second := api.try(s, redislock.Options{Token: "mine", Metadata: "b"}, s.key)
		s.note("second", second.Token(), second.Metadata())
		api.probe(s, first)
		third := api.try(s, redislock.Options{Token: "mine", Metadata: "b"}, s.key)
		api.probe(s, second)
		api.probe(s, third)
		api.probe(s, api.try(s, redislock.Options{Token: api.try(s, plain, s.key).Token()}, s.key))
	},
	"several keys": func(s *stage, api redislockAPI) {
		a, b, c := s.key+"a", s.key+"b", s.key+"c"
		l := api.try(s, plain, b, a, b)
		s.note("keys", l.Key(), l.Keys())
		api.try(s, plain, c, a)
		api.probe(s, api.try(s, plain, c))
		api.probe(s, l)

		l = api.try(s, plain, a, b)
		s.expire(b)
		api.probe(s, l)
		api.try(s, plain, a) // a release that fails frees no key

		l = api.try(s, redislock.Options{Token: "mine"}, b, c)
		api.try(s, redislock.Options{Token: "mine"}, c)
		api.probe(s, l)
		api.try(s, plain, b, c)
	},
	"random calls": func(s *stage, api redislockAPI) {
		random, keys := rand.New(rand.NewPCG(1, 2)), []string{s.key + "a", s.key + "b"}
		locks := []lock{api.try(s, plain, keys...)}
		for range 60 {
			key, l := keys[random.IntN(2)], locks[max(len(locks)-1-random.IntN(3), 0)]
			switch random.IntN(6) {
			case 0, 1:
				locks = append(locks, api.try(s, redislock.Options{Token: []string{"", "x!", "y!"}[random.IntN(3)]}, key))
			case 2:
				s.expire(key)
			case 3:
				s.note("refresh", api.describe(l.refresh(s.Context(), 15*time.Minute, plain)))
			case 4:
				s.note("release", api.describe(l.Release(s.Context())))
			case 5:
				api.ttl(s, l)
			}
		}
	},
}

func TestRedislock(t *testing.T) { compare(t, redislockScenarios, originalRedislock, ourRedislock) }

func TestRetryStrategies(t *testing.T) {
	const ms = time.Millisecond
	for i, pair := range [][2]redislock.RetryStrategy{
		{redislock.NoRetry(), ours.NoRetry()},
		{redislock.LinearBackoff(ms), ours.LinearBackoff(ms)},
		{redislock.ExponentialBackoff(0, 0), ours.ExponentialBackoff(0, 0)},
		{redislock.ExponentialBackoff(10*ms, 300*ms), ours.ExponentialBackoff(10*ms, 300*ms)},
		{redislock.ExponentialBackoff(300*ms, 10*ms), ours.ExponentialBackoff(300*ms, 10*ms)},
		{redislock.LimitRetry(redislock.ExponentialBackoff(0, 0), 3), ours.LimitRetry(ours.ExponentialBackoff(0, 0), 3)},
		{redislock.LimitRetry(redislock.LinearBackoff(ms), -1), ours.LimitRetry(ours.LinearBackoff(ms), -1)},
	} {
		for n := range 70 {
			if original, our := pair[0].NextBackoff(), pair[1].NextBackoff(); original != our {
				t.Fatalf("strategy %d, pause %d: got %v, want %v", i, n, our, original)
			}
		}
	}
}
