package sqlc_test

import (
	"context"
	"math/big"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/recipes/sqlc/postgres"
)

func eachPostgres(t *testing.T, test func(t *testing.T, db *testdb.Target, queries *postgres.Queries)) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		create(t, db, "postgres/schema.sql")
		if db.Server == testdb.PgBouncer {
			// In exec mode, sqlc's own []byte arguments would reach a JSON column as bytea.
			db.Pool = db.Open(t, testdb.Param("default_query_exec_mode", "cache_describe"))
		}
		queries := postgres.New(db.Pool.Pgx)
		_, err := queries.CreateAccount(t.Context(), postgres.CreateAccountParams{
			Owner: "a", Balance: 100, Plan: postgres.PlanFree, Tags: []string{"x"}, Settings: []byte(`{"k":1}`),
			PublicID: pgtype.UUID{Bytes: [16]byte{1}, Valid: true}, Rate: pgtype.Numeric{Int: big.NewInt(125), Exp: -4, Valid: true},
		})
		recipe.Check(t, err)
		test(t, db, queries)
	}, testdb.Only(testdb.AdapterPgx))
}

var postgresEntry = postgres.AddEntryParams{AccountID: 1, Amount: -30}

func TestPostgresOwnTransaction(t *testing.T) {
	eachPostgres(t, func(t *testing.T, db *testdb.Target, queries *postgres.Queries) {
		recipe.Joins(t, db, func(ctx context.Context, work recipe.Work) error {
			return pgx.BeginFunc(ctx, db.Pool.Pgx, func(tx pgx.Tx) error {
				if err := queries.WithTx(tx).AddEntry(ctx, postgresEntry); err != nil {
					return err
				}
				return work(ctx, pgxdb.Wrap(tx))
			})
		})
	})
}

func TestPostgresInTx(t *testing.T) {
	eachPostgres(t, func(t *testing.T, target *testdb.Target, _ *postgres.Queries) {
		db := target.DB
		recipe.Joins(t, target, func(ctx context.Context, work recipe.Work) error {
			return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
				queries := postgres.New(pgxdb.Unwrap(rowlatch.Current(ctx, db)))
				if err := queries.AddEntry(ctx, postgresEntry); err != nil {
					return err
				}
				return work(ctx, tx)
			})
		})
	})
}

func TestPostgresModel(t *testing.T) {
	eachPostgres(t, func(t *testing.T, db *testdb.Target, queries *postgres.Queries) {
		ctx := t.Context()
		store := recipe.Store[postgres.Account](t, recipe.Accounts)
		find := func(id int64) postgres.Account {
			a, err := queries.GetAccount(ctx, id)
			recipe.Check(t, err)
			return a
		}

		first, err := store.Get(ctx, db.DB, 1)
		recipe.Check(t, err)
		recipe.Same(t, "sqlc's row, read by rowlatch", first, find(1))

		second := first
		second.ID, second.CreatedAt, second.AvatarUrl = 0, pgtype.Timestamptz{}, pgtype.Text{String: recipe.Text, Valid: true}
		recipe.Check(t, store.Insert(ctx, db.DB, &second))
		recipe.Same(t, "rowlatch's row, read by sqlc", find(second.ID), second)

		edit := find(1)
		edit.Plan, edit.Tags, edit.Rate, edit.Settings = postgres.PlanPro, []string{"a,b", `"`}, pgtype.Numeric{}, []byte(`{"k":2}`)
		want := edit
		recipe.Check(t, store.Save(ctx, db.DB, &edit))
		got := find(1)
		recipe.SameJSON(t, got.Settings, `{"k":2}`)
		want.Version, want.Settings = 2, got.Settings
		recipe.Same(t, "the saved row", got, want)
	})
}
