package rowlatchtest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/rowlatchtest"
)

// A credit adds 1 to account 1 under the given guards. A list takes it from account 2.
type credit func(ctx context.Context, db *rowlatch.DB, guards ...rowlatch.Clause) error

func transfer(guards []rowlatch.Clause) []rowlatch.Op {
	return []rowlatch.Op{accounts.UpdateOp(2, rowlatch.Add("balance", -1)), accounts.UpdateOp(1, append(guards, rowlatch.Add("balance", 1))...)}
}

var credits = map[string]credit{
	"Update": deposit,
	"Upsert": func(ctx context.Context, db *rowlatch.DB, guards ...rowlatch.Clause) error {
		return accounts.Upsert(ctx, db, 1, append(guards, rowlatch.Add("balance", 1))...)
	},
	"Apply": func(ctx context.Context, db *rowlatch.DB, guards ...rowlatch.Clause) error {
		return rowlatch.Apply(ctx, db, transfer(guards)...)
	},
	"idempotency.Apply": func(ctx context.Context, db *rowlatch.DB, guards ...rowlatch.Clause) error {
		_, _, err := idempotency.Apply(ctx, db, idempotency.Request{Key: testdb.UniqueName()}, "done", transfer(guards))
		return err
	},
}

// A forcing puts a failure on a handle.
type forcing func(*rowlatch.DB) *rowlatch.DB

// eachCredit runs test for each call: on the plain handle, on a grouped one that is given the
// failure, and on one that the code under test has grouped. Both accounts start at 100 and version 1.
func eachCredit(t *testing.T, test func(t *testing.T, db *testdb.Target, c credit, handle func(forcing) *rowlatch.DB)) {
	each(t, func(t *testing.T, db *testdb.Target) {
		for name, c := range credits {
			for where, handle := range map[string]func(forcing) *rowlatch.DB{
				"plain":          func(force forcing) *rowlatch.DB { return force(db.DB) },
				"grouped before": func(force forcing) *rowlatch.DB { return force(db.DB.Grouped()) },
				"grouped after":  func(force forcing) *rowlatch.DB { return force(db.DB).Grouped() },
			} {
				t.Run(name+"/"+where, func(t *testing.T) {
					db.Exec(t, `UPDATE accounts SET balance = 100, version = 1`)
					test(t, db, c, handle)
				})
			}
		}
	})
}

func wantUntouched(t *testing.T, db *testdb.Target, err error) {
	t.Helper()
	if op, ok := errors.AsType[*rowlatch.OpError](err); ok && op.Index != 1 {
		t.Errorf("op %d refused, want op 1", op.Index)
	}
	if got := db.Int(t, `SELECT balance FROM accounts WHERE id = 2`); got != 100 {
		t.Errorf("a refused list left the other account at %d", got)
	}
}

func TestConflictWithListsAndGroups(t *testing.T) {
	eachCredit(t, func(t *testing.T, db *testdb.Target, c credit, handle func(forcing) *rowlatch.DB) {
		h := handle(func(h *rowlatch.DB) *rowlatch.DB {
			return rowlatchtest.Conflict(t, h, accounts, 1, rowlatch.Add("balance", 10))
		})
		err := c(t.Context(), h, optimistic.Version(1))
		want(t, err, optimistic.ErrConflict)
		wantUntouched(t, db, err)
		wantBalance(t, db, 110) // the caller began no transaction, so the other writer's change stays
		want(t, c(t.Context(), h, optimistic.Version(2)), nil)
		wantBalance(t, db, 111)
	})
}

func TestUnknownOutcomeOfListsAndGroups(t *testing.T) {
	eachCredit(t, func(t *testing.T, db *testdb.Target, c credit, handle func(forcing) *rowlatch.DB) {
		balance := int64(100)
		for fate, stored := range map[rowlatchtest.Fate]int64{rowlatchtest.Committed: 1, rowlatchtest.NotCommitted: 0} {
			h := handle(func(h *rowlatch.DB) *rowlatch.DB { return rowlatchtest.UnknownOutcome(t, h, fate) })
			if fate == rowlatchtest.Committed {
				want(t, c(t.Context(), h, rowlatch.Less("balance", 0)), rowlatch.ErrCondition) // it is passed over
			}
			want(t, c(t.Context(), h), rowlatch.ErrUnknownOutcome)
			wantBalance(t, db, balance+stored)
			want(t, c(t.Context(), h), nil)
			balance += stored + 1
			wantBalance(t, db, balance)
		}
		if other := db.Int(t, `SELECT balance FROM accounts WHERE id = 2`); other != 100 && other != 200-balance {
			t.Errorf("the balances are %d and %d", balance, other)
		}
	})
}

func TestARepeatSettlesAnUnknownOutcome(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		for i, fate := range []rowlatchtest.Fate{rowlatchtest.Committed, rowlatchtest.NotCommitted} {
			h, req := rowlatchtest.UnknownOutcome(t, db.DB.Grouped(), fate), idempotency.Request{Key: testdb.UniqueName()}
			_, _, err := idempotency.Apply(t.Context(), h, req, "first", transfer(nil))
			want(t, err, rowlatch.ErrUnknownOutcome)
			got, replayed, err := idempotency.Apply(t.Context(), h, req, "second", transfer(nil))
			if err != nil || replayed != (fate == rowlatchtest.Committed) || got != []string{"first", "second"}[i] {
				t.Errorf("fate %d: got %q, replayed %t: %v", fate, got, replayed, err)
			}
			wantBalance(t, db, int64(101+i))
		}
	})
}

func TestLostLeaseInListsAndGroups(t *testing.T) {
	eachCredit(t, func(t *testing.T, db *testdb.Target, c credit, handle func(forcing) *rowlatch.DB) {
		h := handle(func(h *rowlatch.DB) *rowlatch.DB { return rowlatchtest.LostLease(t, h, "job") })
		locks := locker(t, db.DB)
		want(t, locks.Do(t.Context(), "job", func(ctx context.Context, l *lease.Lock) error {
			err := c(ctx, h, l.Guard())
			want(t, err, rowlatch.ErrLockLost)
			want(t, context.Cause(ctx), rowlatch.ErrLockLost)
			wantUntouched(t, db, err)
			return nil
		}), rowlatch.ErrLockLost)
		wantBalance(t, db, 100)
		want(t, locks.Do(t.Context(), "job", func(ctx context.Context, l *lease.Lock) error { return c(ctx, h, l.Guard()) }), nil)
		wantBalance(t, db, 101)
	})
}

func TestLostLeaseLeavesNoNewRow(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		h := rowlatchtest.LostLease(t, db.DB, "job")
		want(t, locker(t, db.DB).Do(t.Context(), "job", func(ctx context.Context, l *lease.Lock) error {
			return accounts.Upsert(ctx, h, 3, rowlatch.Add("balance", 1), l.Guard())
		}), rowlatch.ErrLockLost)
		if n := db.Int(t, `SELECT COUNT(*) FROM accounts`); n != 2 {
			t.Errorf("there are %d accounts, want 2", n)
		}
	})
}
