package sqlx_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

type Account struct {
	ID      int64          `db:"id"`
	Name    string         `db:"owner"`
	Balance int64          `db:"balance"`
	Note    sql.NullString `db:"note"`
	Cached  string         `db:"-"`
	Audit
}

type Audit struct {
	SeenAt  *time.Time `db:"seen_at"`
	Version int64      `db:"version"`
}

func each(t *testing.T, on recipe.Pool, test func(t *testing.T, db *testdb.Target, x *sqlx.DB)) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE accounts (id {autokey}, owner TEXT NOT NULL, balance BIGINT NOT NULL,
			note TEXT, seen_at {timestamp}, version BIGINT NOT NULL DEFAULT 1)`)
		db.Exec(t, `CREATE TABLE entries (account_id BIGINT NOT NULL, amount BIGINT NOT NULL)`)
		x := sqlx.NewDb(on(t, db), db.Driver())
		_, err := x.NamedExec(`INSERT INTO accounts (owner, balance, seen_at) VALUES (:owner, :balance, :seen_at)`,
			Account{Name: "a", Balance: 100, Audit: Audit{SeenAt: new(time.Now())}})
		recipe.Check(t, err)
		test(t, db, x)
	}, testdb.Only(testdb.AdapterSQL))
}

func transact(x *sqlx.DB, dialect rowlatch.Dialect) recipe.Transact {
	return func(ctx context.Context, work recipe.Work) error {
		return repository{x, x}.Transact(ctx, func(r recipe.Repository) error {
			if err := r.Add(ctx, -30); err != nil {
				return err
			}
			return work(ctx, sqldb.WrapTx(r.(repository).on.(*sqlx.Tx), dialect))
		})
	}
}

func TestTransaction(t *testing.T) {
	each(t, recipe.Plain, func(t *testing.T, db *testdb.Target, x *sqlx.DB) { recipe.Joins(t, db, transact(x, db.Dialect)) })
}

func TestModel(t *testing.T) {
	each(t, recipe.Following, func(t *testing.T, target *testdb.Target, x *sqlx.DB) {
		ctx, db := t.Context(), sqldb.Wrap(x.DB, target.Dialect)
		store := recipe.Store[Account](t, recipe.Accounts)
		find := func(id int64) (a Account) {
			recipe.Check(t, x.Get(&a, x.Rebind(`SELECT * FROM accounts WHERE id = ?`), id))
			return a
		}

		first, err := store.Get(ctx, db, 1)
		recipe.Check(t, err)
		recipe.Same(t, "sqlx's row, read by rowlatch", first, find(1))

		second := Account{Name: recipe.Text, Note: sql.NullString{String: "n", Valid: true}, Audit: Audit{SeenAt: new(time.Now())}}
		recipe.Check(t, store.Insert(ctx, db, &second))
		recipe.Same(t, "rowlatch's row, read by sqlx", find(second.ID), second)

		second.Note, second.SeenAt = sql.NullString{}, nil
		recipe.Check(t, store.Save(ctx, db, &second))
		recipe.Same(t, "the saved row", find(second.ID), Account{ID: second.ID, Name: recipe.Text, Audit: Audit{Version: 2}})
	})
}
