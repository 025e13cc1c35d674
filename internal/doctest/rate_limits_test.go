package doctest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/ratelimit"
)

func TestRateLimits(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		ctx, db := t.Context(), target.DB
		example := func() error {
			limiter, err := ratelimit.New(db, ratelimit.Config{}) // A limiter needs no closing.
			if err != nil {
				return err
			}
			logins := ratelimit.Bucket(1, time.Hour, 5) // This allows 5 at once, and then 1 more each hour.

			r, err := limiter.Allow(ctx, "login:user:42", logins)
			if err != nil {
				return err
			}
			if !r.Allowed {
				return fmt.Errorf("try again in %v", r.RetryAfter)
			}
			return nil
		}
		for range 5 {
			must(t, example())
		}
		if err := example(); err == nil || !strings.HasPrefix(err.Error(), "try again in ") {
			t.Errorf("the sixth login got %v", err)
		}
	})
}
