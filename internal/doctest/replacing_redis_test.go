package doctest

import (
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/compat/redsync"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestReplacingRedis(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		ctx, db, accounts := t.Context(), target.DB, rowlatch.Table{Name: "accounts"}

		rs := redsync.New(db, redsync.Config{}) // This is github.com/rowlatch/rowlatch/compat/redsync.

		defer rs.CloseIdleConnections()
		must(t, func() error {
			mutex := rs.NewMutex("account:42", redsync.WithExpiry(time.Minute))
			if err := mutex.LockContext(ctx); err != nil {
				return err
			}
			defer func() { _, _ = mutex.UnlockContext(ctx) }()

			// Guard is an addition: the database refuses this write if the lock has passed to another holder.
			return accounts.Update(ctx, db, 42, rowlatch.Set("balance", 0), mutex.Guard())
		}())
		wantBalance(t, target, 0)
		same(t, target.Int(t, `SELECT COUNT(*) FROM rowlatch_leases WHERE state = 1`), 0)
	})
}
