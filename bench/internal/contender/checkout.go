package contender

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/bench/internal/site"
)

// CartSize is the number of items in an order that has more than one.
const CartSize = 5

// ErrSoldOut is how every contender refuses an order for an item that has no stock.
var ErrSoldOut = rowlatch.ErrCondition

// Order asks for one unit of each of its items.
type Order struct {
	ID    int64 // of the first item's row in [site.Orders]; the others follow on
	Buyer int64
	Items []Key // one or [CartSize], all different, in ascending order
}

// Checkout takes the order's units from the stock, and inserts its rows.
type Checkout func(ctx context.Context, order Order) error

// Stock reads how much is left of every item.
type Stock func(ctx context.Context) (site.Units, error)

// OpenStock returns the reader of the stock that the contender sells from. Call it once for all
// the instances, before any sells. admin reaches the site's database.
func (c Contender) OpenStock(ctx context.Context, in *Instance, admin *sql.DB) (Stock, error) {
	open := c.stock
	if open == nil {
		open = stockIn(site.Products)
	}
	return open(ctx, in, admin)
}

type openStock func(context.Context, *Instance, *sql.DB) (Stock, error)

func stockIn(products rowlatch.Table) openStock {
	return func(_ context.Context, _ *Instance, admin *sql.DB) (Stock, error) {
		return func(ctx context.Context) (site.Units, error) { return site.Stock(ctx, admin, products) }, nil
	}
}

// shop is the SQL of a checkout that a user would write without rowlatch, on the driver's own API.
type shop interface {
	// sell is one transaction: a guarded UPDATE for each item, and then record's INSERT.
	sell(ctx context.Context, order Order) error
	// record inserts the order's rows with one statement.
	record(ctx context.Context, order Order) error
}

func (in *Instance) shop(ctx context.Context) (shop, error) {
	if in.site.Dialect == rowlatch.MySQL {
		return in.mysqlShop(ctx)
	}
	return in.pgxShop(ctx)
}

// insertOrders returns the INSERT for each size of order. It takes [Order.values].
func insertOrders(placeholder func(n int) string) map[int]string {
	inserts := map[int]string{}
	for _, size := range []int{1, CartSize} {
		rows := make([]string, size)
		for i := range rows {
			rows[i] = fmt.Sprintf("(%s, %s, %s)", placeholder(3*i+1), placeholder(3*i+2), placeholder(3*i+3))
		}
		inserts[size] = "INSERT INTO orders (id, sku, buyer) VALUES " + strings.Join(rows, ", ")
	}
	return inserts
}

func (o Order) values() []any {
	values := make([]any, 0, 3*len(o.Items))
	for i, item := range o.Items {
		values = append(values, o.ID+int64(i), item.ID, o.Buyer)
	}
	return values
}

// redsyncCheckout holds each item's lock around the transaction, and no connection while it waits.
func redsyncCheckout(ctx context.Context, in *Instance) (Checkout, error) {
	lock, err := redsyncLock(ctx, in)
	if err != nil {
		return nil, err
	}
	shop, err := in.shop(ctx)
	var sell func(context.Context, Order, []Key) error
	sell = func(ctx context.Context, order Order, unlocked []Key) error {
		if len(unlocked) == 0 {
			return shop.sell(ctx, order)
		}
		return lock(ctx, unlocked[0], func() error { return sell(ctx, order, unlocked[1:]) })
	}
	return func(ctx context.Context, order Order) error { return sell(ctx, order, order.Items) }, err
}
