package ent_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/recipes/ent/model"
	"github.com/rowlatch/rowlatch/recipes/ent/model/account"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var dialects = map[rowlatch.Dialect]string{rowlatch.Postgres: dialect.Postgres, rowlatch.MySQL: dialect.MySQL, rowlatch.SQLite: dialect.SQLite}

// ent's migration writes to the generated package's tables.
var migrating sync.Mutex

func each(t *testing.T, on recipe.Pool, test func(t *testing.T, db *testdb.Target, client *model.Client)) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		if db.Dialect == rowlatch.SQLite {
			db.Pool = db.Open(t, testdb.Param("_pragma", "foreign_keys(1)"))
			db.DB = db.Pool.DB
		}
		client := model.NewClient(model.Driver(entsql.OpenDB(dialects[db.Dialect], on(t, db))))
		migrating.Lock()
		err := client.Schema.Create(t.Context())
		migrating.Unlock()
		recipe.Check(t, err)
		recipe.Check(t, client.Account.Create().SetOwner("a").SetBalance(100).SetPlan(account.PlanFree).SetTags([]string{"x"}).Exec(t.Context()))
		test(t, db, client)
	}, testdb.Only(testdb.AdapterSQL))
}

func transact(client *model.Client, dialect rowlatch.Dialect) recipe.Transact {
	return func(ctx context.Context, work recipe.Work) error {
		tx, err := client.Tx(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := tx.Entry.Create().SetAmount(-30).Exec(ctx); err != nil {
			return err
		}
		if err := work(ctx, sqldb.WrapTx(tx, dialect)); err != nil {
			return err
		}
		return tx.Commit()
	}
}

func TestTransaction(t *testing.T) {
	each(t, recipe.Plain, func(t *testing.T, db *testdb.Target, client *model.Client) {
		if err := recipe.Withdraw(t.Context(), sqldb.WrapTx(client, db.Dialect)); err == nil {
			t.Error("WrapTx took a client for a transaction")
		}
		recipe.Joins(t, db, transact(client, db.Dialect))
	})
}

func TestModel(t *testing.T) {
	each(t, recipe.Following, func(t *testing.T, target *testdb.Target, client *model.Client) {
		ctx, db := t.Context(), target.DB
		store := recipe.Store[model.Account](t, recipe.Accounts)

		first, err := store.Get(ctx, db, 1)
		recipe.Check(t, err)
		recipe.Same(t, "ent's row, read by rowlatch", &first, client.Account.GetX(ctx, 1))

		second := model.Account{Owner: recipe.Text, Plan: account.PlanPro, AvatarURL: new("u"), Address2: "2", Tags: []string{"y"}, CreatedAt: time.Now()}
		recipe.Check(t, store.Insert(ctx, db, &second))
		recipe.Same(t, "rowlatch's row, read by ent", client.Account.GetX(ctx, second.ID), &second)

		// An entity that ent loaded keeps its edges and its client.
		client.Account.UpdateOneID(1).AddEntries(client.Entry.Create().SetAmount(5).SaveX(ctx)).ExecX(ctx)
		query := client.Account.Query().Where(account.ID(1)).WithEntries()
		loaded := query.Clone().OnlyX(ctx)
		loaded.Tags = append(loaded.Tags, "z")
		recipe.Check(t, store.Save(ctx, db, loaded))
		recipe.Same(t, "the saved row, with its edges", loaded, query.OnlyX(ctx))
		recipe.Same(t, "tags", loaded.Tags, []string{"x", "z"})

		loaded.Update().SetOwner("b").AddVersion(1).ExecX(ctx)
		recipe.Is(t, store.Save(ctx, db, loaded), optimistic.ErrConflict)
	})
}
