package store

import (
	"context"
	"errors"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/statemachine"
)

// OrderStatus says how far an order has come.
type OrderStatus string

// The states of an order. The last two are closed: the stock and the coupon are back.
const (
	Unpaid    OrderStatus = "unpaid"
	Paid      OrderStatus = "paid"
	Shipped   OrderStatus = "shipped"
	Cancelled OrderStatus = "cancelled"
	Expired   OrderStatus = "expired"
)

var (
	orders      = rowlatch.Table{Name: "orders", Version: "version"}
	orderItems  = rowlatch.Table{Name: "order_items", Key: []string{"order_id", "product_id"}}
	orderRows   = must(optimistic.NewStore[Order](orders, optimistic.Config{}))
	orderStatus = must(statemachine.New(statemachine.Config[OrderStatus]{
		Table: orders, Column: "status",
		Transitions: map[OrderStatus][]OrderStatus{Unpaid: {Paid, Cancelled, Expired}, Paid: {Shipped}},
	}))

	errRepeat = refuse(WrongStatus, "the order has that status already")
)

// Order is a checked-out cart.
type Order struct {
	ID         int64       `json:"id"`
	Customer   string      `json:"customer"`
	Status     OrderStatus `json:"status"`
	Items      []Item      `json:"items" db:"-"`
	Coupon     *string     `json:"coupon,omitempty"`
	TotalCents int64       `json:"total_cents"`
	ExpiresAt  time.Time   `json:"expires_at"` // unless it is paid by then
	Version    int64       `json:"version"`
}

// Item is a line of an order, with the price of one unit at checkout.
type Item struct {
	Line
	PriceCents int64 `json:"price_cents"`
}

// Order returns one order.
func (s *Store) Order(ctx context.Context, id int64) (Order, error) {
	order, err := orderRows.Get(ctx, s.db(ctx), id)
	if err != nil {
		return Order{}, err
	}
	order.ExpiresAt = order.ExpiresAt.UTC()
	order.Items, err = queryAll(ctx, s.db(ctx),
		func(i *Item) []any { return []any{&i.ProductID, &i.Quantity, &i.PriceCents} },
		`SELECT product_id, quantity, price_cents FROM order_items WHERE order_id = $1 ORDER BY product_id`, id)
	return order, err
}

// Move pays, cancels or ships an order. A repeat succeeds and changes nothing,
// so a client that got no answer can simply ask again.
func (s *Store) Move(ctx context.Context, id int64, to OrderStatus) (Order, error) {
	order, err := transact(ctx, s, func(ctx context.Context) (Order, error) { return s.move(ctx, id, to) })
	if errors.Is(err, errRepeat) {
		return s.Order(ctx, id)
	}
	return order, err
}

// move changes an order's status, in its caller's transaction. Of the callers that race to pay, cancel or expire
// an order, one gets past the transition, and the rest commits with it: that is why stock comes back exactly once.
func (s *Store) move(ctx context.Context, id int64, to OrderStatus) (Order, error) {
	var guards []rowlatch.Clause
	if to == Paid {
		guards = append(guards, rowlatch.Greater("expires_at", rowlatch.Now()))
	}
	err := orderStatus.Transition(ctx, s.db(ctx), id, to, guards...)
	wrong, isWrong := errors.AsType[*statemachine.TransitionError[OrderStatus]](err)
	switch {
	case err == nil:
		return s.settle(ctx, id)
	case errors.Is(err, statemachine.ErrAlready):
		err = errRepeat
	case isWrong:
		err = refuse(WrongStatus, "order %d is %s, and cannot become %s", id, wrong.Found, to)
	case errors.Is(err, rowlatch.ErrCondition):
		err = refuse(Overdue, "the time to pay order %d is over", id)
	}
	return Order{}, err
}

// settle writes all that follows from the status that an order has just been given.
func (s *Store) settle(ctx context.Context, id int64) (Order, error) {
	order, err := s.Order(ctx, id)
	if err != nil {
		return Order{}, err
	}
	ops, coupon := []rowlatch.Op{announce(order)}, Used
	if order.Status == Cancelled || order.Status == Expired {
		coupon = Issued
		for _, item := range order.Items {
			ops = append(ops, allProducts.UpdateOp(item.ProductID, rowlatch.Add("stock", item.Quantity)))
		}
	}
	if order.Coupon != nil && order.Status != Shipped {
		ops = append(ops, couponStatus.TransitionOp(*order.Coupon, coupon))
	}
	return order, rowlatch.Apply(ctx, s.db(ctx), ops...)
}
