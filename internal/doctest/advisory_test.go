package doctest

import (
	"context"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestAdvisory(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		ctx, db := t.Context(), target.DB
		other, err := advisory.New(target.Open(t).DB, advisory.Config{})
		must(t, err)
		defer other.Close()
		rebuildIndex := func(context.Context) error {
			_, err := other.TryLock(ctx, "rebuild-index")
			is(t, err, rowlatch.ErrLocked)
			target.Exec(t, `UPDATE accounts SET balance = 0`)
			return nil
		}
		must(t, func() error {
			locks, err := advisory.New(db, advisory.Config{}) // One locker is enough for a process.
			if err != nil {
				return err
			}
			defer locks.Close() // Close it before the pool.

			return locks.Do(ctx, "rebuild-index", func(ctx context.Context, _ *advisory.Lock) error {
				return rebuildIndex(ctx) // ctx ends if the lock is lost.
			}, advisory.Wait(30*time.Second))
		}())
		wantBalance(t, target, 0)
	}, testdb.NotSQLite)
}
