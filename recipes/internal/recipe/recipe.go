// Package recipe holds the checks that every recipe must pass. Each recipe has
// the tables accounts (id, owner, balance, version) and entries (amount).
package recipe

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"go/token"
	"math/big"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

// Accounts is the table that the recipes write to.
var Accounts = rowlatch.Table{Name: "accounts", Version: "version"}

// Text is spoilt by a layer that interpolates arguments or rewrites placeholders.
const Text = `O'Neil? $1 :name @id \ ?0 ?TableName`

// Work is rowlatch's part of a transaction.
type Work func(ctx context.Context, tx *rowlatch.DB) error

// Transact is a recipe. In one transaction it adds an entry of -30 to account 1
// through the ORM, and then calls work. It commits only if work returns nil.
type Transact func(ctx context.Context, work Work) error

// Withdraw takes 30 from account 1, unless it has less.
func Withdraw(ctx context.Context, tx *rowlatch.DB) error {
	return Accounts.Update(ctx, tx, 1, rowlatch.Add("balance", -30), rowlatch.AtLeast("balance", 30))
}

type account struct {
	ID, Balance, Version int64
	Owner                string
}

// Joins checks that rowlatch and the ORM share one transaction. Account 1 must
// have a balance of 100, and there must be no entries.
func Joins(t *testing.T, db *testdb.Target, transact Transact) {
	t.Helper()
	store := Store[account](t, Accounts)
	errAbort := errors.New("abort")
	step := func(name string, wantErr error, balance, entries int64, work Work) {
		t.Helper()
		if err := transact(t.Context(), work); !errors.Is(err, wantErr) {
			t.Fatalf("%s: got %v, want %v", name, err, wantErr)
		}
		Same(t, name+": balance and entries", []int64{Balance(t, db), db.Int(t, `SELECT COUNT(*) FROM entries`)}, []int64{balance, entries})
	}

	step("rollback", errAbort, 100, 0, func(ctx context.Context, tx *rowlatch.DB) error {
		Check(t, Withdraw(ctx, tx))
		seen, err := rowlatch.Table{Name: "entries"}.UpdateAll(ctx, tx, rowlatch.Equal("amount", -30), rowlatch.Add("amount", 1))
		Check(t, err)
		Same(t, "the ORM's uncommitted entries that rowlatch sees", seen, 1)
		return errAbort
	})
	step("commit", nil, 70, 1, Withdraw)
	step("savepoint", nil, 40, 2, func(ctx context.Context, tx *rowlatch.DB) error {
		err := rowlatch.InTx(ctx, tx, func(ctx context.Context, tx *rowlatch.DB) error {
			Check(t, Withdraw(ctx, tx))
			return errAbort
		})
		Is(t, err, errAbort)
		return Withdraw(ctx, tx)
	})
	step("Store", nil, 10, 3, func(ctx context.Context, tx *rowlatch.DB) error {
		_, err := store.Update(ctx, tx, 1, func(a *account) error {
			a.Balance, a.Owner = a.Balance-30, Text
			return nil
		})
		return err
	})
	Same(t, "owner", db.String(t, `SELECT owner FROM accounts WHERE id = 1`), Text)
	step("refusal", rowlatch.ErrCondition, 10, 3, Withdraw)
}

// Balance returns the committed balance of account 1.
func Balance(t *testing.T, db *testdb.Target) int64 {
	t.Helper()
	return db.Int(t, `SELECT balance FROM accounts WHERE id = 1`)
}

// Store returns a store for a model.
func Store[T any](t *testing.T, table rowlatch.Table) *optimistic.Store[T] {
	t.Helper()
	store, err := optimistic.NewStore[T](table, optimistic.Config{})
	Check(t, err)
	return store
}

// Check ends the test on an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Is fails the test unless err matches want.
func Is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

// Same compares two values, leaving out unexported fields and times' zones.
func Same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	unexported := cmp.FilterPath(func(p cmp.Path) bool {
		field, ok := p.Last().(cmp.StructField)
		return ok && !token.IsExported(field.Name())
	}, cmp.Ignore())
	numbers := cmp.Comparer(func(a, b *big.Int) bool { return a.String() == b.String() })
	if diff := cmp.Diff(want, got, unexported, numbers); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// SameJSON compares two documents, which a server may have reformatted.
func SameJSON(t *testing.T, got []byte, want string) {
	t.Helper()
	var compact bytes.Buffer
	Check(t, json.Compact(&compact, got))
	Same(t, "document", compact.String(), want)
}
