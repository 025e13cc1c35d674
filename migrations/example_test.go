package migrations_test

import (
	"context"
	"fmt"
	"log"

	"github.com/pressly/goose/v3"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

func Example() {
	ctx := context.Background()
	db, done := testdb.ExampleDB(`CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER)`)
	defer done()
	accounts := rowlatch.Table{Name: "accounts", Version: "version"}

	fmt.Println(migrations.Verify(ctx, db.SQL, rowlatch.SQLite, accounts))
	if err := migrations.Up(ctx, db.SQL, rowlatch.SQLite); err != nil {
		log.Fatal(err)
	}
	if err := migrations.AddColumns(ctx, db.SQL, rowlatch.SQLite, accounts); err != nil {
		log.Fatal(err)
	}
	fmt.Println(migrations.Verify(ctx, db.SQL, rowlatch.SQLite, accounts))
	// Output:
	// rowlatch: accounts: column version of Table.Version does not exist: add it with migrations.AddColumns, or with `rowlatch add-columns`
	// <nil>
}

func ExampleGoose() {
	db, done := testdb.ExampleDB(`CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER)`)
	defer done()

	m, err := migrations.Goose(20260101, rowlatch.SQLite, rowlatch.Table{Name: "accounts", Version: "version"})
	if err != nil {
		log.Fatal(err)
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db.SQL, nil /* your .sql files */, goose.WithGoMigrations(m))
	if err != nil {
		log.Fatal(err)
	}
	applied, err := provider.Up(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(applied[0].Source.Version)
	// Output: 20260101
}

func ExampleSQL() {
	up, _, err := migrations.SQL(rowlatch.Postgres, rowlatch.Table{Name: "accounts", Version: "version"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(up)
	// Output:
	// DO $$
	// BEGIN
	// SET LOCAL lock_timeout = '500ms';
	// ALTER TABLE "accounts" ADD COLUMN "version" BIGINT NOT NULL DEFAULT 1;
	// END
	// $$;
}
