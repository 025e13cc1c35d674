package drivers_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/lib/pq"
	"github.com/uptrace/bun/driver/pgdriver"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var users = rowlatch.Table{Name: "users"}

// each runs test on a pool of each driver.
func each(t *testing.T, test func(t *testing.T, db *testdb.Target, pool *sql.DB)) {
	t.Helper()
	for _, driver := range []string{"pq", "pgdriver"} {
		t.Run(driver, func(t *testing.T) {
			db := testdb.New(t, "postgres/sql")
			var pool *sql.DB
			if driver == "pq" {
				connector, err := pq.NewConnector(db.DSN)
				recipe.Is(t, err, nil)
				pool = sql.OpenDB(connector)
			} else {
				pool = sql.OpenDB(pgdriver.NewConnector(pgdriver.WithDSN(db.DSN), pgdriver.WithTimeout(testdb.Patience)))
			}
			defer pool.Close()
			test(t, db, pool)
		})
	}
}

func insert(ctx context.Context, h *rowlatch.DB, table rowlatch.Table, id int, email string) error {
	return table.Insert(ctx, h, rowlatch.Set("id", id), rowlatch.Set("email", email))
}

func TestDuplicatesAreNamed(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, pool *sql.DB) {
		recipe.NamesDuplicates(t, db, sqldb.Wrap(pool, db.Dialect))
	})
}

func TestDuplicateSparesATransactionOnAWrappedConnection(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, pool *sql.DB) {
		ctx := t.Context()
		c, err := pool.Conn(ctx)
		recipe.Is(t, err, nil)
		defer c.Close()
		h := sqldb.Wrap(c, db.Dialect)
		for i, kind := range []string{"", "DEFERRABLE"} { // the second allows no ON CONFLICT
			table := rowlatch.Table{Name: fmt.Sprint("users", i)}
			db.Exec(t, "CREATE TABLE "+table.Name+" (id BIGINT PRIMARY KEY, email TEXT UNIQUE "+kind+")")
			refused := func() {
				t.Helper()
				err := insert(ctx, h, table, 9, "a")
				if e, ok := errors.AsType[*rowlatch.ExistsError](err); !ok || e.Index != table.Name+"_email_key" {
					t.Errorf("got %v, want a duplicate email", err)
				}
			}
			recipe.Is(t, insert(ctx, h, table, 1, "a"), nil)
			refused()
			recipe.Is(t, rowlatch.InTx(ctx, h, func(ctx context.Context, tx *rowlatch.DB) error { return insert(ctx, tx, table, 2, "b") }), nil)

			func() {
				tx, err := c.BeginTx(ctx, nil)
				recipe.Is(t, err, nil)
				defer func() { _ = tx.Rollback() }()
				recipe.Is(t, insert(ctx, h, table, 3, "c"), nil)
				refused()
				// A transaction of rowlatch's own would end the user's.
				err = rowlatch.InTx(ctx, h, func(ctx context.Context, tx *rowlatch.DB) error { return insert(ctx, tx, table, 9, "a") })
				recipe.Same(t, "InTx is refused", err != nil && !errors.Is(err, rowlatch.ErrExists), true)
				recipe.Is(t, insert(ctx, h, table, 4, "d"), nil)
				recipe.Same(t, "the rows before the commit", db.Int(t, "SELECT COUNT(*) FROM "+table.Name), 2)
				recipe.Is(t, tx.Commit(), nil)
			}()
			recipe.Same(t, "the rows", db.String(t, "SELECT string_agg(email, '' ORDER BY id) FROM "+table.Name), "abcd")
		}
	})
}

func TestAbortedTransactionFailsForCertain(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, pool *sql.DB) {
		db.Exec(t, "CREATE TABLE users (id BIGINT PRIMARY KEY, email TEXT UNIQUE)")
		db.Exec(t, "INSERT INTO users VALUES (1, 'a')")
		h := sqldb.Wrap(pool, db.Dialect)
		swallowing := func(fail func(context.Context, *rowlatch.DB) error) error {
			return rowlatch.InTx(t.Context(), h, func(ctx context.Context, tx *rowlatch.DB) error {
				recipe.Is(t, insert(ctx, tx, users, 2, "b"), nil)
				recipe.Same(t, "the statement fails", fail(ctx, tx) != nil, true)
				return nil
			})
		}
		for _, err := range []error{
			swallowing(func(ctx context.Context, tx *rowlatch.DB) error {
				return users.Update(ctx, tx, 2, rowlatch.Set("email", "a"))
			}),
			swallowing(func(ctx context.Context, tx *rowlatch.DB) error {
				_, err := sqldb.Unwrap(tx).ExecContext(ctx, "UPDATE users SET email = 'a'")
				return err
			}),
		} {
			if err == nil || errors.Is(err, rowlatch.ErrUnknownOutcome) {
				t.Errorf("got %v, want a definite error", err)
			}
		}
		recipe.Same(t, "the rows", db.Int(t, "SELECT COUNT(*) FROM users"), 1)

		recipe.Is(t, swallowing(func(ctx context.Context, tx *rowlatch.DB) error { return insert(ctx, tx, users, 3, "a") }), nil)
		recipe.Same(t, "the rows after an insert's duplicate", db.Int(t, "SELECT COUNT(*) FROM users"), 2)
	})
}
