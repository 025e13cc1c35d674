package river_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// enqueue inserts a job in the transaction that ctx is inside, or by itself if there is none.
func enqueue(ctx context.Context, db *rowlatch.DB, jobs *river.Client[pgx.Tx], args river.JobArgs) (err error) {
	if tx, ok := pgxdb.Unwrap(rowlatch.Current(ctx, db)).(pgx.Tx); ok {
		_, err = jobs.InsertTx(ctx, tx, args, nil)
	} else {
		_, err = jobs.Insert(ctx, args, nil)
	}
	return err
}

type receipt struct {
	Name string `json:"name"`
}

func (receipt) Kind() string { return "receipt" }

func TestJobCommitsWithTheWrite(t *testing.T) {
	db, ctx := testdb.New(t, "postgres/pgx"), t.Context()
	db.Exec(t, `CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL, version BIGINT NOT NULL)`)
	db.Exec(t, `INSERT INTO accounts VALUES (1, 60, 1)`)
	recipe.Check(t, migrations.Up(ctx, db.SQL, db.Dialect))
	driver := riverpgxv5.New(db.Pool.Pgx)
	migrator, err := rivermigrate.New(driver, nil)
	recipe.Check(t, err)
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	recipe.Check(t, err)
	jobs, err := river.NewClient(driver, &river.Config{})
	recipe.Check(t, err)

	pay := func(name string) recipe.Work {
		return func(ctx context.Context, tx *rowlatch.DB) error {
			recipe.Check(t, enqueue(ctx, db.DB, jobs, receipt{name}))
			return recipe.Withdraw(ctx, tx)
		}
	}
	once := func(key string) error {
		_, _, err := idempotency.Do(ctx, db.DB, idempotency.Request{Scope: "u", Key: key}, func(ctx context.Context, tx *rowlatch.DB) (bool, error) {
			return true, pay(key)(ctx, tx)
		})
		return err
	}
	recipe.Check(t, rowlatch.InTx(ctx, db.DB, pay("InTx")))
	recipe.Check(t, once("Do"))
	recipe.Check(t, once("Do"))
	recipe.Is(t, rowlatch.InTx(ctx, db.DB, pay("refused InTx")), rowlatch.ErrCondition)
	recipe.Is(t, once("refused Do"), rowlatch.ErrCondition)
	recipe.Check(t, rowlatch.InTx(ctx, db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
		recipe.Is(t, rowlatch.InTx(ctx, tx, pay("refused savepoint")), rowlatch.ErrCondition)
		return nil
	}))
	recipe.Check(t, enqueue(ctx, db.DB, jobs, receipt{"alone"}))
	recipe.Same(t, "jobs", testdb.Column[string](t, db, `SELECT args->>'name' FROM river_job ORDER BY id`), []string{"InTx", "Do", "alone"})
}
