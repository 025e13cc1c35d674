package applytest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/optimistic"
)

// wantDuplicate requires an ExistsError for the key that has just column.
func wantDuplicate(t *testing.T, err error, column string) {
	t.Helper()
	e, ok := errors.AsType[*rowlatch.ExistsError](err)
	if !ok || fmt.Sprint(e.Columns) != "["+column+"]" || !strings.Contains(err.Error(), ": "+column) {
		t.Errorf("got error %v, want a duplicate in %s", err, column)
	}
}

func TestEveryCallNamesItsDuplicate(t *testing.T) {
	type wallet struct{ ID, Balance, Code, Version int64 }
	tell(t, map[string]story{"wallets": func(t *testing.T, s shop, do func(call) error) {
		k := s.stock(t, 1)
		s.seed(t, "wallets (id, balance)", k, 2, "5")
		s.Exec(t, `UPDATE wallets SET code = ? WHERE id = ?`, k+777, k)
		empty, taken := rowlatch.Set("balance", 0), rowlatch.Set("code", k+777)
		refused := func(c call) error {
			t.Helper()
			err := do(c)
			if wantDuplicate(t, err, "code"); strings.Contains(fmt.Sprint(err), fmt.Sprint(k+777)) {
				t.Errorf("%v shows the value", err)
			}
			return err
		}
		wantDuplicate(t, do(insert(wallets, rowlatch.Set("id", k), empty)), "id")
		_ = refused(insert(wallets, rowlatch.Set("id", k+2), empty, taken, rowlatch.Returning("balance", new(int64))))
		_ = refused(upsert(wallets, k+2, empty, rowlatch.Initial("code", k+777)))
		for _, op := range []rowlatch.Op{wallets.InsertOp(rowlatch.Set("id", k+2), empty, taken), wallets.UpdateOp(k+1, taken), wallets.UpsertOp(k+2, empty, taken)} {
			wantRefusal(t, refused(apply(take(k, 1), op)), 1, rowlatch.ErrExists)
		}
		wantRefusal(t, refused(func(ctx context.Context, db *rowlatch.DB) error {
			_, _, err := idempotency.Apply(ctx, db, idempotency.Request{Key: fmt.Sprint(k)}, 0,
				[]rowlatch.Op{take(k, 1), wallets.InsertOp(rowlatch.Set("id", k+2), empty, taken)})
			return err
		}), 1, rowlatch.ErrExists)

		store, err := optimistic.NewStore[wallet](rowlatch.Table{Name: wallets.Name, Version: "version"}, optimistic.Config{})
		must(t, err)
		_ = refused(func(ctx context.Context, db *rowlatch.DB) error {
			return store.Insert(ctx, db, &wallet{ID: k + 2, Code: k + 777})
		})
		_ = refused(func(ctx context.Context, db *rowlatch.DB) error {
			_, _, err := store.GetOrCreate(ctx, db, k+2, nil, taken)
			return err
		})
		s.want(t, wallets, k, "balance, code", fmt.Sprintf("5 %d, 5 NULL", k+777))
		s.want(t, products, k, "stock", "10")
	}})
}

// The pool's description has two keys that are gone, and the rows that they would refuse are there.
func TestGroupNamesKeysThatHaveChanged(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.exec(t, `CREATE TABLE users (id BIGINT PRIMARY KEY, a BIGINT, b BIGINT, c BIGINT)`, `INSERT INTO users VALUES (1, 1, 1, 1)`,
			`CREATE UNIQUE INDEX one ON users (a)`, `CREATE UNIQUE INDEX two ON users (b)`)
		users := rowlatch.Table{Name: "users"}
		hit := func(want string, clauses ...rowlatch.Clause) {
			untilShared(t, func() []*flight {
				k := s.stock(t, 1)
				flights := land(t, s.burst(t, times(8, func(i int64) call {
					if i%2 == 0 {
						return checkout(k+i, k)
					}
					return apply(take(k, 1), users.InsertOp(append(clauses, rowlatch.Set("id", k+i))...))
				})...)...)
				for i := 1; i < len(flights); i += 2 {
					wantDuplicate(t, flights[i].err, want)
				}
				s.want(t, products, k, "stock", "6")
				return flights
			})
		}
		hit("b", rowlatch.Set("a", 2), rowlatch.Set("b", 1))
		on := map[rowlatch.Dialect]string{rowlatch.MySQL: " ON users"}[s.Dialect]
		s.exec(t, "DROP INDEX one"+on, "DROP INDEX two"+on, `CREATE UNIQUE INDEX one ON users (c)`)
		hit("c", rowlatch.Set("a", 1), rowlatch.Set("b", 1), rowlatch.Set("c", 1))
	})
}
