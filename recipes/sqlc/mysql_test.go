package sqlc_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/recipes/sqlc/mysql"
	"github.com/rowlatch/rowlatch/sqldb"
)

func eachMySQL(t *testing.T, test func(t *testing.T, db *testdb.Target, queries *mysql.Queries)) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		create(t, db, "mysql/schema.sql")
		queries := mysql.New(db.Pool.SQL)
		_, err := queries.CreateAccount(t.Context(), mysql.CreateAccountParams{
			Owner: "a", Balance: 100, Plan: mysql.AccountsPlanFree, Settings: []byte(`{"k":1}`), Rate: sql.NullString{String: "0.0125", Valid: true},
		})
		recipe.Check(t, err)
		test(t, db, queries)
	}, testdb.Dialects(rowlatch.MySQL))
}

var mysqlEntry = mysql.AddEntryParams{AccountID: 1, Amount: -30}

func TestMySQLOwnTransaction(t *testing.T) {
	eachMySQL(t, func(t *testing.T, db *testdb.Target, queries *mysql.Queries) {
		recipe.Joins(t, db, func(ctx context.Context, work recipe.Work) error {
			tx, err := db.Pool.SQL.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			defer func() { _ = tx.Rollback() }()
			if err := queries.WithTx(tx).AddEntry(ctx, mysqlEntry); err != nil {
				return err
			}
			if err := work(ctx, sqldb.Wrap(tx, rowlatch.MySQL)); err != nil {
				return err
			}
			return tx.Commit()
		})
	})
}

func TestMySQLInTx(t *testing.T) {
	eachMySQL(t, func(t *testing.T, db *testdb.Target, _ *mysql.Queries) {
		queries := mysql.New(recipe.Following(t, db))
		recipe.Joins(t, db, func(ctx context.Context, work recipe.Work) error {
			return rowlatch.InTx(ctx, db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				if err := queries.AddEntry(ctx, mysqlEntry); err != nil {
					return err
				}
				return work(ctx, tx)
			})
		})
	})
}

func TestMySQLModel(t *testing.T) {
	eachMySQL(t, func(t *testing.T, db *testdb.Target, queries *mysql.Queries) {
		ctx := t.Context()
		store := recipe.Store[mysql.Account](t, recipe.Accounts)
		find := func(id int64) mysql.Account {
			a, err := queries.GetAccount(ctx, id)
			recipe.Check(t, err)
			return a
		}

		first, err := store.Get(ctx, db.DB, 1)
		recipe.Check(t, err)
		recipe.Same(t, "sqlc's row, read by rowlatch", first, find(1))

		second := first
		second.Address2 = sql.NullString{String: "2", Valid: true}
		second.ID, second.CreatedAt, second.AvatarUrl = 0, time.Time{}, sql.NullString{String: recipe.Text, Valid: true}
		recipe.Check(t, store.Insert(ctx, db.DB, &second))
		recipe.Same(t, "rowlatch's row, read by sqlc", find(second.ID), second)

		edit := find(1)
		edit.Plan, edit.Rate, edit.Settings = mysql.AccountsPlanPro, sql.NullString{}, []byte(`{"k":2}`)
		want := edit
		recipe.Check(t, store.Save(ctx, db.DB, &edit))
		got := find(1)
		recipe.SameJSON(t, got.Settings, `{"k":2}`)
		want.Version, want.Settings = 2, got.Settings
		recipe.Same(t, "the saved row", got, want)
	})
}
