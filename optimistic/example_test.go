package optimistic_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

type Product struct {
	ID      int64
	Stock   int
	Details map[string]any // a JSON column
	Version int64
}

var products = rowlatch.Table{Name: "products", Version: "version"}

func openShop() (*rowlatch.DB, func()) {
	pool, done := testdb.ExampleDB(
		`CREATE TABLE products (id INTEGER PRIMARY KEY, stock INT, details TEXT, version INT)`,
		`INSERT INTO products VALUES (1, 10, '{"colour": "red"}', 1)`)
	return pool.DB, done
}

func Example() {
	db, done := openShop()
	defer done()
	store, err := optimistic.NewStore[Product](products, optimistic.Config{})
	if err != nil {
		panic(err)
	}

	p, err := store.Update(context.Background(), db, 1, func(p *Product) error {
		p.Stock--
		p.Details["size"] = "M"
		return nil
	})
	fmt.Printf("%+v %v\n", p, err)
	// Output: {ID:1 Stock:9 Details:map[colour:red size:M] Version:2} <nil>
}

func ExampleStore_Save() {
	ctx := context.Background()
	db, done := openShop()
	defer done()
	store, err := optimistic.NewStore[Product](products, optimistic.Config{})
	if err != nil {
		panic(err)
	}

	// Two people open the same form.
	mine, err := store.Get(ctx, db, 1)
	if err != nil {
		panic(err)
	}
	theirs := mine

	mine.Stock, theirs.Stock = 20, 30
	fmt.Println(store.Save(ctx, db, &theirs))
	fmt.Println(store.Save(ctx, db, &mine))
	// Output:
	// <nil>
	// rowlatch: products id=1: version is 2, expected 1
}

func ExampleStore_Lock() {
	db, done := openShop()
	defer done()
	store, err := optimistic.NewStore[Product](products, optimistic.Config{})
	if err != nil {
		panic(err)
	}

	buy := func(cart ...any) error {
		return rowlatch.InTx(context.Background(), db, func(ctx context.Context, tx *rowlatch.DB) error {
			rows, err := store.Lock(ctx, tx, cart, rowlatch.AtLeast("stock", 6))
			for i := 0; i < len(rows) && err == nil; i++ {
				rows[i].Stock -= 6
				err = store.Save(ctx, tx, &rows[i])
			}
			return err
		})
	}
	fmt.Println(buy(1, 2))
	fmt.Println(buy(1))
	fmt.Println(buy(1))
	// Output:
	// rowlatch: products id=2: not found
	// <nil>
	// rowlatch: products id=1: stock is 4, expected at least 6
}

func ExampleStore_Next() {
	pool, done := testdb.ExampleDB(`CREATE TABLE mails (id INTEGER PRIMARY KEY, address TEXT, version INT)`,
		`INSERT INTO mails VALUES (1, 'ann@example.com', 1), (2, 'bob@example.com', 1), (3, 'eve@example.com', 1)`)
	defer done()
	type Mail struct {
		ID, Version int64
		Address     string
	}
	mails := rowlatch.Table{Name: "mails", Version: "version"}
	store, err := optimistic.NewStore[Mail](mails, optimistic.Config{})
	if err != nil {
		panic(err)
	}

	fmt.Println(rowlatch.InTx(context.Background(), pool.DB, func(ctx context.Context, tx *rowlatch.DB) error {
		batch, err := store.Next(ctx, tx, 2, rowlatch.OrderBy("id"))
		for i := 0; i < len(batch) && err == nil; i++ {
			fmt.Println("sending to", batch[i].Address)
			err = mails.Delete(ctx, tx, batch[i].ID)
		}
		return err
	}))
	// Output:
	// sending to ann@example.com
	// sending to bob@example.com
	// <nil>
}

func ExampleConfig_coalesce() {
	db, done := openShop()
	defer done()
	store, err := optimistic.NewStore[Product](products, optimistic.Config{Coalesce: true})
	if err != nil {
		panic(err)
	}

	errSoldOut := errors.New("sold out")
	var sold, refused atomic.Int64
	var buyers sync.WaitGroup
	for range 100 {
		buyers.Go(func() {
			_, err := store.Update(context.Background(), db, 1, func(p *Product) error {
				if p.Stock == 0 {
					return errSoldOut
				}
				p.Stock--
				return nil
			})
			if err == nil {
				sold.Add(1)
			} else if errors.Is(err, errSoldOut) {
				refused.Add(1)
			}
		})
	}
	buyers.Wait()
	fmt.Println(sold.Load(), "sold,", refused.Load(), "refused")
	// Output: 10 sold, 90 refused
}

func ExampleRetry() {
	pool, done := testdb.ExampleDB(`CREATE TABLE pages (id INT, views INT, version INT)`, `INSERT INTO pages VALUES (1, 0, 1)`)
	defer done()

	var views, version int
	err := optimistic.Retry(context.Background(), optimistic.Policy{}, func(ctx context.Context) error {
		if err := pool.SQL.QueryRowContext(ctx, `SELECT views, version FROM pages WHERE id = 1`).Scan(&views, &version); err != nil {
			return err
		}
		views++
		res, err := pool.SQL.ExecContext(ctx, `UPDATE pages SET views = ?, version = version + 1 WHERE id = 1 AND version = ?`, views, version)
		if err != nil {
			return err
		}
		if n, err := res.RowsAffected(); err != nil || n == 1 {
			return err
		}
		return optimistic.ErrConflict
	})
	fmt.Println(views, err)
	// Output: 1 <nil>
}
