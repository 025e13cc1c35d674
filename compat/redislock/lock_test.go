package redislock_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/compat/redislock"
	"github.com/rowlatch/rowlatch/internal/testkit/compattest"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

// What the original does too is tested against it, in bench/compat.
func TestMain(m *testing.M) { testdb.Main(m) }

var want = compattest.Want

func client(t *testing.T, db *rowlatch.DB) *redislock.Client {
	c := redislock.New(db, redislock.Config{NoPrune: true})
	t.Cleanup(c.CloseIdleConnections)
	return c
}

func obtain(t *testing.T, c *redislock.Client, token string, keys ...string) *redislock.Lock {
	t.Helper()
	l, err := c.ObtainMulti(t.Context(), keys, time.Hour, &redislock.Options{Token: token})
	want(t, err, nil)
	return l
}

func TestGuardNeedsEveryKey(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		c := client(t, db.DB)
		l := obtain(t, c, "", "b", "a")
		want(t, compattest.Write(t, db, l.Guard()), nil)
		want(t, compattest.InTx(t, db, l.Check), nil)
		compattest.Expire(t, db, "b")
		obtain(t, c, "", "b")
		want(t, compattest.InTx(t, db, l.Check), rowlatch.ErrLockLost)

		var none *redislock.Lock
		want(t, compattest.Write(t, db, none.Guard()), rowlatch.ErrLockLost)
	})
}

func TestObtainingAgainFencesTheFirstLock(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		c := client(t, db.DB)
		first, second := obtain(t, c, "mine", "job"), obtain(t, c, "mine", "job")
		want(t, first.Refresh(t.Context(), time.Hour, nil), nil)
		want(t, compattest.Write(t, db, first.Guard()), rowlatch.ErrLockLost)
		want(t, compattest.Write(t, db, second.Guard()), nil)
		if second.FencingToken() <= first.FencingToken() {
			t.Errorf("the tokens are %d and then %d", first.FencingToken(), second.FencingToken())
		}
	})
}

func TestGuardRefusesPastAShortenedTTL(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		l := obtain(t, client(t, db.DB), "", "job")
		guard := l.Guard()
		want(t, l.Refresh(t.Context(), time.Millisecond, nil), nil)
		testdb.Eventually(t, "the guard to refuse", func() bool { return compattest.Write(t, db, guard) != nil })
		want(t, compattest.Write(t, db, guard), rowlatch.ErrLockLost)
	})
}

func TestLockAndLeaseExcludeEachOther(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		locks, err := lease.New(db.Open(t).DB, lease.Config{TTL: time.Hour, NoPrune: true})
		want(t, err, nil)
		defer locks.Close()
		c := client(t, db.DB)
		obtain(t, c, "", "a")
		_, err = locks.TryLock(t.Context(), "a")
		want(t, err, rowlatch.ErrLocked)
		_, err = locks.TryLock(t.Context(), "b")
		want(t, err, nil)
		_, err = c.Obtain(t.Context(), "b", time.Hour, &redislock.Options{Token: "mine"})
		want(t, err, redislock.ErrNotObtained)
	})
}

// Nothing is closed or released here. TestMain looks for goroutines.
func TestClientPerCallSharesConnectionsAndLeaksNone(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		pool := db.Open(t, testdb.Addr(proxy.Addr()))
		for i := range 20 {
			_, err := redislock.Obtain(t.Context(), pool.DB, strconv.Itoa(i), time.Hour, nil)
			want(t, err, nil)
		}
		if n := proxy.Conns(); n > 3 {
			t.Errorf("%d connections are open", n)
		}
		testdb.Eventually(t, "the connections to close", func() bool { return proxy.Conns() == 0 })
	}, testdb.Only("postgres/pgx", testdb.MySQL))
}

type backoff func() time.Duration

func (b backoff) NextBackoff() time.Duration { return b() }

func TestOnlyRefreshRetriesAnOutage(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		proxy, retries := db.Proxy(t), 0
		l := obtain(t, client(t, db.Open(t, testdb.Addr(proxy.Addr())).DB), "", "job")
		proxy.Refuse()
		proxy.Cut()
		mend := &redislock.Options{RetryStrategy: backoff(func() time.Duration { retries++; proxy.Accept(); return 1 })}
		if _, err := l.Obtain(t.Context(), "another", time.Hour, mend); err == nil || errors.Is(err, redislock.ErrNotObtained) || retries != 0 {
			t.Fatalf("got %v after %d retries", err, retries)
		}
		if err := l.Refresh(t.Context(), time.Hour, mend); err != nil || retries == 0 {
			t.Fatalf("got %v after %d retries", err, retries)
		}
		want(t, compattest.Write(t, db, l.Guard()), nil)
	}, testdb.NotSQLite)
}

type observer struct{ seen []string }

func (*observer) Start(ctx context.Context, _ rowlatch.Operation) context.Context { return ctx }

func (o *observer) End(_ context.Context, op rowlatch.Operation, out rowlatch.Outcome) {
	o.seen = append(o.seen, op.Name+" "+op.Lock+" "+strconv.Itoa(out.Attempts)+" "+out.Guard)
}

func TestEachCallIsObservedOnce(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		var o observer
		l := obtain(t, client(t, db.DB.Observe(&o)), "", "job")
		_, err := l.Obtain(t.Context(), "job", time.Hour, &redislock.Options{RetryStrategy: redislock.LimitRetry(redislock.LinearBackoff(1), 2)})
		want(t, err, redislock.ErrNotObtained)
		want(t, l.Release(t.Context()), nil)
		if got := strings.Join(o.seen, ","); got != "redislock.obtain job 1 ,redislock.obtain job 3 locked,redislock.release job 1 " {
			t.Error(got)
		}
	}, testdb.Only(testdb.SQLite))
}

func TestBadInput(t *testing.T) {
	c := client(t, testdb.New(t, "sqlite/sql").DB)
	try := func(ttl time.Duration, o redislock.Options, keys ...string) error {
		_, err := c.ObtainMulti(t.Context(), keys, ttl, &o)
		return err
	}
	for text, err := range map[string]error{
		"0 names":        try(time.Hour, redislock.Options{}),
		"UTF-8":          try(time.Hour, redislock.Options{}, "\xff"),
		"the TTL is 0s":  try(0, redislock.Options{}, "job"),
		"limit is 1024":  try(time.Hour, redislock.Options{Token: strings.Repeat("x", 1025)}, "job"),
		"limit is 16384": try(time.Hour, redislock.Options{Metadata: strings.Repeat("x", 16385)}, "job"),
		"migrations.Up":  try(time.Hour, redislock.Options{}, "job"),
	} {
		compattest.WantText(t, err, text)
	}
}
