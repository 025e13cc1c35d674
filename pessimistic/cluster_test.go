package pessimistic_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pessimistic"
)

// asGalera has a lone server describe itself as a Galera node does.
type asGalera struct{ conn.Tx }

func (g asGalera) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	if strings.Contains(s.SQL, "wsrep_on") {
		s.SQL = "SELECT 'wsrep_on', 'ON'"
	}
	return g.Tx.Run(ctx, s)
}

func TestMultiPrimaryIsRefused(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, 1)
		want(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			node := (*rowlatch.DB)(conn.New(asGalera{(*conn.Handle)(tx).Driver().(conn.Tx)}, dialect.MySQL))
			_, err := pessimistic.Next[int](ctx, node, accounts, 1)
			for _, err := range []error{err, pessimistic.Lock(ctx, node, accounts, []int{1})} {
				want(t, err, errors.ErrUnsupported)
				wantText(t, err, "optimistic.Version")
			}
			return nil
		}), nil)
	}, testdb.Dialects(rowlatch.MySQL))
}
