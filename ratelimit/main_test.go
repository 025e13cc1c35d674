package ratelimit_test

import (
	"context"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/ratelimit"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// Nothing comes back under these limits while a test runs.
const day = 24 * time.Hour

func kinds(n int) map[string]ratelimit.Limit {
	return map[string]ratelimit.Limit{"bucket": ratelimit.Bucket(1, day, n), "window": ratelimit.Window(n, day)}
}

// each runs a test on every target, with the tables made and a limiter on the default pool.
func each(t *testing.T, test func(*testing.T, *testdb.Target, *ratelimit.Limiter), filters ...testdb.Filter) {
	t.Helper()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
		test(t, db, open(t, db.DB))
	}, filters...)
}

// open returns a limiter that sends nothing but its decisions.
func open(t *testing.T, db *rowlatch.DB) *ratelimit.Limiter {
	t.Helper()
	l, err := ratelimit.New(db, ratelimit.Config{NoPrune: true})
	must(t, err)
	return l
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// take asks for n units, and checks the verdict and what remains.
func take(ctx context.Context, t *testing.T, l *ratelimit.Limiter, key string, limit ratelimit.Limit, n int, allowed bool, remaining int) ratelimit.Result {
	t.Helper()
	r, err := l.AllowN(ctx, key, limit, n)
	if err != nil || r.Allowed != allowed || r.Remaining != remaining || r.Allowed != (r.RetryAfter == 0) {
		t.Fatalf("%d of %q under %v: got %+v and %v, want allowed %t with %d left", n, key, limit, r, err, allowed, remaining)
	}
	return r
}

// about checks a time that was want when the test began.
func about(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if got > want || got < want-10*time.Minute {
		t.Errorf("%s is %v, want a little under %v", what, got, want)
	}
}
