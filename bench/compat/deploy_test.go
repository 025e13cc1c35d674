package compat

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	ourlock "github.com/rowlatch/rowlatch/compat/redislock"
	oursync "github.com/rowlatch/rowlatch/compat/redsync"
	"github.com/rowlatch/rowlatch/internal/testkit/compattest"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

// An instance of a service makes one attempt at a lock. It returns a nil unlock if that is taken.
type instance func(ctx context.Context, name string) (unlock step, err error)

func attempt(unlock step, err error, taken bool) (step, error) {
	switch {
	case taken:
		return nil, nil
	case err != nil:
		return nil, err
	}
	return unlock, nil
}

func unlocker(m mutex) step {
	return func(ctx context.Context) error { _, err := m.UnlockContext(ctx); return err }
}

// A library is what the old instances lock with, and the adapter for it.
type library func(client *redis.Client, ttl time.Duration) (old instance, adapter also)

func withRedsync(client *redis.Client, ttl time.Duration) (instance, also) {
	rs := redsync.New(goredis.NewPool(client))
	return func(ctx context.Context, name string) (step, error) {
		m := rs.NewMutex(name, redsync.WithExpiry(time.Minute))
		err := m.TryLockContext(ctx)
		return attempt(unlocker(m), err, errors.As(err, new(*redsync.ErrTaken)))
	}, alsoRedsync(rs, ttl)
}

func withRedislock(client *redis.Client, ttl time.Duration) (instance, also) {
	locker := redislock.New(client)
	return func(ctx context.Context, name string) (step, error) {
		l, err := locker.Obtain(ctx, name, time.Minute, nil)
		return attempt(l.Release, err, errors.Is(err, redislock.ErrNotObtained))
	}, alsoRedislock(locker, ttl)
}

// A mechanism starts an instance that locks in the database, and through other unless that is nil.
type mechanism func(t *testing.T, db *rowlatch.DB, other also) instance

func onLease(t *testing.T, db *rowlatch.DB, other also) instance {
	locks, err := lease.New(db, lease.Config{TTL: time.Minute, Also: other})
	want(t, err, nil)
	t.Cleanup(func() { locks.Close() })
	return func(ctx context.Context, name string) (step, error) {
		l, err := locks.TryLock(ctx, name)
		return attempt(l.Unlock, err, errors.Is(err, rowlatch.ErrLocked))
	}
}

func onAdvisory(t *testing.T, db *rowlatch.DB, other also) instance {
	locks, err := advisory.New(db, advisory.Config{Also: other})
	want(t, err, nil)
	t.Cleanup(func() { locks.Close() })
	return func(ctx context.Context, name string) (step, error) {
		l, err := locks.TryLock(ctx, name)
		return attempt(l.Unlock, err, errors.Is(err, rowlatch.ErrLocked))
	}
}

func onOurRedsync(t *testing.T, db *rowlatch.DB, other also) instance {
	rs := oursync.New(db, oursync.Config{Also: other})
	t.Cleanup(rs.CloseIdleConnections)
	return func(ctx context.Context, name string) (step, error) {
		m := rs.NewMutex(name, oursync.WithExpiry(time.Minute), oursync.WithTimeoutFactor(1))
		err := m.TryLockContext(ctx)
		return attempt(unlocker(m), err, errors.As(err, new(*oursync.ErrTaken)))
	}
}

func onOurRedislock(t *testing.T, db *rowlatch.DB, other also) instance {
	locker := ourlock.New(db, ourlock.Config{Also: other})
	t.Cleanup(locker.CloseIdleConnections)
	return func(ctx context.Context, name string) (step, error) {
		l, err := locker.Obtain(ctx, name, time.Minute, nil)
		return attempt(l.Release, err, errors.Is(err, ourlock.ErrNotObtained))
	}
}

func TestRollingDeploy(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		for _, move := range []struct {
			name string
			from library
			to   mechanism
		}{
			{"redsync to lease", withRedsync, onLease},
			{"redislock to lease", withRedislock, onLease},
			{"redsync to advisory", withRedsync, onAdvisory},
			{"redislock to advisory", withRedislock, onAdvisory},
			{"redsync to compat", withRedsync, onOurRedsync},
			{"redislock to compat", withRedislock, onOurRedislock},
		} {
			if strings.HasSuffix(move.name, "advisory") && (!testdb.Direct(db) || !testdb.NotSQLite(db)) {
				continue
			}
			t.Run(move.name, func(t *testing.T) {
				old, adapter := move.from(dialRedis(t), time.Minute)
				both, alsoBoth := move.to(t, db.Open(t).DB, adapter), move.to(t, db.Open(t).DB, adapter)
				final := move.to(t, db.Open(t).DB, nil)
				name := testdb.UniqueName()
				for i, phase := range [][2]instance{{old, both}, {both, alsoBoth}, {both, final}} {
					if overlaps(t, name, phase[0], phase[1]) || overlaps(t, name, phase[1], phase[0]) || race(t, name, phase[:]) {
						t.Errorf("two instances held the lock in phase %d", i+1)
					}
				}
				if !overlaps(t, name, old, final) || !overlaps(t, name, final, old) {
					t.Error("the control, which skips the middle phase, shows no overlap")
				}
			})
		}
	})
}

func take(t *testing.T, name string, i instance) (unlock step) {
	testdb.Eventually(t, "the lock", func() bool {
		var err error
		unlock, err = i(t.Context(), name)
		want(t, err, nil)
		return unlock != nil
	})
	return unlock
}

// overlaps reports whether second gets the lock while first has it.
func overlaps(t *testing.T, name string, first, second instance) bool {
	unlock := take(t, name, first)
	intruder, err := second(t.Context(), name)
	want(t, err, nil)
	if intruder != nil {
		want(t, intruder(t.Context()), nil)
	}
	want(t, unlock(t.Context()), nil)
	return intruder != nil
}

// race reports whether two holders met while the instances contended.
func race(t *testing.T, name string, instances []instance) bool {
	ctx, cancel := context.WithTimeout(t.Context(), testdb.Patience)
	defer cancel()
	var inside atomic.Int32
	var met atomic.Bool
	var wg sync.WaitGroup
	for _, i := range append(instances, instances...) {
		wg.Go(func() {
			for turns := 0; turns < 3; time.Sleep(2 * time.Millisecond) {
				unlock, err := i(ctx, name)
				if unlock != nil {
					if turns++; inside.Add(1) > 1 {
						met.Store(true)
					}
					time.Sleep(time.Millisecond) // the work
					inside.Add(-1)
					err = unlock(ctx)
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	return met.Load()
}

func TestAdaptersRenewAndReportLoss(t *testing.T) {
	t.Parallel()
	for title, from := range map[string]library{"redsync": withRedsync, "redislock": withRedislock} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			ctx, client, name := t.Context(), dialRedis(t), testdb.UniqueName()
			want(t, client.Ping(ctx).Err(), nil)
			_, adapter := from(client, 8*time.Second)
			var lost atomic.Bool
			unlock, err := adapter(ctx, name, func(error) { lost.Store(true) })
			want(t, err, nil)
			expiry := client.PExpireTime(ctx, name).Val()
			testdb.Eventually(t, "a renewal", func() bool { return client.PExpireTime(ctx, name).Val() > expiry })
			if lost.Load() {
				t.Fatal("lost while it was being renewed")
			}
			want(t, client.Del(ctx, name).Err(), nil)
			testdb.Eventually(t, "the loss", lost.Load)
			if unlock(ctx) == nil {
				t.Error("unlocked a key that was gone")
			}
		})
	}
}

func manual(t *testing.T) string {
	text, err := os.ReadFile("../../docs/replacing-redis.md")
	want(t, err, nil)
	return string(text)
}
