package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/bench/internal/contender"
	"github.com/rowlatch/rowlatch/bench/internal/site"
)

// lastOrder is the greatest id that an order's row has been given. Ids only rise, so that the
// check finds a turn's orders without reading those of earlier turns.
var lastOrder atomic.Int64

func (f *Fleet) runCheckouts(ctx context.Context, duration time.Duration) (tally, error) {
	before, err := f.stock(ctx)
	if err != nil {
		return tally{}, err
	}
	first := lastOrder.Load() + 1
	var oversold atomic.Int64
	t := f.drive(ctx, duration, func(ctx context.Context, instance int, key contender.Key) error {
		err := f.checkouts[instance](ctx, f.order(key))
		switch {
		case f.soldOut && errors.Is(err, contender.ErrSoldOut):
			return nil
		case f.soldOut && err == nil:
			oversold.Add(1)
		}
		return err
	})
	if n := oversold.Load(); n > 0 {
		return t, fmt.Errorf("%w, %d times", ErrOversold, n)
	}
	t.settle()
	after, stockErr := f.stock(ctx)
	ordered, ordersErr := site.Ordered(ctx, f.arena.Admin, first, lastOrder.Load())
	if err := errors.Join(stockErr, ordersErr); err != nil {
		return t, err
	}
	sold, err := reconcile(before, after, ordered)
	if err != nil {
		return t, err
	}
	size, succeeded, doubtful := f.kind.items(), t.calls-t.failed, t.doubtful
	if f.soldOut {
		succeeded, doubtful = 0, 0
	}
	if sold < size*succeeded || sold > size*(succeeded+doubtful) || sold%size != 0 {
		return t, fmt.Errorf("%w: %d units were sold after %d checkouts of %d succeeded and %d may have", ErrMiscounted, sold, succeeded, size, doubtful)
	}
	return t, nil
}

// order makes an order for the item. A cart has the middle item in its place, so that this hot
// one is not always the first or the last to be locked, and others at random.
func (f *Fleet) order(item contender.Key) contender.Order {
	size := f.kind.items()
	items := append(make([]contender.Key, 0, size), item)
	if f.kind.Cart {
		items[0] = f.keys[len(f.keys)/2]
		for len(items) < size {
			if other := f.keys[rand.IntN(len(f.keys))]; !slices.Contains(items, other) {
				items = append(items, other)
			}
		}
		slices.SortFunc(items, func(a, b contender.Key) int { return cmp.Compare(a.ID, b.ID) })
	}
	return contender.Order{ID: lastOrder.Add(int64(size)) - int64(size) + 1, Buyer: rand.Int64N(1_000_000), Items: items}
}

// reconcile requires that each item's stock fell by its number of orders, and returns their sum.
func reconcile(before, after, ordered site.Units) (sold int, err error) {
	for _, items := range []site.Units{before, after, ordered} {
		for sku := range items {
			if fall := before[sku] - after[sku]; fall != ordered[sku] {
				return 0, fmt.Errorf("%w: the stock of item %d fell by %d, and it has %d new orders", ErrDisagree, sku, fall, ordered[sku])
			}
		}
	}
	for _, n := range ordered {
		sold += int(n)
	}
	return sold, nil
}
