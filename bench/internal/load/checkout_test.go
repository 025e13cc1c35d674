package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/bench/internal/contender"
	"github.com/rowlatch/rowlatch/bench/internal/site"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// withCheckout is the contender with another way to check out. It keeps its stock where it did.
func withCheckout(c contender.Contender, checkout contender.Checkout) contender.Contender {
	c.Checkout = func(context.Context, *contender.Instance) (contender.Checkout, error) { return checkout, nil }
	return c
}

func TestWrongCheckoutsAreCaught(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		a := newArena(t, db)
		a.Site.Redis = testdb.RedisAddr(t)
		take := func(sku int64) string {
			return fmt.Sprintf("UPDATE products SET stock = stock - 1 WHERE sku = %d", sku)
		}
		record := func(o contender.Order) string {
			return fmt.Sprintf("INSERT INTO orders VALUES (%d, %d, 0)", o.ID, o.Items[0].ID)
		}
		whole := func(o contender.Order) []string { return []string{take(o.Items[0].ID), record(o)} }
		plain, lua := contender.Contender{}, contender.Named("lua")[0]
		for name, c := range map[string]struct {
			as         contender.Contender
			kind       Case
			statements func(contender.Order) []string
			answer     error
			want       error
		}{
			"a right one":             {plain, CheckoutSpread, whole, nil, nil},
			"no order":                {plain, CheckoutHot, func(o contender.Order) []string { return whole(o)[:1] }, nil, ErrDisagree},
			"no unit taken":           {plain, CheckoutHot, func(o contender.Order) []string { return whole(o)[1:] }, nil, ErrDisagree},
			"another item's unit":     {plain, CheckoutHot, func(o contender.Order) []string { return []string{take(2), record(o)} }, nil, ErrDisagree},
			"no unit taken in Redis":  {lua, CheckoutHot, whole, nil, ErrDisagree},
			"nothing written":         {plain, CheckoutHot, func(contender.Order) []string { return nil }, nil, ErrMiscounted},
			"part of a cart":          {plain, CheckoutCart, whole, nil, ErrMiscounted},
			"written without a lock":  {plain, CheckoutHot, whole, contender.ErrNoLock, ErrMiscounted},
			"sold with no stock":      {plain.OutOfStock(), CheckoutHot, whole, nil, ErrOversold},
			"refused and yet written": {plain.OutOfStock(), CheckoutHot, whole, contender.ErrSoldOut, ErrMiscounted},
		} {
			fleet := open(t, a, withCheckout(c.as, func(ctx context.Context, o contender.Order) error {
				for _, statement := range c.statements(o) {
					if _, err := a.Admin.ExecContext(ctx, statement); err != nil {
						return err
					}
				}
				return c.answer
			}), c.kind)
			if _, err := fleet.Run(t.Context(), time.Nanosecond); !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, expected %v", name, err, c.want)
			}
		}
	}, measured)
}

func TestEveryCheckoutRefusesASoldOutItem(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		shared := newArena(t, db)
		for _, c := range contender.All {
			if c.Checkout == nil || c.SoldOut || c.Tenfold {
				continue
			}
			t.Run(c.Name, func(t *testing.T) {
				a := shared
				if c.Needs == servers.Redis {
					a.Site.Redis = testdb.RedisAddr(t)
				}
				a.Shape.Instances, a.Shape.Workers = 1, 1
				round, err := open(t, a, c.OutOfStock(), CheckoutHot).Run(t.Context(), time.Nanosecond)
				must(t, errors.Join(err, round.Failure))
			})
		}
	}, measured)
}

func TestCartsHaveFiveItemsAndShareOne(t *testing.T) {
	f := &Fleet{kind: CheckoutCart, keys: make([]contender.Key, small.Keys)}
	f.Rename()
	carts := site.Units{}
	for range 100 {
		var skus []int64
		for _, item := range f.order(f.keys[0]).Items {
			skus = append(skus, item.ID)
			carts[item.ID]++
		}
		if !slices.IsSorted(skus) || len(slices.Compact(skus)) != 5 {
			t.Fatalf("a cart has the items %v", skus)
		}
	}
	for sku, n := range carts {
		if hot := sku == 11; hot != (n == 100) {
			t.Errorf("item %d is in %d of 100 carts", sku, n)
		}
	}
}

func TestNumberOfWorkers(t *testing.T) {
	c := inProcess(func(context.Context, contender.Key, func() error) error {
		time.Sleep(time.Millisecond) // past the end of the round, so that each worker makes one call
		return nil
	})
	alone := LockSpread
	alone.Alone = true
	for want, fleet := range map[int]*Fleet{
		60: open(t, Arena{Shape: small}, c.TimesTen(), LockSpread),
		1:  open(t, Arena{Shape: small}, c, alone),
	} {
		if round, err := fleet.Run(t.Context(), time.Nanosecond); err != nil || round.Calls != want {
			t.Errorf("got %d calls and %v, expected %d", round.Calls, err, want)
		}
	}
}

func TestFootprintCountsWhatAContenderHolds(t *testing.T) {
	const size = 64 << 20
	var kept []byte
	var once sync.Once
	c := inProcess(func(context.Context, contender.Key, func() error) error {
		once.Do(func() { kept = make([]byte, size) })
		return nil
	})
	// A sample can come before the first call on a loaded machine, so only some turn must show it.
	testdb.Eventually(t, "a footprint that has the contender's memory", func() bool {
		kept, once = nil, sync.Once{}
		f, err := Arena{Shape: small}.Footprint(t.Context(), LockSpread, c, brief)
		must(t, err)
		return f.Workers == 6 && len(kept) == size && f.Bytes > size*0.9 && f.Bytes < size*1.1
	})
}

func TestMySQLWithoutABinaryLogIsRefused(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		a := newArena(t, db)
		a.Admin.SetMaxOpenConns(1)
		_, err := a.Admin.ExecContext(t.Context(), "SET SESSION sql_log_bin = 0")
		must(t, err)
		if err := a.Site.RequireBinaryLog(t.Context(), a.Admin); !errors.Is(err, site.ErrNoBinaryLog) {
			t.Errorf("got %v, expected %v", err, site.ErrNoBinaryLog)
		}
	}, testdb.Only(testdb.MySQL))
}
