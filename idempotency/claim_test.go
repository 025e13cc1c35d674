package idempotency_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

var (
	forAnHour = idempotency.TTL(time.Hour)
	noWait    = idempotency.Wait(0)
)

// begin takes a claim that must not be a replay.
func begin(t *testing.T, db *rowlatch.DB, req idempotency.Request) *idempotency.Claim[receipt] {
	t.Helper()
	claim, err := idempotency.Begin[receipt](t.Context(), db, req, forAnHour, noWait)
	must(t, err)
	if r, replayed := claim.Replayed(); replayed {
		t.Fatalf("replayed %v", r)
	}
	return claim
}

func wantStored(t *testing.T, db *rowlatch.DB, req idempotency.Request, want receipt) {
	t.Helper()
	claim, err := idempotency.Begin[receipt](t.Context(), db, req, noWait)
	must(t, err)
	must(t, claim.Release(t.Context(), db))
	if got, replayed := claim.Replayed(); !replayed || got != want {
		t.Errorf("Begin gave %v, replayed %t; want %v", got, replayed, want)
	}
	if got := do(t, db, req, true); got != want {
		t.Errorf("Do replayed %v, want %v", got, want)
	}
}

func TestBeginAndComplete(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx := t.Context()
		claim := begin(t, db.DB, request)
		_, err := idempotency.Begin[receipt](ctx, db.DB, request, idempotency.Wait(20*time.Millisecond))
		wantIs(t, err, idempotency.ErrInProgress)
		_, _, err = idempotency.Do(ctx, db.DB, request, pay, noWait)
		wantIs(t, err, idempotency.ErrInProgress)
		_, err = idempotency.Begin[receipt](ctx, db.DB, idempotency.Request{Scope: request.Scope, Key: request.Key})
		wantIs(t, err, idempotency.ErrMismatch)

		if got, err := claim.Complete(ctx, db.DB, receipt{7}); got.Payment != 7 || err != nil {
			t.Fatalf("Complete gave %v, %v", got, err)
		}
		_, err = claim.Complete(ctx, db.DB, receipt{8})
		wantIs(t, err, idempotency.ErrClaimLost)
		must(t, claim.Release(ctx, db.DB))
		wantStored(t, db.DB, request, receipt{7})
	})
}

func TestReleaseFreesTheKey(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		claim := begin(t, db.DB, request)
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		must(t, claim.Release(cancelled, db.DB))
		_, err := claim.Complete(t.Context(), db.DB, receipt{1})
		wantIs(t, err, idempotency.ErrClaimLost)

		corrected := idempotency.Request{Scope: request.Scope, Key: request.Key, Fingerprint: []byte("amount=3")}
		next := begin(t, db.DB, corrected)
		must(t, claim.Release(t.Context(), db.DB))
		_, err = next.Complete(t.Context(), db.DB, receipt{2})
		must(t, err)
		wantStored(t, db.DB, corrected, receipt{2})
	})
}

func TestStalledClaimIsFenced(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx := t.Context()
		for _, level := range levels {
			req := keyed(level.String())
			stalled := begin(t, db.DB, req)
			age(t, db, 50*time.Minute)
			_, err := idempotency.Begin[receipt](ctx, db.DB, req, noWait)
			wantIs(t, err, idempotency.ErrInProgress)
			age(t, db, 10*time.Minute)
			wantIs(t, rowlatch.InTx(ctx, db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				_, err := idempotency.Begin[receipt](ctx, tx, idempotency.Request{Key: req.Key, Fingerprint: []byte("other")})
				return err
			}), idempotency.ErrMismatch)

			// Where it can, the takeover comes after the stalled caller has taken its snapshot.
			var successor *idempotency.Claim[receipt]
			if db.Server == testdb.SQLite {
				successor = begin(t, db.DB, req)
			}
			wantIs(t, rowlatch.InTx(ctx, db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				r, err := pay(ctx, tx)
				must(t, err)
				if successor == nil {
					successor = begin(t, db.DB, req)
				}
				_, err = stalled.Complete(ctx, tx, r)
				return err
			}, rowlatch.Isolation(level)), idempotency.ErrClaimLost)
			must(t, stalled.Release(ctx, db.DB))
			_, err = successor.Complete(ctx, db.DB, receipt{2})
			must(t, err)
			wantStored(t, db.DB, req, receipt{2})
		}
		wantRows(t, db, "payments", 0)
	})
}

func TestLapsedClaimThatNobodyTookCompletes(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		claim := begin(t, db.DB, request)
		age(t, db, 2*time.Hour)
		_, err := idempotency.Prune(t.Context(), db.DB)
		must(t, err)
		for _, verdict := range []error{errWork, nil} {
			wantIs(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				_, err := claim.Complete(ctx, tx, receipt{5})
				return errors.Join(err, verdict)
			}), verdict)
		}
		wantStored(t, db.DB, request, receipt{5})
	})
}

func TestOneOfManyTakesOverWhenTheClockRunsOut(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, pools := t.Context(), instances(t, db, 4, 2)
		_, err := idempotency.Begin[receipt](ctx, db.DB, request, idempotency.TTL(100*time.Millisecond))
		must(t, err)
		var claims atomic.Int64
		must(t, together(20, func(i int) error {
			claim, err := idempotency.Begin[receipt](ctx, pools[i%len(pools)], request, forAnHour, patient)
			if err != nil {
				return err
			}
			if _, replayed := claim.Replayed(); !replayed {
				_, err = claim.Complete(ctx, pools[i%len(pools)], receipt{claims.Add(1)})
			}
			return err
		}))
		if claims.Load() != 1 {
			t.Errorf("%d callers got the claim", claims.Load())
		}
		wantStored(t, db.DB, request, receipt{1})
	})
}
