package contender

import (
	"context"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/bench/internal/site"
	"github.com/rowlatch/rowlatch/idempotency"
)

// ops declares the writes of [Order.write].
func (o Order) ops(products rowlatch.Table) []rowlatch.Op {
	ops := make([]rowlatch.Op, 0, 2*len(o.Items))
	for _, item := range o.Items {
		ops = append(ops, products.UpdateOp(item.ID, rowlatch.Add("stock", -1), rowlatch.AtLeast("stock", 1)))
	}
	for i, item := range o.Items {
		ops = append(ops, site.Orders.InsertOp(rowlatch.Set("id", o.ID+int64(i)), rowlatch.Set("sku", item.ID), rowlatch.Set("buyer", o.Buyer)))
	}
	return ops
}

func applySale(products rowlatch.Table) sale {
	return func(ctx context.Context, db *rowlatch.DB, order Order) error {
		return rowlatch.Apply(ctx, db, order.ops(products)...)
	}
}

func idempotentSale(ctx context.Context, db *rowlatch.DB, order Order) error {
	return firstTime(idempotency.Apply(ctx, db, order.request(), receipt{order.ID}, order.ops(site.Products)))
}
