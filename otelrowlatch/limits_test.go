package otelrowlatch_test

import (
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/ratelimit"
)

func TestALimitThatIsReachedIsARefusal(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		tm := observe(t, db)
		must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
		limiter, err := ratelimit.New(tm.db, ratelimit.Config{NoPrune: true})
		must(t, err)
		for range 3 {
			_, err := limiter.Allow(t.Context(), secret, ratelimit.Window(1, time.Hour))
			must(t, err)
		}
		tm.expect(t, 1, "rowlatch.operations", "rowlatch.operation=ratelimit.allow", "rowlatch.outcome=ok", "db.collection.name=rowlatch_limits")
		tm.expect(t, 2, "rowlatch.operations", "rowlatch.operation=ratelimit.allow", "rowlatch.outcome=refused", "rowlatch.guard=limit")
	})
}
