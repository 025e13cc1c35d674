package sqlx_test

import (
	"context"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/sqldb"
)

type repository struct {
	x  *sqlx.DB
	on interface {
		sqlx.ExtContext
		sqlx.PreparerContext
	}
}

func (r repository) Add(ctx context.Context, amounts ...int64) error {
	var entries []struct{ Amount int64 }
	for _, amount := range amounts {
		entries = append(entries, struct{ Amount int64 }{amount})
	}
	_, err := sqlx.NamedExecContext(ctx, r.on, `INSERT INTO entries (account_id, amount) VALUES (1, :amount)`, entries)
	return err
}

func (r repository) Balances(ctx context.Context, lock bool) (balances []int64, err error) {
	err = sqlx.SelectContext(ctx, r.on, &balances, `SELECT balance FROM accounts ORDER BY id`+map[bool]string{true: " FOR UPDATE"}[lock])
	return balances, err
}

func (r repository) Credit(ctx context.Context, id int64) error {
	s, err := sqlx.PreparexContext(ctx, r.on, r.on.Rebind(`UPDATE accounts SET balance = balance + 1 WHERE id = ?`))
	if err != nil {
		return err
	}
	defer s.Close()
	_, err = s.ExecContext(ctx, id)
	return err
}

// Transact nests by beginning again, since a *sqlx.Tx cannot.
func (r repository) Transact(ctx context.Context, fn func(recipe.Repository) error) error {
	tx, err := r.x.BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	return recipe.Ends(tx, func() error { return fn(repository{r.x, tx}) })
}

func TestInside(t *testing.T) {
	each(t, recipe.Following, func(t *testing.T, db *testdb.Target, x *sqlx.DB) {
		recipe.Joins(t, db, transact(x, db.Dialect))
		recipe.RunsInside(t, db, repository{x, x})
	})
}

func TestDocs(t *testing.T) {
	target := testdb.New(t, "postgres/sql")
	target.Exec(t, `CREATE TABLE entries (account_id BIGINT, amount BIGINT)`)
	db := target.DB

	x := sqlx.NewDb(sqldb.OpenDB(db), "pgx")

	defer x.Close()
	recipe.Undone(t, target, func(ctx context.Context) error { return repository{x, x}.Add(ctx, 1) })
}
