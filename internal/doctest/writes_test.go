package doctest

import (
	"errors"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestGuardedWrites(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		ctx, db, errTooLittle := t.Context(), target.DB, errors.New("too little")
		withdraw := func(amount int64) (int64, error) {
			accounts := rowlatch.Table{Name: "accounts"} // Its key is the column "id".

			var left int64
			err := accounts.Update(ctx, db, 42,
				rowlatch.Add("balance", -amount), rowlatch.AtLeast("balance", amount),
				rowlatch.Returning("balance", &left))
			if errors.Is(err, rowlatch.ErrCondition) {
				return 0, errTooLittle // Nothing was written.
			}
			return left, err
		}
		left, err := withdraw(70)
		must(t, err)
		same(t, left, 30)
		_, err = withdraw(70)
		is(t, err, errTooLittle)
		wantBalance(t, target, 30)
	})
}

func TestApply(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		target.Exec(t, `CREATE TABLE products (id BIGINT PRIMARY KEY, stock BIGINT NOT NULL)`)
		target.Exec(t, `CREATE TABLE orders (id BIGINT PRIMARY KEY, sku BIGINT NOT NULL)`)
		target.Exec(t, `INSERT INTO products VALUES (7, 3)`)
		ctx, db, errSoldOut := t.Context(), target.DB, errors.New("sold out")
		buy := func(id, sku, n int64) error {
			products, orders := rowlatch.Table{Name: "products"}, rowlatch.Table{Name: "orders"}
			fast := db.Grouped() // It uses the same pool, and needs no closing.

			err := rowlatch.Apply(ctx, fast,
				products.UpdateOp(sku, rowlatch.Add("stock", -n), rowlatch.AtLeast("stock", n)),
				orders.InsertOp(rowlatch.Set("id", id), rowlatch.Set("sku", sku)))
			if refused, ok := errors.AsType[*rowlatch.OpError](err); ok && refused.Index == 0 && errors.Is(err, rowlatch.ErrCondition) {
				return errSoldOut // No order was stored.
			}
			return err
		}
		must(t, buy(1, 7, 2))
		is(t, buy(2, 7, 2), errSoldOut)
		is(t, buy(1, 7, 1), rowlatch.ErrExists)
		same(t, target.Int(t, `SELECT stock FROM products`), 1)
		same(t, target.Int(t, `SELECT COUNT(*) FROM orders`), 1)
	})
}

func TestYourTables(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		target.Exec(t, `CREATE TABLE stock (shop BIGINT, sku VARCHAR(20), units BIGINT NOT NULL, version BIGINT, deleted_at {timestamp}, PRIMARY KEY (shop, sku))`)
		target.Exec(t, `INSERT INTO stock VALUES (7, 'tea', 1, 1, NULL)`)
		ctx, db := t.Context(), target.DB
		restock := func() error {
			stock := rowlatch.Table{
				Name:    "stock",                                          // Schema can go with it.
				Key:     []string{"shop", "sku"},                          // The default is "id".
				Version: "version",                                        // Optional: every write through rowlatch adds 1.
				Scope:   []rowlatch.Clause{rowlatch.IsNull("deleted_at")}, // Optional: other rows count as missing.
			}
			return stock.Update(ctx, db, rowlatch.Key{7, "tea"}, rowlatch.Add("units", 12))
		}
		must(t, restock())
		target.Exec(t, `UPDATE stock SET deleted_at = CURRENT_TIMESTAMP`)
		is(t, restock(), rowlatch.ErrNotFound)
		same(t, target.Int(t, `SELECT units FROM stock WHERE version = 2`), 13)
	})
}
