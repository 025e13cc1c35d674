package ratelimit_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/ratelimit"
)

func TestKeysGoByThemselves(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, _ *ratelimit.Limiter) {
		l, err := ratelimit.New(db.DB, ratelimit.Config{})
		must(t, err)
		take(t.Context(), t, l, "kept", ratelimit.Window(1, day), 1, true, 0)
		for i := range 20 {
			take(t.Context(), t, l, fmt.Sprint(i), ratelimit.Window(1, time.Millisecond), 1, true, 0)
		}
		testdb.Eventually(t, "the rows to go", func() bool {
			take(t.Context(), t, l, "kept", ratelimit.Window(1, day), 1, false, 0)
			return db.Int(t, `SELECT count(*) FROM rowlatch_limits`) == 1
		})
	})
}

func TestPruneKeepsAKeyUntilItIsFull(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, l *ratelimit.Limiter) {
		ctx, bucket, window := t.Context(), ratelimit.Bucket(3, 3*day, 10), ratelimit.Window(2, 2*day)
		after := func(d time.Duration, want int64) {
			t.Helper()
			db.Exec(t, `UPDATE rowlatch_limits SET decided_at = decided_at - ?, expires_at = expires_at - ?`, d.Microseconds(), d.Microseconds())
			if n, err := l.Prune(ctx); n != want || err != nil {
				t.Fatalf("pruned %d with %v, want %d", n, err, want)
			}
		}
		take(ctx, t, l, "bucket", bucket, 1, true, 9)
		take(ctx, t, l, "bucket", bucket, 4, true, 5)
		take(ctx, t, l, "window", window, 1, true, 1)
		take(ctx, t, l, "reset", window, 1, true, 1)
		must(t, l.Reset(ctx, "reset"))
		after(time.Minute, 1)
		after(2*day-time.Hour, 0)
		db.Exec(t, `UPDATE rowlatch_limits SET decided_at = decided_at - ? WHERE limit_key = ?`, day.Microseconds(), []byte("window"))
		take(ctx, t, l, "window", window, 1, true, 1) // begins the next
		after(2*day-time.Hour, 0)
		after(2*time.Hour, 1)
		after(day-time.Hour, 0) // an hour short of five days
		take(ctx, t, l, "bucket", bucket, 0, true, 9)
		after(2*time.Hour, 1)
	})
}
