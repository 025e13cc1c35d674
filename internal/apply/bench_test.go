package apply_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// BenchmarkCheckout is for profiles of the client. The comparisons are in the module bench.
func BenchmarkCheckout(b *testing.B) {
	for _, target := range []string{"postgres/pgx", "postgres/sql", "mysql/sql", "mariadb/sql", "sqlite/sql"} {
		for name, items := range map[string]int{"spread": 1000, "hot": 1} {
			b.Run(target+"/"+name, func(b *testing.B) { checkouts(b, testdb.New(b, target), items) })
		}
	}
}

func checkouts(b *testing.B, db *testdb.Target, items int) {
	const instances, workers = 4, 16
	db.Exec(b, "CREATE TABLE products (id BIGINT PRIMARY KEY, stock BIGINT NOT NULL)")
	db.Exec(b, "CREATE TABLE orders (id BIGINT PRIMARY KEY, sku BIGINT NOT NULL)")
	db.Exec(b, "INSERT INTO products WITH RECURSIVE s(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i < 999) SELECT i, 1000000000 FROM s")
	products, orders := rowlatch.Table{Name: "products"}, rowlatch.Table{Name: "orders"}
	var next atomic.Int64
	var sizes groupSizes
	var all sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	for range instances {
		fast := db.Open(b).DB.Observe(&sizes).Grouped()
		for range workers {
			all.Go(func() {
				for id := next.Add(1); id <= int64(b.N); id = next.Add(1) {
					sku := rand.IntN(items)
					if err := rowlatch.Apply(b.Context(), fast, products.UpdateOp(sku, rowlatch.Add("stock", -1), rowlatch.AtLeast("stock", 1)),
						orders.InsertOp(rowlatch.Set("id", id), rowlatch.Set("sku", sku))); err != nil {
						b.Error(err)
					}
				}
			})
		}
	}
	all.Wait()
	b.ReportMetric(float64(sizes.sum.Load())/float64(b.N), "calls/group")
}

type groupSizes struct{ sum atomic.Int64 }

func (*groupSizes) Start(ctx context.Context, _ rowlatch.Operation) context.Context { return ctx }

func (s *groupSizes) End(_ context.Context, _ rowlatch.Operation, out rowlatch.Outcome) {
	s.sum.Add(int64(out.Group))
}
