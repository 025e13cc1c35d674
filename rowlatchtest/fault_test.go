package rowlatchtest_test

import (
	"context"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/compat/redislock"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/rowlatchtest"
)

func locker(t *testing.T, db *rowlatch.DB) *lease.Locker {
	t.Helper()
	locks, err := lease.New(db, lease.Config{TTL: time.Hour})
	want(t, err, nil)
	t.Cleanup(func() { locks.Close() })
	return locks
}

func TestConflictWithAnUpdateAllThatNamesTheRow(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		h := rowlatchtest.Conflict(t, db.DB, accounts, 1, rowlatch.Add("balance", 10))
		n, err := accounts.UpdateAll(t.Context(), h, rowlatch.Set("balance", 0), rowlatch.Equal("id", 1), rowlatch.Equal("balance", 100))
		if n != 0 || err != nil {
			t.Errorf("%d rows changed: %v", n, err)
		}
		wantBalance(t, db, 110)
	})
}

func TestConflict(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx := t.Context()
		store, err := optimistic.NewStore[account](accounts, optimistic.Config{})
		want(t, err, nil)

		runs, h := 0, rowlatchtest.Conflict(t, db.DB, accounts, 1, rowlatch.Add("balance", 10))
		want(t, accounts.Update(ctx, h, 2, rowlatch.Add("balance", 1), optimistic.Version(1)), nil)
		wantBalance(t, db, 100) // another row's write did not set it off
		got, err := store.Update(ctx, h, 1, func(a *account) error { runs++; a.Balance *= 2; return nil })
		if err != nil || runs != 2 || got != (account{1, 220, 3}) {
			t.Fatalf("%+v after %d runs: %v", got, runs, err)
		}

		want(t, store.Save(ctx, rowlatchtest.Conflict(t, db.DB, accounts, 1), &got), optimistic.ErrConflict)
		want(t, accounts.Delete(ctx, rowlatchtest.Conflict(t, db.DB, accounts, 1), 1, optimistic.Version(4)), optimistic.ErrConflict)

		h = rowlatchtest.Conflict(t, db.DB, accounts, 1)
		inTx := func(ctx context.Context, tx *rowlatch.DB) error { return deposit(ctx, tx, optimistic.Version(5)) }
		want(t, rowlatch.InTx(ctx, h, inTx), optimistic.ErrConflict)
		want(t, rowlatch.InTx(ctx, h, inTx), nil)
		wantBalance(t, db, 221)
	})
}

func TestUnknownOutcome(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, balance := t.Context(), int64(100)
		for _, write := range []func(*rowlatch.DB) error{
			func(h *rowlatch.DB) error { return deposit(ctx, h) },
			func(h *rowlatch.DB) error { return deposit(ctx, h, rowlatch.Returning("balance", new(int64))) },
			func(h *rowlatch.DB) error {
				return rowlatch.InTx(ctx, h, func(ctx context.Context, tx *rowlatch.DB) error { return deposit(ctx, tx) })
			},
			func(h *rowlatch.DB) error { // the locker's own commits are spared
				locks := locker(t, h)
				defer locks.Close()
				return locks.Do(ctx, "job", func(ctx context.Context, l *lease.Lock) error { return deposit(ctx, h, l.Guard()) })
			},
		} {
			for fate, stored := range map[rowlatchtest.Fate]int64{rowlatchtest.Committed: 1, rowlatchtest.NotCommitted: 0} {
				h := rowlatchtest.UnknownOutcome(t, db.DB, fate)
				want(t, write(h), rowlatch.ErrUnknownOutcome)
				wantBalance(t, db, balance+stored)
				want(t, write(h), nil)
				balance += stored + 1
				wantBalance(t, db, balance)
			}
		}
	})
}

func TestFailuresStack(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		h := rowlatchtest.Conflict(t, rowlatchtest.UnknownOutcome(t, db.DB, rowlatchtest.Committed), accounts, 1)
		want(t, deposit(t.Context(), h, optimistic.Version(1)), optimistic.ErrConflict)
		want(t, deposit(t.Context(), h, optimistic.Version(2)), rowlatch.ErrUnknownOutcome)
		wantBalance(t, db, 101)
	})
}

func TestLostLease(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, locks := t.Context(), locker(t, db.DB)
		for i, use := range []func(*rowlatch.DB, *lease.Lock) error{
			func(h *rowlatch.DB, l *lease.Lock) error { return deposit(ctx, h, l.Guard()) },
			func(h *rowlatch.DB, l *lease.Lock) error {
				return accounts.Insert(ctx, h, rowlatch.Set("id", 3), rowlatch.Set("balance", 0), l.Guard())
			},
			func(h *rowlatch.DB, l *lease.Lock) error {
				return rowlatch.InTx(ctx, h, func(ctx context.Context, tx *rowlatch.DB) error {
					want(t, deposit(ctx, tx), nil)
					return l.Check(ctx, tx)
				})
			},
		} {
			h := rowlatchtest.LostLease(t, db.DB, "job")
			guarded := func(ctx context.Context, l *lease.Lock) error { return deposit(ctx, h, l.Guard()) }
			want(t, locks.Do(ctx, "another", guarded), nil)
			want(t, locks.Do(ctx, "job", func(ctx context.Context, l *lease.Lock) error {
				want(t, use(h, l), rowlatch.ErrLockLost)
				want(t, context.Cause(ctx), rowlatch.ErrLockLost)
				return nil
			}), rowlatch.ErrLockLost)
			want(t, locks.Do(ctx, "job", guarded), nil)
			wantBalance(t, db, int64(102+2*i))
		}

		client := redislock.New(db.DB, redislock.Config{})
		defer client.CloseIdleConnections()
		l, err := client.ObtainMulti(ctx, []string{"a", "b"}, time.Hour, nil)
		want(t, err, nil)
		want(t, deposit(ctx, rowlatchtest.LostLease(t, db.DB, "b"), l.Guard()), rowlatch.ErrLockLost)
		want(t, l.Refresh(ctx, time.Hour, nil), redislock.ErrNotObtained)
		want(t, l.Release(ctx), redislock.ErrLockNotHeld)
		_, err = client.Obtain(ctx, "b", time.Hour, nil)
		want(t, err, nil)
	})
}

func TestRevoke(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		l, err := locker(t, db.DB).Lock(t.Context(), "job", lease.MinHold(time.Hour))
		want(t, err, nil)
		rowlatchtest.Revoke(t, l)
		want(t, context.Cause(l.Context()), rowlatch.ErrLockLost)
		want(t, deposit(t.Context(), db.DB, l.Guard()), rowlatch.ErrLockLost)

		client := redislock.New(db.DB, redislock.Config{})
		defer client.CloseIdleConnections()
		next, err := client.Obtain(t.Context(), "job", time.Hour, nil)
		want(t, err, nil)
		rowlatchtest.Revoke(t, next)
		want(t, deposit(t.Context(), db.DB, next.Guard()), rowlatch.ErrLockLost)
		want(t, next.Release(t.Context()), redislock.ErrLockNotHeld)
	})
}
