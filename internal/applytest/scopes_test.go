package applytest_test

import (
	"context"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

// The two times show the same hour, in zones that have no name.
func TestSharedReadsKeepApartScopesThatPrintAlike(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.exec(t, `ALTER TABLE products ADD released TIMESTAMPTZ DEFAULT '2030-01-01 12:00Z'`)
		k, store := s.stock(t, 1), newStore(t, optimistic.Config{})
		must(t, errOf(store.Get(t.Context(), s.plain(), k)))
		offsets, wants := []int{-3600, 3600}, []error{nil, rowlatch.ErrNotFound}
		for i, f := range land(t, s.pileUp(t, times(12, func(i int64) call {
			noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.FixedZone("", offsets[i%2]))
			return func(ctx context.Context, db *rowlatch.DB) error {
				return errOf(store.Get(ctx, db, k, rowlatch.Scope(rowlatch.Less("released", noon))))
			}
		})...)...) {
			wantIs(t, f.err, wants[i%2])
		}
	}, testdb.Only(testdb.Postgres))
}
