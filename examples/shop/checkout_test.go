package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestCheckout(t *testing.T) {
	eachShop(t, func(t *testing.T, _ *testdb.Target, c client) {
		c.addProduct(10)
		c.addProduct(1)
		c.addCoupon("FIVE")

		// A refusal undoes the earlier lines, and leaves the key free.
		c.checkout("a", `{"items":[{"product_id":1,"quantity":2},{"product_id":2,"quantity":2}]}`).
			want(409, "out_of_stock", "product 2 has 1 in stock")
		c.wantStock(10)
		first := c.checkout("a", cart(2, "FIVE")).want(201, `"total_cents":1300`, `"status":"unpaid"`).wantHeader("Idempotent-Replayed", "")
		if left := time.Until(first.order().ExpiresAt); left < 50*time.Minute || left > 70*time.Minute {
			t.Errorf("the order expires in %v, want an hour", left)
		}
		c.do("GET "+first.location(), "").want(200, first.body)

		c.checkout(`"a"`, cart(2, "FIVE")).want(201, first.body).wantHeader("Idempotent-Replayed", "true").wantHeader("Location", first.location())
		c.checkout("a", cart(3, "FIVE")).want(422, "Idempotency-Key")
		c.checkout("b", cart(1, "FIVE")).want(409, "coupon FIVE is held")
		c.wantStock(8)

		race(8, func(int) response { return c.checkout("c", cart(1, "")).want(201) })
		c.wantStock(7)
		c.addCoupon("ONCE")
		if counts := race(6, func(i int) response { return c.checkout(fmt.Sprint("d", i), cart(1, "ONCE")) }); counts[201] != 1 || counts[409] != 5 {
			t.Errorf("checkouts with one coupon: %v, want one 201 and five 409", counts)
		}
		if counts := race(10, func(i int) response { return c.checkout(fmt.Sprint("e", i), cart(1, "")) }); counts[201] != 6 || counts[409] != 4 {
			t.Errorf("checkouts of the last six units: %v, want six 201 and four 409", counts)
		}
		c.wantStock(0)

		c.do("POST /coupons", `{"code":"BIG","discount_cents":99999}`).want(201)
		c.checkout("f", `{"items":[{"product_id":2,"quantity":1}],"coupon":"BIG"}`).want(201, `"total_cents":0`)
	})
}

func TestEachCustomerHasOwnKeysAndAllowance(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		config := testConfig()
		config.Checkouts = 2
		c, _ := serve(t, dsnOf(db), config)
		c.addProduct(10)
		as := func(customer string) response {
			return c.do("POST /orders", cart(1, ""), "Customer: "+customer, "Idempotency-Key: k")
		}
		// The second name is also the scope of payments, and the third is longer than a scope may be.
		for _, customer := range []string{"c1", "payment", strings.Repeat("茶", 200)} {
			as(customer).want(201, customer).wantHeader("Idempotent-Replayed", "").wantHeader("RateLimit-Policy", `"checkouts";q=2;w=60`)
		}
		c.do("POST /payments", payment("k", 1, 900)).want(200, `"accepted":true`)
		testdb.Eventually(t, "c1's allowance to run out", func() bool { return as("c1").status == 429 })
		as("payment").want(201).wantHeader("Idempotent-Replayed", "true")
		as("\xff").want(422, "customer")
		c.do("POST /orders", `{"customer":"c3","items":[{"product_id":1,"quantity":1}]}`, "Customer: c2", "Idempotency-Key: k").want(400, "customer")
		c.wantStock(7)
	}, everyServer)
}

// lockProducts holds up every checkout until the returned function is called.
func lockProducts(t *testing.T, db *testdb.Target) (unlock func()) {
	t.Helper()
	tx, err := db.SQL.BeginTx(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := tx.ExecContext(t.Context(), `UPDATE products SET stock = stock`); err != nil {
		t.Fatal(err)
	}
	return func() { _ = tx.Rollback() }
}

func TestCheckoutInProgress(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		config := testConfig()
		config.DuplicateWait = 200 * time.Millisecond
		c, _ := serve(t, db.DSN, config)
		c.addProduct(5)
		unlock := lockProducts(t, db)
		answers := make(chan response, 2)
		for range 2 {
			go func() { answers <- c.checkout("k", cart(1, "")) }()
		}
		(<-answers).want(409, "in progress").wantHeader("Retry-After", "1")
		unlock()
		first := (<-answers).want(201)
		c.checkout("k", cart(1, "")).want(201, first.body)
		c.wantStock(4)
	}, everyServer, testdb.NotSQLite)
}

func TestUnknownOutcome(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		c, _ := serve(t, db.DSNWith(t, testdb.Addr(proxy.Addr())), testConfig())
		c.addProduct(5)

		// The rate limit commits first, and its commit is not the one to cut.
		unlock, answer := lockProducts(t, db), make(chan response, 1)
		go func() { answer <- c.checkout("k", cart(2, "")) }()
		testdb.Eventually(t, "the rate limit to commit", func() bool { return db.Int(t, `SELECT COUNT(*) FROM rowlatch_limits`) > 0 })
		proxy.CutAfterCommit()
		unlock()
		(<-answer).want(503, "may or may not").wantHeader("Retry-After", "1")
		order := c.checkout("k", cart(2, "")).want(201).wantHeader("Idempotent-Replayed", "true").location()
		c.wantStock(3)

		proxy.CutAfterCommit()
		c.do("POST "+order+"/cancel", "").want(503, "unknown_outcome")
		c.do("POST "+order+"/cancel", "").want(200, "cancelled")
		c.wantStock(5)
	}, everyServer, testdb.NotSQLite)
}
