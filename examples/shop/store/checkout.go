package store

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch"
)

// Cart is what a customer asks for.
type Cart struct {
	Customer string `json:"-"`
	Items    []Line `json:"items"`
	Coupon   string `json:"coupon,omitempty"`
}

// Line is a number of units of one product.
type Line struct {
	ProductID int64 `json:"product_id"`
	Quantity  int64 `json:"quantity"`
}

// clean checks the cart and gives it one line for each product, by ascending id.
func (c Cart) clean() (Cart, error) {
	c.Customer = strings.TrimSpace(c.Customer)
	err := cmp.Or(checkText("customer", c.Customer), checkRange("the number of items", int64(len(c.Items)), 1, maxLines))
	if err == nil && c.Coupon != "" {
		c.Coupon, err = cleanCode(c.Coupon)
	}
	units := map[int64]int64{}
	for _, line := range c.Items {
		units[line.ProductID] += line.Quantity
		err = cmp.Or(err, checkRange("quantity", line.Quantity, 1, maxQuantity),
			checkRange("the quantity of one product", units[line.ProductID], 1, maxQuantity))
	}
	c.Items = nil
	for _, id := range slices.Sorted(maps.Keys(units)) {
		c.Items = append(c.Items, Line{ProductID: id, Quantity: units[id]})
	}
	return c, err
}

// Checkout places an order. The coupon, the stock, the order and its event commit together or not at all.
func (s *Store) Checkout(ctx context.Context, cart Cart) (Order, error) {
	cart, err := cart.clean()
	if err != nil {
		return Order{}, err
	}
	return transact(ctx, s, func(ctx context.Context) (Order, error) {
		order, err := s.price(ctx, cart)
		if err != nil {
			return Order{}, err
		}
		// The deadline is set and tested by the database's clock, which all instances share.
		if err := orderRows.Insert(ctx, s.db(ctx), &order, rowlatch.Set("expires_at", rowlatch.Now().Plus(s.config.PayWithin))); err != nil {
			return Order{}, err
		}
		order.ExpiresAt = order.ExpiresAt.UTC()
		ops := []rowlatch.Op{announce(order)}
		for _, item := range order.Items {
			ops = append(ops,
				products.UpdateOp(item.ProductID, rowlatch.Add("stock", -item.Quantity), rowlatch.AtLeast("stock", item.Quantity)),
				orderItems.InsertOp(rowlatch.Set("order_id", order.ID), rowlatch.Set("product_id", item.ProductID),
					rowlatch.Set("quantity", item.Quantity), rowlatch.Set("price_cents", item.PriceCents)))
		}
		return order, rowlatch.Apply(ctx, s.db(ctx), ops...)
	})
}

// price makes an order of the cart. It holds the coupon and locks the products,
// so the prices and the stock that it has seen stand until the commit.
func (s *Store) price(ctx context.Context, cart Cart) (order Order, err error) {
	order = Order{Customer: cart.Customer, Status: Unpaid}
	var discount int64
	if cart.Coupon != "" {
		order.Coupon = &cart.Coupon
		if discount, err = s.holdCoupon(ctx, cart.Coupon); err != nil {
			return Order{}, err
		}
	}
	var ids []any
	for _, line := range cart.Items {
		ids = append(ids, line.ProductID)
	}
	rows, err := productRows.Lock(ctx, s.db(ctx), ids)
	if missing, ok := errors.AsType[*rowlatch.NotFoundError](err); ok {
		return Order{}, refuse(Invalid, "there is no product %v", missing.Row.Values[0])
	}
	for i, p := range rows {
		line := cart.Items[i]
		if p.Stock < line.Quantity {
			return Order{}, refuse(OutOfStock, "product %d has %d in stock, and %d were asked for", p.ID, p.Stock, line.Quantity)
		}
		order.Items = append(order.Items, Item{line, p.PriceCents})
		order.TotalCents += p.PriceCents * line.Quantity
	}
	order.TotalCents = max(order.TotalCents-discount, 0)
	return order, err
}
