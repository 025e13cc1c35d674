package shardtest

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

func TestLeasesExcludeOnEachShard(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	lockers := []*lease.Locker{newLocker(t, k.DB), newLocker(t, k.Open(t, testdb.Param("transaction_mode", "'single'")).DB)}
	ids := []int64{k.a, k.b, k.far}
	var holders, tokens [3]atomic.Int64
	same(t, "holds", together(t, 36, nil, func(i int) error {
		return lockers[i%2].Do(ctx, text(ids[i%3]), func(ctx context.Context, l *lease.Lock) error {
			defer holders[i%3].Add(-1)
			if holders[i%3].Add(1) != 1 || tokens[i%3].Swap(l.Token()) >= l.Token() {
				t.Error("two holders overlap, or the token did not rise")
			}
			return accounts.Update(ctx, k.DB, ids[i%3], rowlatch.Set("balance", k.balance(t, ids[i%3])+1), l.Guard())
		})
	}), 36)
	for _, id := range ids {
		same(t, "the balance", k.balance(t, id), 112)
	}
}

func TestLeasesOfSeveralNamesAndSlots(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	mine, theirs := newLocker(t, k.DB), newLocker(t, k.Open(t).DB)
	both, err := mine.LockAll(ctx, []string{text(k.a), text(k.far)}, lease.TTL(3*time.Second))
	must(t, err)
	time.Sleep(4 * time.Second) // which only renewals outlast
	for _, id := range []int64{k.a, k.far} {
		_, err := theirs.TryLock(ctx, text(id))
		wantIs(t, err, rowlatch.ErrLocked)
	}
	held, err := theirs.List(ctx, "")
	must(t, err)
	same(t, "names held", len(held), 2)
	must(t, both.Unlock(ctx))

	for i := range 4 {
		if _, err := theirs.TryLock(ctx, "workers", lease.Slots(3)); i < 3 {
			must(t, err)
		} else {
			wantIs(t, err, rowlatch.ErrLocked)
		}
	}
}

func TestTokensRiseAfterPruning(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	locks := newLocker(t, k.DB)
	take := func(id int64) (token int64) {
		must(t, locks.Do(ctx, text(id), func(_ context.Context, l *lease.Lock) error { token = l.Token(); return nil }))
		return token
	}
	const ahead = 1 << 62 // of any clock
	take(k.a)
	take(k.far)
	pruned, err := locks.Prune(ctx, 0)
	must(t, err)
	same(t, "names pruned", pruned, 2)
	same(t, "floors", k.Exec(t, `UPDATE rowlatch_leases SET token = ? WHERE name = X'ff666c6f6f72'`, ahead), 1)
	for _, id := range []int64{k.a, k.far} {
		if token := take(id); token <= ahead {
			t.Errorf("the token is %d, which is not above the floor", token)
		}
	}
}

func TestATickRunsOnce(t *testing.T) {
	k, ctx, tick := newBank(t), t.Context(), time.Now().Add(-time.Hour)
	lockers := []*lease.Locker{newLocker(t, k.DB), newLocker(t, k.Open(t).DB)}
	for _, id := range []int64{k.a, k.far} {
		var runs atomic.Int64
		together(t, 6, rowlatch.ErrLocked, func(i int) error {
			_, err := lockers[i%2].Once(ctx, text(id), tick, func(context.Context, *lease.Lock) error { runs.Add(1); return nil })
			return err
		})
		same(t, "runs", runs.Load(), 1)
	}
}

func TestAGuardOnAnotherShardIsRefused(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	l, err := newLocker(t, k.DB).Lock(ctx, text(k.a))
	must(t, err)
	write := func(ctx context.Context, db *rowlatch.DB, guard ...rowlatch.Clause) error {
		return accounts.Update(ctx, db, k.far, append(guard, rowlatch.Set("balance", 0))...)
	}
	wantRefusal(t, write(ctx, k.DB, l.Guard()), "fencedwrite")
	wantRefusal(t, rowlatch.Apply(ctx, k.DB, accounts.UpdateOp(k.far, rowlatch.Set("balance", 0), l.Guard()), entry(k.far, 1)), "fencedwrite")
	wantRefusal(t, rowlatch.InTx(ctx, k.DB, func(ctx context.Context, tx *rowlatch.DB) error {
		must(t, l.Check(ctx, tx))
		return write(ctx, tx)
	}), "fencedwrite")
	wantRefusal(t, rowlatch.InTx(ctx, k.DB, func(ctx context.Context, tx *rowlatch.DB) error {
		must(t, write(ctx, tx))
		return l.Check(ctx, tx)
	}), "fencedwrite")
	same(t, "the state", k.state(t), untouched)

	must(t, l.Context().Err())
	must(t, write(ctx, k.DB, fencedwrite.Token(l.Token())))
	same(t, "the balance", k.balance(t, k.far), 0)
}

func TestAGuardHoldsOffATakeover(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	theirs := newLocker(t, k.Open(t).DB)
	l, err := newLocker(t, k.DB).Lock(ctx, text(k.far), lease.NoRenew(), lease.TTL(time.Minute))
	must(t, err)
	must(t, rowlatch.InTx(ctx, k.DB, func(own context.Context, tx *rowlatch.DB) error {
		must(t, accounts.Update(own, tx, k.far, rowlatch.Set("balance", 1), l.Guard()))
		k.Exec(t, `UPDATE rowlatch_leases SET expires_at = 1 WHERE name = ?`, text(k.far))
		_, err := theirs.TryLock(ctx, text(k.far))
		wantIs(t, err, rowlatch.ErrLocked)
		return nil
	}))
	_, err = theirs.Lock(ctx, text(k.far))
	must(t, err)
	wantIs(t, accounts.Update(ctx, k.DB, k.far, rowlatch.Set("balance", 2), l.Guard()), rowlatch.ErrLockLost)
	same(t, "the balance", k.balance(t, k.far), 1)
}
