package main

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/examples/shop/store"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestOrderStates(t *testing.T) {
	eachShop(t, func(t *testing.T, db *testdb.Target, c client) {
		c.addProduct(20)
		c.addCoupon("FIVE")

		order := c.checkout("a", cart(2, "FIVE")).want(201).location()
		c.do("POST "+order+"/ship", "").want(409, "is unpaid")
		race(6, func(int) response { return c.do("POST "+order+"/cancel", "").want(200, "cancelled") })
		c.do("POST "+order+"/pay", "").want(409, "is cancelled")
		c.wantStock(20)

		// A late repeat of the cancellation must not free the next order's coupon.
		next := c.checkout("b", cart(2, "FIVE")).want(201).location()
		c.do("POST "+order+"/cancel", "").want(200)
		c.do("GET /coupons/five", "").want(200, "held")
		paid := c.do("POST "+next+"/pay", "").want(200, `"paid"`)
		c.do("POST "+next+"/pay", "").want(200, paid.body)
		c.do("POST "+next+"/cancel", "").want(409, "is paid")
		c.do("POST "+next+"/ship", "").want(200, "shipped")
		c.do("GET /coupons/five", "").want(200, "used")

		for i := range 5 {
			order := c.checkout(fmt.Sprint(i), cart(1, "")).want(201).location()
			counts := race(2, func(i int) response { return c.do("POST "+order+[]string{"/pay", "/cancel"}[i], "") })
			if counts[200] != 1 || counts[409] != 1 {
				t.Errorf("pay against cancel: %v, want one 200 and one 409", counts)
			}
		}
		checkBooks(t, db, 20)
	})
}

func TestPayments(t *testing.T) {
	eachShop(t, func(t *testing.T, db *testdb.Target, c client) {
		c.addProduct(20)
		c.addCoupon("FIVE")

		// The refusal stands, although the order that it names exists by the time of the repeat.
		early := c.do("POST /payments", payment("early", 1, 1300)).want(200, `"accepted":false`, "no such order")
		c.checkout("a", cart(2, "FIVE")).want(201).wantHeader("Location", "/orders/1")
		c.do("POST /payments", payment("early", 1, 1300)).want(200, early.body)

		c.do("POST /payments", payment("short", 1, 1299)).want(200, `"accepted":false`, "costs 1300")
		c.do("POST /payments", payment("short", 1, 1300)).want(422, "idempotency_key_reused")
		c.do("POST /payments", payment("", 1, 1300)).want(400, "id")
		c.do("GET /orders/1", "").want(200, "unpaid")
		c.do("GET /coupons/FIVE", "").want(200, "held")

		race(4, func(int) response {
			return c.do("POST /payments", payment("right", 1, 1300)).want(200, `"accepted":true`)
		})
		c.do("POST /payments", payment("second", 1, 1300)).want(200, `"accepted":false`, "already")
		c.do("GET /coupons/FIVE", "").want(200, "used")
		if n := db.Int(t, `SELECT COUNT(*) FROM outbox`); n != 2 {
			t.Errorf("%d events, want one for the checkout and one for the payment", n)
		}
		checkBooks(t, db, 20)
	})
}

// background runs a loop of the shop's until the test ends.
func background(t *testing.T, loop func(context.Context) error) {
	done := make(chan error)
	go func() { done <- loop(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("the loop ended with %v", err)
		}
	})
}

func TestOverdueOrdersAreClosedAndOldKeysPruned(t *testing.T) {
	eachShop(t, func(t *testing.T, db *testdb.Target, c client) {
		config := testConfig()
		config.PayWithin, config.SweepEvery = time.Millisecond, 200*time.Millisecond
		hasty, shop := serve(t, dsnOf(db), config)
		c.addProduct(10)
		c.addCoupon("FIVE")
		c.addCoupon("SPOILT")
		inTime := c.checkout("a", cart(1, "")).want(201).location()
		db.Exec(t, `UPDATE rowlatch_idempotency SET expires_at = 0`)
		// The first in line cannot close, and must not hold up the second.
		stuck := hasty.checkout("b", cart(2, "SPOILT")).want(201).location()
		db.Exec(t, `UPDATE coupons SET status = 'issued' WHERE code = 'SPOILT'`)
		c.do("POST "+stuck+"/cancel", "").want(500)
		late := hasty.checkout("c", cart(3, "FIVE")).want(201)
		testdb.Eventually(t, "the deadline", func() bool { return time.Since(late.order().ExpiresAt) > 0 })
		c.do("POST "+late.location()+"/pay", "").want(409, "overdue")

		background(t, shop.Housekeep)
		testdb.Eventually(t, "the order to expire", func() bool { return c.do("GET "+late.location(), "").order().Status == store.Expired })
		c.wantStock(7)
		c.do("GET /coupons/FIVE", "").want(200, "issued")
		c.do("POST "+late.location()+"/cancel", "").want(409, "is expired")
		c.do("POST "+inTime+"/pay", "").want(200)

		db.Exec(t, `UPDATE coupons SET status = 'held' WHERE code = 'SPOILT'`)
		testdb.Eventually(t, "the repaired order to expire", func() bool { return c.do("GET "+stuck, "").order().Status == store.Expired })
		testdb.Eventually(t, "the old key to be pruned", func() bool {
			hasty.checkout("c", cart(3, "FIVE")).want(201) // a replay is a use of the table too
			return db.Int(t, `SELECT COUNT(*) FROM rowlatch_idempotency`) == 2
		})
		checkBooks(t, db, 10)
	})
}

func checkBooks(t *testing.T, db *testdb.Target, stock int) {
	t.Helper()
	for _, fault := range audit(t, db, stock) {
		t.Error(fault)
	}
}

// audit tests what must hold at any moment, if each product began with the given stock.
func audit(t *testing.T, db *testdb.Target, stock int) (faults []string) {
	t.Helper()
	for fault, from := range map[string]string{
		"products with units lost, gained or oversold": fmt.Sprintf(`products p WHERE stock < 0 OR %d <> stock + (
			SELECT COALESCE(SUM(quantity), 0) FROM order_items i JOIN orders o ON o.id = i.order_id
			WHERE i.product_id = p.id AND o.status IN ('unpaid', 'paid', 'shipped'))`, stock),
		"coupons whose status disagrees with their orders": `coupons c
			WHERE (SELECT COUNT(*) FROM orders WHERE coupon = c.code AND status = 'unpaid') <> CASE c.status WHEN 'held' THEN 1 ELSE 0 END
			OR (SELECT COUNT(*) FROM orders WHERE coupon = c.code AND status IN ('paid', 'shipped')) <> CASE c.status WHEN 'used' THEN 1 ELSE 0 END`,
		"orders whose total disagrees with their items": `orders o
			WHERE total_cents + COALESCE((SELECT discount_cents FROM coupons WHERE code = o.coupon), 0) <>
			(SELECT COALESCE(SUM(quantity * price_cents), -1) FROM order_items WHERE order_id = o.id)`,
	} {
		if n := db.Int(t, "SELECT COUNT(*) FROM "+from); n != 0 {
			faults = append(faults, fmt.Sprint(n, " ", fault))
		}
	}
	return faults
}
