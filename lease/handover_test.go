package lease_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

// Callers take turns until one has had the name straight from another. With room for one name, that must not count twice.
func TestLocalCallersShareACommit(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var handed, inside atomic.Bool
		locks := locker(t, intercept(db.DB, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			res, err := run()
			if res.Rows > 0 && strings.Contains(call.SQL, "l.kept_until <=") {
				handed.Store(true)
			}
			return res, err
		}), lease.Config{MaxHeld: 1})
		var last atomic.Int64
		turn := func(_ context.Context, l *lease.Lock) error {
			if inside.Swap(true) || last.Swap(l.Token()) >= l.Token() {
				t.Errorf("token %d came out of turn", l.Token())
			}
			inside.Store(false)
			return nil
		}
		testdb.Eventually(t, "a handover", func() bool {
			var callers sync.WaitGroup
			for range 8 {
				callers.Go(func() {
					if err := locks.Do(t.Context(), "job", turn); err != nil {
						t.Error(err)
					}
				})
			}
			callers.Wait()
			return handed.Load()
		})
		lock(t, instance(t, db), "job")
	}, testdb.Only(testdb.MySQL, testdb.MariaDB))
}

// The holder's own test of its term has passed, so it is the server that must refuse.
func TestGuardOvertakenByUnlockIsRefused(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, locks := t.Context(), instance(t, db)
		l := lock(t, locks, "job")
		late := intercept(db.DB, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if strings.Contains(call.SQL, "rowlatch_lease") {
				must(t, l.Unlock(ctx))
			}
			return run()
		})
		wantIs(t, accounts.Update(ctx, late, 1, rowlatch.Set("balance", 1), l.Guard()), rowlatch.ErrLockLost)

		unused := lock(t, locks, "job")
		must(t, unused.Unlock(ctx))
		wantIs(t, accounts.Update(ctx, db.DB, 1, rowlatch.Set("balance", 1), unused.Guard()), rowlatch.ErrLockLost)
		if balance(t, db) != 0 {
			t.Error("a write landed after Unlock")
		}
	}, testdb.Only(testdb.MySQL, testdb.MariaDB))
}
