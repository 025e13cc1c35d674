package doctest

import (
	"context"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestFencing(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		ctx, db := t.Context(), target.DB

		accounts := rowlatch.Table{Name: "accounts", Token: "last_token"}

		// The current holder has token 102, and its write is stored.
		err := accounts.Update(ctx, db, 42, rowlatch.Set("balance", 200), fencedwrite.Token(102))

		must(t, err)

		// An earlier holder wakes up with token 101, and gets fencedwrite.ErrStaleToken.
		err = accounts.Update(ctx, db, 42, rowlatch.Set("balance", 150), fencedwrite.Token(101))

		is(t, err, fencedwrite.ErrStaleToken)
		same(t, err.Error(), "rowlatch: accounts id=42: token 101 is stale, the row has seen 102")
		wantBalance(t, target, 200)

		interest := func(balance int64) int64 { return balance + balance/100 }
		must(t, func(ctx context.Context, id, token int64) error {
			var balance int64
			if err := fencedwrite.Claim(ctx, db, accounts, id, token, rowlatch.Returning("balance", &balance)); err != nil {
				return err
			}
			return accounts.Update(ctx, db, id, rowlatch.Set("balance", interest(balance)), fencedwrite.Token(token))
		}(ctx, 42, 103))
		wantBalance(t, target, 202)
	})
}
