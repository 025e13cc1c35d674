package redis_rate_test

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/compat/redis_rate"
	"github.com/rowlatch/rowlatch/internal/testkit/compattest"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/ratelimit"
)

// The tests in bench/compat compare this package with the original. These cover what that lacks.

func TestMain(m *testing.M) { testdb.Main(m) }

var want = compattest.Want

func daily(burst int) redis_rate.Limit {
	return redis_rate.Limit{Rate: 1, Burst: burst, Period: 24 * time.Hour}
}

func TestInstancesTogetherAdmitExactlyTheBurst(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		var admitted atomic.Int64
		var callers sync.WaitGroup
		for range 3 {
			limiter := redis_rate.NewLimiter(db.Open(t).DB, redis_rate.Config{})
			for i := range 10 {
				allow := limiter.AllowN
				if i%2 == 0 {
					allow = limiter.AllowAtMost
				}
				callers.Go(func() {
					if res, err := allow(t.Context(), "key", daily(31), 3); err != nil {
						t.Error(err)
					} else {
						admitted.Add(int64(res.Allowed))
					}
				})
			}
		}
		callers.Wait()
		rest, err := redis_rate.NewLimiter(db.DB, redis_rate.Config{}).AllowAtMost(t.Context(), "key", daily(31), 3)
		want(t, err, nil)
		if n := admitted.Load(); n < 30 || n+int64(rest.Allowed) != 31 {
			t.Errorf("admitted %d and then %d, want 31 in all", n, rest.Allowed)
		}
	})
}

func TestSharesItsKeysWithRatelimit(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		schema := db.Schema(t)
		want(t, migrations.Up(t.Context(), db.SQL, db.Dialect, migrations.Schema(schema)), nil)
		_, err := redis_rate.NewLimiter(db.DB, redis_rate.Config{Schema: schema}).AllowN(t.Context(), "key", daily(5), 2)
		want(t, err, nil)
		native, err := ratelimit.New(db.DB, ratelimit.Config{Schema: schema})
		want(t, err, nil)
		if r, err := native.Peek(t.Context(), "rate:key", ratelimit.Bucket(1, 24*time.Hour, 5)); err != nil || r.Remaining != 3 {
			t.Errorf("ratelimit sees %+v, %v; want 3 remaining", r, err)
		}
	})
}

func TestExtremeCountsDoNotOverflow(t *testing.T) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		limiter := redis_rate.NewLimiter(db.DB, redis_rate.Config{})
		for _, c := range []struct {
			limit   redis_rate.Limit
			n       int
			allowed bool
		}{
			{redis_rate.PerSecond(math.MaxInt), 1, true},
			{daily(math.MaxInt), math.MaxInt, true},
			{daily(5), math.MaxInt, false},
			{daily(5), math.MinInt, true},
			{daily(math.MinInt), math.MaxInt, false},
		} {
			res, err := limiter.AllowN(t.Context(), testdb.UniqueName(), c.limit, c.n)
			want(t, err, nil)
			if (res.RetryAfter == -1) != c.allowed || res.RetryAfter < -1 || res.Remaining < 0 || c.n > 0 && res.ResetAfter < 0 {
				t.Errorf("%d gave %+v", c.n, res)
			}
		}
	})
}

func TestBadInputIsAnErrorOfEveryCall(t *testing.T) {
	db, ctx := testdb.New(t, "sqlite/sql"), t.Context()
	refuses := func(limiter *redis_rate.Limiter, limit redis_rate.Limit, text string) {
		t.Helper()
		for _, allow := range []func(context.Context, string, redis_rate.Limit, int) (*redis_rate.Result, error){limiter.AllowN, limiter.AllowAtMost} {
			res, err := allow(ctx, "key", limit, 1)
			if compattest.WantText(t, err, text); res != nil {
				t.Errorf("got %+v with an error", res)
			}
		}
	}
	limiter := redis_rate.NewLimiter(db.DB, redis_rate.Config{})
	refuses(limiter, daily(1), "migrations.Up")
	for _, limit := range []redis_rate.Limit{{}, redis_rate.PerSecond(0), redis_rate.PerSecond(-1), {Rate: 1, Burst: 1}, {Rate: 1, Burst: 1, Period: math.MaxInt64}} {
		refuses(limiter, limit, limit.String())
	}
	refuses(redis_rate.NewLimiter(nil, redis_rate.Config{}), daily(1), "nil")
	want(t, rowlatch.InTx(ctx, db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
		inTx := redis_rate.NewLimiter(tx, redis_rate.Config{})
		refuses(inTx, daily(1), "need a pool")
		compattest.WantText(t, inTx.Reset(ctx, "key"), "need a pool")
		return nil
	}), nil)
}
