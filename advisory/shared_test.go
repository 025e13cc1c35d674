package advisory_test

import (
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestShared(t *testing.T) {
	for name, key := range map[string]advisory.Key{"hashed": {}, "pair": advisory.PairKey(-1, -2)} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.Target) {
				config := advisory.Config{Keys: func(string) advisory.Key { return key }}
				a, b, writer := instance(t, db, config), instance(t, db, config), instance(t, db, config)
				readers := []*advisory.Lock{lock(t, a, "doc", advisory.Shared()), lock(t, a, "doc", advisory.Shared()), lock(t, b, "doc", advisory.Shared())}
				is(t, try(t, a, "doc"), rowlatch.ErrLocked)
				is(t, readers[2].Unlock(t.Context()), nil)
				is(t, readers[0].Unlock(t.Context()), nil)
				is(t, try(t, writer, "doc"), rowlatch.ErrLocked)

				written := await(t.Context(), writer, "doc")
				awaitBlocked(t, db, 1)
				is(t, try(t, a, "doc", advisory.Shared()), rowlatch.ErrLocked) // though its session has the lock
				is(t, try(t, b, "doc", advisory.Shared()), rowlatch.ErrLocked)
				read := await(t.Context(), a, "doc", advisory.Shared())
				awaitBlocked(t, db, 2)
				is(t, readers[1].Unlock(t.Context()), nil)
				is(t, <-written, nil)
				is(t, <-read, nil)
				if n := db.Int(t, pgLockCount); n != 0 {
					t.Errorf("the server still has %d locks", n)
				}
			}, postgresOnly)
		})
	}
}
