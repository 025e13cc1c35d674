package compat

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	ours "github.com/rowlatch/rowlatch/compat/redsync"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

type mutex interface {
	Name() string
	Value() string
	Until() time.Time
	Lock() error
	LockContext(context.Context) error
	TryLock() error
	TryLockContext(context.Context) error
	Unlock() (bool, error)
	UnlockContext(context.Context) (bool, error)
	Extend() (bool, error)
	ExtendContext(context.Context) (bool, error)
	Valid() (bool, error)
}

// mutexOptions has a field for each option. A zero field leaves the default.
type mutexOptions struct {
	expiry       time.Duration
	tries        *int
	delay        func(int) time.Duration
	drift        float64
	generate     func() (string, error)
	value        string
	setNX, inert bool
}

// redsyncAPI is either package.
type redsyncAPI struct {
	mutex    func(name string, o mutexOptions) mutex
	describe func(error) string
}

func when[O any](options *[]O, set bool, option O) {
	if set {
		*options = append(*options, option)
	}
}

func originalRedsync(client *redis.Client) redsyncAPI {
	return redsyncAPI{func(name string, o mutexOptions) mutex {
		options := []redsync.Option{redsync.WithValue(o.value), redsync.WithFailFast(o.inert), redsync.WithShufflePools(o.inert), redsync.WithTimeoutFactor(10)}
		when(&options, o.expiry != 0, redsync.WithExpiry(o.expiry))
		when(&options, o.delay != nil, redsync.WithRetryDelayFunc(o.delay))
		when(&options, o.drift != 0, redsync.WithDriftFactor(o.drift))
		when(&options, o.generate != nil, redsync.WithGenValueFunc(o.generate))
		when(&options, o.setNX, redsync.WithSetNXOnExtend())
		if o.tries != nil {
			options = append(options, redsync.WithTries(*o.tries))
		}
		return redsync.New(goredis.NewPool(client)).NewMutex(name, options...)
	}, describer[*redsync.ErrTaken, *redsync.RedisError](redsync.ErrFailed, redsync.ErrExtendFailed, redsync.ErrLockAlreadyExpired)}
}

func ourRedsync(t *testing.T, db *testdb.Target) redsyncAPI {
	rs := ours.New(db.DB, ours.Config{})
	t.Cleanup(rs.CloseIdleConnections)
	return redsyncAPI{func(name string, o mutexOptions) mutex {
		options := []ours.Option{ours.WithValue(o.value), ours.WithFailFast(o.inert), ours.WithShufflePools(o.inert), ours.WithTimeoutFactor(10)}
		when(&options, o.expiry != 0, ours.WithExpiry(o.expiry))
		when(&options, o.delay != nil, ours.WithRetryDelayFunc(o.delay))
		when(&options, o.drift != 0, ours.WithDriftFactor(o.drift))
		when(&options, o.generate != nil, ours.WithGenValueFunc(o.generate))
		when(&options, o.setNX, ours.WithSetNXOnExtend())
		if o.tries != nil {
			options = append(options, ours.WithTries(*o.tries))
		}
		return rs.NewMutex(name, options...)
	}, describer[*ours.ErrTaken, *ours.RedisError](ours.ErrFailed, ours.ErrExtendFailed, ours.ErrLockAlreadyExpired)}
}

// describer tells apart what a caller can: by errors.As, errors.Is, == and text.
func describer[Taken, Failure error](sentinels ...error) func(error) string {
	return func(err error) string {
		if _, ok := errors.AsType[Failure](err); ok {
			return fmt.Sprint("a failure, cancelled: ", errors.Is(err, context.Canceled))
		}
		_, taken := errors.AsType[Taken](err)
		return fmt.Sprint(taken, " ", matches(err, sentinels...))
	}
}

func matches(err error, sentinels ...error) string {
	text := fmt.Sprintf("%q", fmt.Sprint(err))
	for _, sentinel := range sentinels {
		text += fmt.Sprint(" ", errors.Is(err, sentinel), err == sentinel) //nolint:errorlint // callers do compare
	}
	return text
}

func (api redsyncAPI) status(ok bool, err error) string {
	return fmt.Sprint(ok, " ", api.describe(err))
}

// probe notes all that can be asked of m, ending with its release.
func (api redsyncAPI) probe(s *stage, what string, m mutex) {
	s.note(what+", valid", api.status(m.Valid()))
	s.note(what+", extend", api.status(m.Extend()))
	s.note(what+", unlock", api.status(m.Unlock()))
}

func (api redsyncAPI) locked(s *stage, o mutexOptions) mutex {
	m := api.mutex(s.key, o)
	want(s.T, m.Lock(), nil)
	return m
}

var longLived = mutexOptions{expiry: time.Minute}

var redsyncScenarios = map[string]func(*stage, redsyncAPI){
	"life cycle": func(s *stage, api redsyncAPI) {
		m := api.mutex(s.key, mutexOptions{expiry: time.Minute, inert: true})
		s.note("new", m.Name(), m.Value(), m.Until())
		api.probe(s, "never locked", m)
		for range 2 {
			value := m.Value()
			s.note("lock", api.describe(m.Lock()), len(m.Value()), m.Value() == value)
			until := m.Until()
			s.note("again", api.describe(m.TryLock()))
			api.probe(s, "stranger", api.mutex(s.key, longLived))
			api.probe(s, "held", m)
			s.note("until moved on", m.Until().After(until))
			api.probe(s, "unlocked", m)
		}
	},
	"default expiry and drift": func(s *stage, api redsyncAPI) {
		before := time.Now()
		until, trusted := api.locked(s, mutexOptions{}).Until(), 7920*time.Millisecond
		s.note("until", until.Before(before.Add(trusted)), until.After(time.Now().Add(trusted)))
	},
	"tries": func(s *stage, api redsyncAPI) {
		api.locked(s, longLived)
		for _, tries := range []*int{nil, new(0), new(1), new(3)} {
			var asked []int
			m := api.mutex(s.key, mutexOptions{tries: tries, delay: func(n int) time.Duration { asked = append(asked, n); return 0 }})
			err := m.Lock()
			s.note("lock", api.describe(err), asked, m.Value(), m.Until())
		}
	},
	"wait": func(s *stage, api redsyncAPI) {
		holder := api.locked(s, longLived)
		s.note("lock", api.describe(api.mutex(s.key, mutexOptions{delay: func(n int) time.Duration {
			if n == 2 {
				s.note("unlock", api.status(holder.Unlock()))
			}
			return time.Millisecond
		}}).Lock()))
	},
	"contexts": func(s *stage, api redsyncAPI) {
		m := api.mutex(s.key, longLived)
		s.note("try", api.describe(m.TryLockContext(cancelled())))
		s.note("lock", api.describe(m.LockContext(cancelled())))
		s.note("nil", api.describe(m.LockContext(nil))) //nolint:staticcheck // the original allows it
		ctx, cancel := context.WithCancel(s.Context())
		defer cancel()
		s.note("waiting", api.describe(api.mutex(s.key, mutexOptions{delay: func(int) time.Duration { cancel(); return time.Hour }}).LockContext(ctx)))
		s.note("extend", api.status(m.ExtendContext(ctx)))
		s.note("unlock", api.status(m.UnlockContext(ctx)))
		api.probe(s, "afterwards", m)
	},
	"expired": func(s *stage, api redsyncAPI) {
		m := api.locked(s, longLived)
		s.expire(s.key)
		api.probe(s, "free", m)
		next := api.locked(s, longLived)
		api.probe(s, "taken", m)
		api.probe(s, "successor", next)
	},
	"no renewal": func(s *stage, api redsyncAPI) {
		m, next := api.locked(s, mutexOptions{expiry: time.Second}), api.mutex(s.key, longLived)
		testdb.Eventually(s, "the expiry", func() bool { return next.TryLock() == nil })
		s.note("past until", time.Now().After(m.Until()))
		api.probe(s, "taken", m)
	},
	"granted too late": func(s *stage, api redsyncAPI) {
		s.note("lock", api.describe(api.mutex(s.key, mutexOptions{drift: 1}).TryLock()))
		m := api.mutex(s.key, longLived)
		s.note("given back", api.describe(m.TryLock()))
		s.note("extend", api.status(api.mutex(s.key, mutexOptions{drift: 1, value: m.Value()}).Extend()))
	},
	"set on extend": func(s *stage, api redsyncAPI) {
		m := api.locked(s, mutexOptions{expiry: time.Minute, setNX: true})
		s.expire(s.key)
		api.probe(s, "free", m)
		api.locked(s, longLived)
		api.probe(s, "taken", m)
	},
	"values": func(s *stage, api redsyncAPI) {
		s.note("no value", api.describe(api.mutex(s.key, mutexOptions{generate: func() (string, error) { return "", errors.New("boom") }}).Lock()))
		m := api.locked(s, mutexOptions{expiry: time.Minute, value: "unused", generate: func() (string, error) { return "v\x00\xff", nil }})
		s.note("value", m.Value())
		api.probe(s, "wrong value", api.mutex(s.key, mutexOptions{value: "v"}))
		api.probe(s, "handed over", api.mutex(s.key, mutexOptions{value: m.Value()}))
		api.probe(s, "first", m)
	},
}

func TestRedsync(t *testing.T) { compare(t, redsyncScenarios, originalRedsync, ourRedsync) }

func TestRedsyncErrorTexts(t *testing.T) {
	for original, our := range map[error]error{
		redsync.ErrNodeTaken{Node: 2}:                      ours.ErrNodeTaken{Node: 2},
		redsync.RedisError{Node: 1, Err: context.Canceled}: ours.RedisError{Node: 1, Err: context.Canceled},
	} {
		if original.Error() != our.Error() {
			t.Errorf("got %q, want %q", our, original)
		}
	}
}
