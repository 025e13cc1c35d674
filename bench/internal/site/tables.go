package site

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/migrations"
)

// The tables that the contenders write to.
var (
	// Counters is what jobs change. Besides these columns it has the counter, n.
	Counters = rowlatch.Table{Name: "counters", Key: []string{"id"}, Version: "version"}
	// Products has the stock of each item.
	Products = rowlatch.Table{Name: "products", Key: []string{"sku"}}
	// CheckedProducts is the same with CHECK (stock >= 0).
	CheckedProducts = rowlatch.Table{Name: "checked_products", Key: []string{"sku"}}
	// Orders has a row, with a sku and a buyer, for each unit sold.
	Orders = rowlatch.Table{Name: "orders", Key: []string{"id"}}
)

// SoldOut is the item that has no stock. The others have more than any run can sell.
const SoldOut = 1_000_000_000

// Prepare creates rowlatch's tables and those above. The counters and the items in stock are
// numbered from 1 to rows.
func (s Site) Prepare(ctx context.Context, admin *sql.DB, rows int) error {
	if err := migrations.Up(ctx, admin, s.Dialect); err != nil {
		return err
	}
	statements := []string{
		"CREATE TABLE counters (id BIGINT PRIMARY KEY, n BIGINT NOT NULL DEFAULT 0, version BIGINT NOT NULL DEFAULT 1)",
		"CREATE TABLE products (sku BIGINT PRIMARY KEY, stock BIGINT NOT NULL)",
		"CREATE TABLE checked_products (sku BIGINT PRIMARY KEY, stock BIGINT NOT NULL, CHECK (stock >= 0))",
		"CREATE TABLE orders (id BIGINT PRIMARY KEY, sku BIGINT NOT NULL, buyer BIGINT NOT NULL)",
	}
	const batch = 10_000
	for done := 0; done < rows; done += batch {
		values := make([]string, min(batch, rows-done))
		for i := range values {
			values[i] = fmt.Sprintf("(%d)", done+i+1)
		}
		statements = append(statements, "INSERT INTO counters (id) VALUES "+strings.Join(values, ","))
	}
	statements = append(statements,
		"INSERT INTO products SELECT id, 1000000000 FROM counters",
		fmt.Sprintf("INSERT INTO products VALUES (%d, 0)", SoldOut),
		"INSERT INTO checked_products SELECT sku, stock FROM products")
	if s.Dialect == rowlatch.Postgres {
		statements = append(statements, "VACUUM ANALYZE counters, products, checked_products")
	}
	for _, statement := range statements {
		if _, err := admin.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("prepare the tables: %w", err)
		}
	}
	return nil
}

// Units is a number of units for each item.
type Units map[int64]int64

// Stock reads the stock from a table of products.
func Stock(ctx context.Context, db *sql.DB, products rowlatch.Table) (Units, error) {
	return readUnits(ctx, db, "SELECT sku, stock FROM "+products.Name)
}

// Ordered counts the orders whose ids are from first to last.
func Ordered(ctx context.Context, db *sql.DB, first, last int64) (Units, error) {
	return readUnits(ctx, db, fmt.Sprintf("SELECT sku, COUNT(*) FROM orders WHERE id BETWEEN %d AND %d GROUP BY sku", first, last))
}

func readUnits(ctx context.Context, db *sql.DB, query string) (Units, error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	units := Units{}
	var sku, n int64
	for rows.Next() {
		if err := rows.Scan(&sku, &n); err != nil {
			return nil, err
		}
		units[sku] = n
	}
	return units, rows.Err()
}
