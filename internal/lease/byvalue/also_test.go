package byvalue_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/lease/byvalue"
	"github.com/rowlatch/rowlatch/internal/testkit/compattest"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var want = compattest.Want

// system is another lock service. It maps each name that is held to its lost function.
type system struct{ sync.Map }

func (s *system) also(_ context.Context, name string, lost func(error)) (func(context.Context) error, error) {
	if _, taken := s.LoadOrStore(name, lost); taken {
		return nil, rowlatch.ErrLocked
	}
	return func(context.Context) error { s.Delete(name); return nil }, nil
}

func (s *system) has(name string) bool {
	_, ok := s.Load(name)
	return ok
}

func (s *system) want(t *testing.T, name string, held bool) {
	t.Helper()
	if s.has(name) != held {
		t.Fatalf("the other lock of %s is held: %v", name, !held)
	}
}

func withAlso(t *testing.T, test func(t *testing.T, db *testdb.Target, c *byvalue.Client, s *system)) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		var s system
		c := byvalue.New(db.DB, byvalue.Config{Also: s.also})
		defer c.CloseIdle()
		test(t, db, c, &s)
	})
}

func request(ttl time.Duration, names ...string) byvalue.Request {
	return byvalue.Request{Names: names, Value: "value", TTL: ttl}
}

func acquire(t *testing.T, c *byvalue.Client, r byvalue.Request) *byvalue.Lock {
	t.Helper()
	l, err := c.Acquire(t.Context(), r)
	want(t, err, nil)
	return l
}

func TestFailedAttemptKeepsNoOtherLock(t *testing.T) {
	withAlso(t, func(t *testing.T, db *testdb.Target, c *byvalue.Client, s *system) {
		s.Store("b", nil)
		acquire(t, byvalue.New(db.DB, byvalue.Config{}), request(time.Hour, "c"))
		for _, taken := range []string{"b", "c"} {
			_, err := c.Acquire(t.Context(), request(time.Hour, "a", taken))
			want(t, err, rowlatch.ErrLocked)
			s.want(t, "a", false)
		}
		s.want(t, "c", false)
	})
}

func TestOtherLockFollowsTheValue(t *testing.T) {
	withAlso(t, func(t *testing.T, _ *testdb.Target, c *byvalue.Client, s *system) {
		r := request(time.Hour, "job")
		acquire(t, c, r)
		_, err := c.Acquire(t.Context(), r)
		want(t, err, rowlatch.ErrLocked)
		s.want(t, "job", true)
		r.Reenter = true
		acquire(t, c, r)
		s.want(t, "job", true)
		want(t, c.ByValue(r).Release(t.Context()), nil)
		s.want(t, "job", false)
	})
}

func TestOtherLockEndsWithAnAbandonedLease(t *testing.T) {
	withAlso(t, func(t *testing.T, db *testdb.Target, c *byvalue.Client, s *system) {
		r := request(3*time.Second, "extended")
		acquire(t, c, r)
		want(t, byvalue.New(db.DB, byvalue.Config{}).ByValue(r).Refresh(t.Context(), time.Hour), nil)
		want(t, acquire(t, c, request(time.Hour, "shortened")).Refresh(t.Context(), time.Millisecond), nil)
		acquire(t, c, request(r.TTL+time.Second/2, "abandoned"))
		testdb.Eventually(t, "the other locks' release", func() bool { return !s.has("abandoned") && !s.has("shortened") })
		s.want(t, "extended", true)
	})
}

func TestLosingTheOtherLockLosesOurs(t *testing.T) {
	withAlso(t, func(t *testing.T, db *testdb.Target, c *byvalue.Client, s *system) {
		l := acquire(t, c, request(time.Hour, "job"))
		lost, _ := s.Load("job")
		lost.(func(error))(errors.New("gone"))
		want(t, compattest.Write(t, db, l.Guard()), rowlatch.ErrLockLost)
		for _, err := range []error{l.Refresh(t.Context(), time.Hour), l.Release(t.Context())} {
			if !byvalue.Refused(err) {
				t.Errorf("got %v", err)
			}
		}
		acquire(t, c, request(time.Hour, "job"))
	})
}
