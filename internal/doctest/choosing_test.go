package doctest

import (
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestChoosing(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		ctx, db := t.Context(), target.DB
		for _, want := range []error{nil, nil, nil, rowlatch.ErrCondition} {
			accounts := rowlatch.Table{Name: "accounts"}
			err := accounts.Update(ctx, db, 42, rowlatch.Add("balance", -30), rowlatch.AtLeast("balance", 30))
			is(t, err, want)
		}
		wantBalance(t, target, 10)
	})
}
