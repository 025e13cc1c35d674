package ent_test

import (
	"context"
	"testing"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/recipes/ent/model"
	"github.com/rowlatch/rowlatch/recipes/ent/model/account"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/sqldb"
)

type repository struct{ root, client *model.Client }

func (r repository) Add(ctx context.Context, amounts ...int64) error {
	return r.client.Entry.MapCreateBulk(amounts, func(c *model.EntryCreate, i int) { c.SetAmount(amounts[i]) }).Exec(ctx)
}

func (r repository) Balances(ctx context.Context, lock bool) (balances []int64, err error) {
	query := r.client.Account.Query().Order(account.ByID())
	if lock {
		query.Where(func(s *entsql.Selector) { s.ForUpdate() })
	}
	err = query.Select(account.FieldBalance).Scan(ctx, &balances)
	return balances, err
}

// Credit is an update around which ent begins a transaction of its own.
func (r repository) Credit(ctx context.Context, id int64) error {
	return r.client.Account.UpdateOneID(int(id)).AddBalance(1).Exec(ctx)
}

// Transact nests through the first client, since that of a transaction refuses to.
func (r repository) Transact(ctx context.Context, fn func(recipe.Repository) error) error {
	tx, err := r.root.Tx(ctx)
	if err != nil {
		return err
	}
	return recipe.Ends(tx, func() error { return fn(repository{r.root, tx.Client()}) })
}

func TestInside(t *testing.T) {
	each(t, recipe.Following, func(t *testing.T, db *testdb.Target, client *model.Client) {
		recipe.Joins(t, db, transact(client, db.Dialect))
		recipe.RunsInside(t, db, repository{client, client})
	})
}

func TestDocs(t *testing.T) {
	target := testdb.New(t, "postgres/sql")
	target.Exec(t, `CREATE TABLE entries (id {autokey}, amount BIGINT)`)
	db := target.DB

	client := model.NewClient(model.Driver(entsql.OpenDB(dialect.Postgres, sqldb.OpenDB(db))))

	defer client.Close()
	recipe.Undone(t, target, func(ctx context.Context) error { return repository{client, client}.Add(ctx, 1) })
}
