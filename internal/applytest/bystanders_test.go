package applytest_test

import (
	"context"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestCallsThatNeedNoHeldRowDoNotWait(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.run(t, "one that is sent on", aCallThatIsSentOnUsesAFreeConnection)
		s.run(t, "a repeat", aRepeatDoesNotWaitForAContendedRow)
	}, testdb.Only(testdb.Postgres))
}

// block starts calls one by one, each once the one before is waiting for a lock on the server.
func (s shop) block(t *testing.T, calls ...call) (waiters []*flight) {
	t.Helper()
	for _, c := range calls {
		waiters = append(waiters, launch(t, s.grouped(), c)...)
		testdb.Eventually(t, "a call to wait for its row", func() bool {
			return s.Int(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`) == int64(len(waiters))
		})
	}
	return waiters
}

// Two calls wait on a pool of four. No group can give the third its verdict, which comes with a commit.
func aCallThatIsSentOnUsesAFreeConnection(t *testing.T, s shop) {
	s.exec(t, `CREATE TABLE reviews (id BIGINT PRIMARY KEY, sku BIGINT REFERENCES wallets DEFERRABLE INITIALLY DEFERRED)`)
	s = s.reopened(t, testdb.Size(4))
	k := s.stock(t, 2)
	tx := s.hold(t, `UPDATE products SET stock = 5 WHERE id IN (?, ?)`, k, k+1)
	waiters := s.block(t, apply(take(k, 1)), apply(take(k+1, 1)))
	review := insert(rowlatch.Table{Name: "reviews"}, rowlatch.Set("id", 1), rowlatch.Set("sku", -1))
	wantFailure(t, land(t, launch(t, s.grouped(), review)...)[0].err)
	wantWaiting(t, waiters...)
	must(t, tx.Commit())
	succeed(t, waiters...)
}

func aRepeatDoesNotWaitForAContendedRow(t *testing.T, s shop) {
	k := s.stock(t, 1)
	var replayed bool
	buy := func(ctx context.Context, db *rowlatch.DB) (err error) {
		_, replayed, err = idempotency.Apply(ctx, db, idempotency.Request{Key: "once"}, 1, []rowlatch.Op{take(k, 1)}, idempotency.NoPrune())
		return err
	}
	must(t, buy(t.Context(), s.plain()))
	tx := s.hold(t, `UPDATE products SET stock = 5 WHERE id = ?`, k)
	one := apply(take(k, 1))
	waiters := s.block(t, one, one, one) // the first two run alone, and the third in the row's lane
	succeed(t, launch(t, s.grouped(), buy)...)
	same(t, "replayed", replayed, true)
	must(t, tx.Commit())
	succeed(t, waiters...)
}
