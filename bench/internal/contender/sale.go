package contender

import (
	"context"
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/bench/internal/site"
	"github.com/rowlatch/rowlatch/idempotency"
)

// A sale is a checkout by rowlatch, on any handle.
type sale func(context.Context, *rowlatch.DB, Order) error

func checkout(open handle, sell sale) func(context.Context, *Instance) (Checkout, error) {
	return func(ctx context.Context, in *Instance) (Checkout, error) {
		db, err := open(ctx, in)
		return func(ctx context.Context, order Order) error { return sell(ctx, db, order) }, err
	}
}

// write makes the order's writes one by one.
func (o Order) write(ctx context.Context, tx *rowlatch.DB) error {
	for _, item := range o.Items {
		if err := site.Products.Update(ctx, tx, item.ID, rowlatch.Add("stock", -1), rowlatch.AtLeast("stock", 1)); err != nil {
			return err
		}
	}
	for i, item := range o.Items {
		err := site.Orders.Insert(ctx, tx, rowlatch.Set("id", o.ID+int64(i)), rowlatch.Set("sku", item.ID), rowlatch.Set("buyer", o.Buyer))
		if err != nil {
			return err
		}
	}
	return nil
}

func inTxSale(ctx context.Context, db *rowlatch.DB, order Order) error {
	return rowlatch.InTx(ctx, db, order.write)
}

// receipt is the result that an idempotent checkout stores.
type receipt struct{ Order int64 }

func (o Order) request() idempotency.Request {
	var body []byte
	for _, item := range o.Items {
		body = binary.BigEndian.AppendUint64(body, uint64(item.ID))
	}
	return idempotency.Request{Scope: "checkout", Key: strconv.FormatInt(o.ID, 10), Fingerprint: body}
}

// firstTime fails a replay, since no order is sent twice.
func firstTime(_ receipt, replayed bool, err error) error {
	if replayed {
		return errors.New("a new order was replayed")
	}
	return err
}

func doSale(ctx context.Context, db *rowlatch.DB, order Order) error {
	return firstTime(idempotency.Do(ctx, db, order.request(), func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
		return receipt{order.ID}, order.write(ctx, tx)
	}))
}
