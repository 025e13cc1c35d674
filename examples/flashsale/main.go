// Command flashsale sells 1,000 units to 20,000 buyers. A quarter of them send
// their request twice, and a quarter try for four units. It sells exactly 1,000,
// gives nobody more than two, and takes no named lock.
//
//	go run ./examples/flashsale [DSN]
package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/examples/internal/demo"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/migrations"
)

func main() { demo.Main(crowd{units: 1000, buyers: 20000}.play) }

type crowd struct{ units, buyers int }

func (c crowd) play(ctx context.Context, s *demo.Stage) error {
	if s.DB.Dialect() == rowlatch.SQLite {
		s.SQL.SetMaxOpenConns(1) // SQLite has one writer, and the pool queues more fairly than it does
	}
	shop := sale{
		stock:  rowlatch.Table{Name: s.Name("stock")},
		shares: rowlatch.Table{Name: s.Name("shares"), Key: []string{"item", "buyer"}},
		orders: rowlatch.Table{Name: s.Name("orders")},
	}
	err := errors.Join(
		migrations.Up(ctx, s.SQL, s.DB.Dialect()),
		s.Create(ctx, shop.stock, "id BIGINT PRIMARY KEY, units BIGINT NOT NULL", fmt.Sprintf("(%d, %d)", item, c.units)),
		s.Create(ctx, shop.shares, "item BIGINT, buyer BIGINT, units BIGINT NOT NULL, PRIMARY KEY (item, buyer)", ""),
		s.Create(ctx, shop.orders, "id VARCHAR(26) PRIMARY KEY, buyer BIGINT NOT NULL", ""))
	if err != nil {
		return err
	}
	if err := c.rush(ctx, s, shop); err != nil {
		return err
	}
	return audit(ctx, s, shop)
}

// rush sends every request, 64 at a time, and a repeat right behind its original.
func (c crowd) rush(ctx context.Context, s *demo.Stage, shop sale) error {
	db := s.DB.Grouped() // the requests that are waiting at any moment share one commit
	var mu sync.Mutex
	answers := map[string]int{}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(64)
	click := func(buyer int, key string) error {
		replayed, err := false, idempotency.ErrInProgress
		for errors.Is(err, idempotency.ErrInProgress) { // as a client would after a 409
			_, replayed, err = shop.buy(ctx, db, key, buyer)
		}
		answer := "bought"
		switch {
		case errors.Is(err, errSoldOut), errors.Is(err, errLimit):
			answer = err.Error()
		case err != nil:
			return err
		case replayed:
			answer = "repeat"
		}
		mu.Lock()
		defer mu.Unlock()
		answers[answer]++
		return nil
	}
	for buyer := 0; buyer < c.buyers && ctx.Err() == nil; buyer++ {
		keys := []string{"a"}
		switch buyer % 4 {
		case 0:
			keys = []string{"a", "a"}
		case 1:
			keys = []string{"a", "b", "c", "d"}
		}
		for _, key := range keys {
			g.Go(func() error { return click(buyer, key) })
		}
	}
	if err := g.Wait(); err != nil {
		return err
	}
	s.Say("%d buyers: %d bought, %d repeats got the same receipt, %d requests were over the limit, %d came too late",
		c.buyers, answers["bought"], answers["repeat"], answers[errLimit.Error()], answers[errSoldOut.Error()])
	return nil
}

// audit reports what the tables say.
func audit(ctx context.Context, s *demo.Stage, shop sale) error {
	for _, line := range [][2]string{
		{"orders", "SELECT COUNT(*) FROM " + shop.orders.Name},
		{"units left", "SELECT units FROM " + shop.stock.Name},
		{"units counted against buyers", "SELECT SUM(units) FROM " + shop.shares.Name},
		{"most orders of one buyer", "SELECT MAX(n) FROM (SELECT COUNT(*) AS n FROM " + shop.orders.Name + " GROUP BY buyer) AS counts"},
	} {
		n, err := s.Int(ctx, line[1])
		if err != nil {
			return err
		}
		s.Say("%s: %d", line[0], n)
	}
	return nil
}
