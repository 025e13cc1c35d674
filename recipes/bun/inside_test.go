package bun_test

import (
	"context"
	"testing"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/sqldb"
)

type repository struct{ orm bun.IDB }

func (r repository) Add(ctx context.Context, amounts ...int64) error {
	var entries []Entry
	for _, amount := range amounts {
		entries = append(entries, Entry{AccountID: 1, Amount: amount})
	}
	_, err := r.orm.NewInsert().Model(&entries).Exec(ctx)
	return err
}

func (r repository) Balances(ctx context.Context, lock bool) (balances []int64, err error) {
	query := r.orm.NewSelect().Model((*Account)(nil)).Column("balance").Order("id")
	if lock {
		err = query.For("UPDATE").Scan(ctx, &balances)
	} else {
		_, err = query.Limit(10).ScanAndCount(ctx, &balances) // sends two queries at once
	}
	return balances, err
}

func (r repository) Credit(ctx context.Context, id int64) error {
	_, err := r.orm.NewUpdate().Model((*Account)(nil)).Set("balance = balance + 1").Where("id = ?", id).Exec(ctx)
	return err
}

func (r repository) Transact(ctx context.Context, fn func(recipe.Repository) error) error {
	return r.orm.RunInTx(ctx, nil, func(_ context.Context, tx bun.Tx) error { return fn(repository{tx}) })
}

func TestInside(t *testing.T) {
	each(t, recipe.Following, func(t *testing.T, db *testdb.Target, orm *bun.DB) {
		recipe.Joins(t, db, transact(orm, db.Dialect))
		recipe.RunsInside(t, db, repository{orm})
	})
}

func TestDocs(t *testing.T) {
	target := testdb.New(t, "postgres/sql")
	db := target.DB

	orm := bun.NewDB(sqldb.OpenDB(db), pgdialect.New())

	defer orm.Close()
	setUp(t, orm)
	recipe.Undone(t, target, func(ctx context.Context) error { return repository{orm}.Add(ctx, 1) })
}
