package optimistic_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

func errOf[T any](_ T, err error) error { return err }

func TestNewStoreRefuses(t *testing.T) {
	type noVersion struct{ ID int }
	type noKey struct{ Version int }
	type textVersion struct {
		ID      int
		Version string
	}
	type withFunc struct {
		Account
		OnClose func()
	}
	none := optimistic.Config{}
	for text, err := range map[string]error{
		"Table.Name is empty":         errOf(optimistic.NewStore[Account](rowlatch.Table{}, none)),
		"needs Table.Version":         errOf(optimistic.NewStore[Account](rowlatch.Table{Name: "a"}, none)),
		"not a struct":                errOf(optimistic.NewStore[*Account](accounts, none)),
		"no field for column version": errOf(optimistic.NewStore[noVersion](accounts, none)),
		"no field for column id":      errOf(optimistic.NewStore[noKey](accounts, none)),
		"must be an integer":          errOf(optimistic.NewStore[textVersion](accounts, none)),
		"field OnClose":               errOf(optimistic.NewStore[withFunc](accounts, none)),
		"QueueWait":                   errOf(optimistic.NewStore[Account](accounts, optimistic.Config{QueueWait: -1})),
		"LockAfter:-1":                errOf(optimistic.NewStore[Account](accounts, optimistic.Config{Policy: optimistic.Policy{LockAfter: -1}})),
	} {
		wantText(t, err, text)
	}
}

func TestBadCallsSendNothing(t *testing.T) {
	target := testdb.New(t, "sqlite/sql")
	store, ctx := openAccounts(t, target, optimistic.Config{}), t.Context()
	db, sent := record(target.DB)
	for text, err := range map[string]error{
		"key id is nil":          errOf(store.Get(ctx, db, nil)),
		"key id is empty":        errOf(store.Update(ctx, db, "", deposit(1))),
		"the key has 2 values":   errOf(store.Update(ctx, db, rowlatch.Key{1, 2}, deposit(1))),
		"nil function":           errOf(store.Update(ctx, db, 1, nil)),
		"DB is nil":              errOf(store.Get(ctx, nil, 1)),
		"Store is nil":           errOf(new(optimistic.Store[Account]).Get(ctx, db, 1)),
		"does not apply to Get":  errOf(store.Get(ctx, db, 1, rowlatch.Add("balance", 1))),
		"Limit does not apply":   store.Save(ctx, db, &Account{ID: 1}, rowlatch.Limit(1)),
		"Save was given a nil":   store.Save(ctx, db, nil),
		"Insert was given a nil": store.Insert(ctx, db, nil),
	} {
		wantText(t, err, text)
	}
	same(t, "statements", len(sent(conn.StepRead))+len(sent(conn.StepWrite)), 0)
}

func TestSave(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store, ctx := openAccounts(t, db, optimistic.Config{}), t.Context()
		acc, err := store.Get(ctx, db.DB, 1)
		must(t, err)
		stale := acc

		acc.Balance, acc.LastToken = 70, 99
		must(t, store.Save(ctx, db.DB, &acc, rowlatch.Set("owner", "bob")))
		same(t, "row", acc, Account{ID: 1, Owner: "bob", Balance: 70, Notes: map[string]any{}, Version: 2})
		must(t, store.Save(ctx, db.DB, &acc))
		wantRow(t, db, 70, 3)

		fails := func(row Account, db *rowlatch.DB, clauses ...rowlatch.Clause) error {
			given := row
			err := store.Save(ctx, db, &row, clauses...)
			same(t, "row after a failure", row, given)
			return err
		}
		wantIs(t, fails(stale, db.DB), optimistic.ErrConflict)
		wantIs(t, fails(Account{ID: 1}, db.DB), optimistic.ErrConflict)
		wantIs(t, fails(Account{ID: 2, Version: 3}, db.DB), rowlatch.ErrNotFound)
		wantIs(t, fails(acc, db.DB, rowlatch.AtLeast("balance", 71)), rowlatch.ErrCondition)
		acc.Balance = -1
		wantText(t, fails(acc, db.DB, rowlatch.Set("owner", "cy")), "accounts id=1")
		acc.Balance = 5
		wantText(t, fails(acc, db.DB, rowlatch.Add("balance", 1)), "changed twice")
		wantIs(t, fails(acc, beforeWrites(db.DB, rival(t, db))), optimistic.ErrConflict)
		wantRow(t, db, 1070, 4)
	})
}

func TestInsert(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store, ctx := openAccounts(t, db, optimistic.Config{}), t.Context()
		acc := Account{Owner: "bob", Balance: 5, Version: 9, LastToken: 9}
		must(t, store.Insert(ctx, db.DB, &acc, rowlatch.Set("balance", 6)))
		same(t, "row", acc, Account{ID: 2, Owner: "bob", Balance: 6, Version: 1})

		must(t, rowlatch.InTx(ctx, db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			twin := Account{Owner: "bob"}
			wantIs(t, store.Insert(ctx, tx, &twin), rowlatch.ErrExists)
			same(t, "row after a failure", twin, Account{Owner: "bob"})
			return store.Insert(ctx, tx, &Account{ID: 50, Owner: "cy"})
		}))
		same(t, "owner", db.String(t, `SELECT owner FROM accounts WHERE id = 50`), "cy")
	})
}

func TestInsertNeedsAKeyThatTheTableDoesNotGenerate(t *testing.T) {
	type coupon struct {
		ID, Name string
		Version  int
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE coupons (id VARCHAR(9) PRIMARY KEY, name TEXT, version BIGINT)`)
		store := newStore[coupon](t, rowlatch.Table{Name: "coupons", Version: "version"}, optimistic.Config{})
		wantText(t, store.Insert(t.Context(), db.DB, &coupon{Name: "x"}), "coupons")
		same(t, "rows", db.Int(t, `SELECT COUNT(*) FROM coupons`), 0)
	})
}

func TestGetOrCreate(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store, ctx := openAccounts(t, db, optimistic.Config{}), t.Context()
		var creators atomic.Int64
		var rows [12]Account
		var wg sync.WaitGroup
		for i := range rows {
			wg.Go(func() {
				row, created, err := store.GetOrCreate(ctx, db.DB, 7, deposit(int64(i)))
				if rows[i] = row; created {
					creators.Add(1)
				}
				wantIs(t, err, nil)
			})
		}
		wg.Wait()
		same(t, "creators", creators.Load(), 1)
		for _, row := range rows {
			same(t, "row", row, Account{ID: 7, Balance: db.Int(t, `SELECT balance FROM accounts WHERE id = 7`), Version: db.Int(t, `SELECT version FROM accounts WHERE id = 7`)})
		}

		fails := func(key any, init func(*Account) error, clauses ...rowlatch.Clause) error {
			row, created, err := store.GetOrCreate(ctx, db.DB, key, init, clauses...)
			if created || row.ID != 0 {
				t.Errorf("got %+v, created %v", row, created)
			}
			return err
		}
		wantIs(t, fails(8, func(*Account) error { return errDeclined }), errDeclined)
		wantText(t, fails(8, func(a *Account) error { a.ID++; return nil }), "changed field ID")
		wantIs(t, fails(8, nil, rowlatch.Set("owner", "ann")), rowlatch.ErrExists)
		wantIs(t, fails(1, nil, rowlatch.Scope(rowlatch.Equal("owner", "bob"))), rowlatch.ErrExists)
		same(t, "rows", db.Int(t, `SELECT COUNT(*) FROM accounts`), 2)
	})
}

func TestGetOrCreateFindsAWinnerOutsideItsSnapshot(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openAccounts(t, db, optimistic.Config{})
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			row, created, err := store.GetOrCreate(ctx, tx, 7, func(*Account) error {
				return store.Insert(ctx, db.DB, &Account{ID: 7, Owner: "winner"})
			})
			if err == nil && (created || row.Owner != "winner") {
				t.Errorf("got %+v, created %v", row, created)
			}
			return err
		}))
	}, testdb.NotSQLite)
}
