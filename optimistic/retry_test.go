package optimistic_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

func TestVersion(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		openAccounts(t, db, optimistic.Config{})
		set := func(balance int, version int64) error {
			return accounts.Update(t.Context(), db.DB, 1, rowlatch.Set("balance", balance), optimistic.Version(version))
		}
		must(t, set(50, 1))
		must(t, set(100, 2))

		// The balance is back where the slow writer saw it.
		err := set(7, 1)
		wantIs(t, err, optimistic.ErrConflict)
		wantText(t, err, "rowlatch: accounts id=1: version is 3, expected 1")
		if detail, ok := errors.AsType[*optimistic.ConflictError](err); !ok || detail.Expected != 1 || detail.Found != 3 {
			t.Errorf("detail is %+v", detail)
		}
		wantIs(t, set(7, 0), optimistic.ErrConflict)
		wantRow(t, db, 100, 3)
	})
}

type serializationFailure struct{}

func (serializationFailure) Error() string    { return "could not serialize" }
func (serializationFailure) SQLState() string { return "40001" }

func TestRetry(t *testing.T) {
	unknown := errors.Join(rowlatch.ErrUnknownOutcome, optimistic.ErrConflict)
	for name, c := range map[string]struct {
		policy optimistic.Policy
		errs   []error // the last repeats
		runs   int
	}{
		"succeeds":        {errs: []error{optimistic.ErrConflict, serializationFailure{}, nil}, runs: 3},
		"other error":     {errs: []error{rowlatch.ErrNotFound}, runs: 1},
		"unknown outcome": {errs: []error{unknown}, runs: 1},
		"gives up":        {errs: []error{optimistic.ErrConflict}, runs: 50},
		"no retries":      {policy: optimistic.Policy{Attempts: 1}, errs: []error{optimistic.ErrConflict}, runs: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				runs := 0
				err := optimistic.Retry(t.Context(), c.policy, func(context.Context) error {
					runs++
					return c.errs[min(runs, len(c.errs))-1]
				})
				wantIs(t, err, c.errs[len(c.errs)-1])
				same(t, "runs", runs, c.runs)
			})
		})
	}
}

func TestRetryStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	err := optimistic.Retry(ctx, optimistic.Policy{BaseDelay: 1000 * time.Hour}, func(context.Context) error {
		cancel()
		return optimistic.ErrConflict
	})
	wantIs(t, err, context.Canceled)
	wantIs(t, err, optimistic.ErrConflict)
}

func TestRetryRefusesBadArguments(t *testing.T) {
	never := func(context.Context) error { t.Error("the function ran"); return nil }
	wantText(t, optimistic.Retry(t.Context(), optimistic.Policy{Attempts: -1}, never), "negative")
	wantText(t, optimistic.Retry(t.Context(), optimistic.Policy{BaseDelay: 2, MaxDelay: 1}, never), "MaxDelay")
	wantText(t, optimistic.Retry(t.Context(), optimistic.Policy{}, nil), "nil function")
}
