package main

import (
	"os"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

// A checkout as the first version took it and answered it.
const (
	oldCart  = `{"customer":"c1","items":[{"product_id":1,"quantity":2}]}`
	oldOrder = `{"id":1,"customer":"c1","status":"unpaid","items":[{"product_id":1,"quantity":2,"price_cents":900}],` +
		`"total_cents":1800,"expires_at":"2037-01-01T00:00:00Z","version":1}`
)

func makeOldDatabase(t *testing.T, db *testdb.Target) {
	dialect, folder := goose.DialectPostgres, "postgres"
	switch db.Dialect {
	case rowlatch.MySQL:
		dialect, folder = goose.DialectMySQL, "mysql"
	case rowlatch.SQLite:
		dialect, folder = goose.DialectSQLite3, "sqlite"
	}
	provider, err := goose.NewProvider(dialect, db.SQL, os.DirFS("store/migrations/"+folder))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := provider.UpTo(t.Context(), 1); err != nil {
		t.Fatal(err)
	}
	if err := migrations.Up(t.Context(), db.SQL, db.Dialect); err != nil {
		t.Fatal(err)
	}
	db.Exec(t, `INSERT INTO products (name, price_cents, stock) VALUES ('Mug', 900, 8)`)
	db.Exec(t, `INSERT INTO orders (customer, status, total_cents, expires_at) VALUES ('c1', 'unpaid', 1800, '2037-01-01 00:00:00')`)
	db.Exec(t, `INSERT INTO order_items VALUES (1, 1, 2, 900)`)
}

func TestTheFirstVersionsDatabase(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		makeOldDatabase(t, db)
		c, _ := serve(t, dsnOf(db), testConfig())

		c.do("GET /orders/1", "").want(200, oldOrder)
		c.do("POST /orders", oldCart, "Idempotency-Key: old").want(400, "customer") // and so makes no second order
		c.wantStock(8)

		c.checkout("new", cart(2, "")).want(201, `"id":2,"customer":"c1"`)
		c.do("POST /orders/1/cancel", "").want(200, "cancelled")
		c.wantStock(8)
		checkBooks(t, db, 10)
	}, everyServer)
}

// MySQL commits a migration before goose has recorded it.
func TestMySQLMigrationsRunAgainAfterACrash(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		c, _ := serve(t, db.DSN, testConfig())
		c.addProduct(5)
		db.Exec(t, `DELETE FROM goose_db_version WHERE version_id > 0`)
		c, _ = serve(t, db.DSN, testConfig())
		c.checkout("k", cart(1, "")).want(201)
	}, testdb.Dialects(rowlatch.MySQL))
}
