package main

import (
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestPruneLimits(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		c := migrated(t, db)
		for _, args := range [][]string{{"prune"}, {"prune", "limits"}} {
			db.Exec(t, `INSERT INTO rowlatch_limits (limit_key, expires_at) VALUES (?, 1), (?, ?)`, []byte("old"), []byte(testdb.UniqueName()), int64(1)<<60)
			if got := decode[map[string]int](t, c, 0, args...); got["limit_keys"] != 1 {
				t.Errorf("%v pruned %v, want one limiter key", args, got)
			}
		}
		db.Exec(t, `DROP TABLE rowlatch_limits`)
		if got := decode[map[string]int](t, c, 0, "prune"); len(got) != 2 {
			t.Errorf("without the table of limits it pruned %v", got)
		}
		contains(t, c.exits(t, exitFailed, "prune", "limits"), "rowlatch migrate up")
	})
}
