package main

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// race makes n calls at once, and counts the responses by status.
func race(n int, call func(i int) response) map[int]int {
	statuses := make([]int, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { statuses[i] = call(i).status })
	}
	wg.Wait()
	counts := map[int]int{}
	for _, status := range statuses {
		counts[status]++
	}
	return counts
}

func TestProducts(t *testing.T) {
	eachShop(t, func(t *testing.T, _ *testdb.Target, c client) {
		c.do("GET /products", "").want(200, "[]")
		c.do("POST /products", `{"name":"茶 🍵 '; -- $1 ?","price_cents":0,"stock":5}`).want(201).
			wantHeader("Location", "/products/1").wantHeader("ETag", `"1"`)
		got := c.do("GET /products/1", "").want(200, "茶 🍵 '; -- $1 ?")
		c.do("PUT /products/1", got.body, `If-Match: "1"`).want(200).wantHeader("ETag", `"1"`)

		c.do("PUT /products/1", product(7)).want(428)
		c.do("DELETE /products/1", "").want(428)
		for _, tag := range []string{`"2"`, `W/"1"`, `"01"`, `"0", W/"1"`, `"1,2"`, `"*"`, `"a,*,b"`, `""`, ``, `1`, `"1`, `"1" "2"`, `w/"1"`} {
			c.do("PUT /products/1", product(7), "If-Match: "+tag).want(412).wantHeader("Content-Type", "application/problem+json")
		}
		c.do("PUT /products/1", product(7), "If-Match: *", "If-None-Match: *").want(412)
		c.wantStock(5)
		for i, headers := range [][]string{{`If-Match: "1"`}, {`If-Match: "a,b" ,, "2",`}, {`If-Match: "9"`, `If-Match: "3"`}, {`If-Match: *`}} {
			c.do("PUT /products/1", product(10+i), headers...).want(200).wantHeader("ETag", fmt.Sprintf(`"%d"`, i+2))
		}
		c.do("GET /products/1", "", `If-None-Match: W/"5"`).want(304).wantHeader("ETag", `"5"`)
		c.do("GET /products/1", "", `If-None-Match: "4"`).want(200)
		c.do("GET /products/1", "", `If-Match: "4"`).want(412)

		// An edit from before a sale must not put the sold units back.
		c.checkout("k", cart(3, "")).want(201)
		c.do("PUT /products/1", product(13), `If-Match: "5"`).want(412)
		c.do("DELETE /products/1", "", `If-Match: "5"`).want(412)

		counts := race(8, func(i int) response { return c.do("PUT /products/1", product(100+i), `If-Match: "6"`) })
		if counts[200] != 1 || counts[412] != 7 {
			t.Errorf("edits of one version: %v, want one 200 and seven 412", counts)
		}
		if counts = race(8, func(i int) response { return c.do("PUT /products/1", product(i), `If-Match: *`) }); counts[200] != 8 {
			t.Errorf("edits of any version: %v, want eight 200", counts)
		}

		c.do("DELETE /products/1", "", `If-Match: *`).want(204)
		for _, method := range []string{"GET", "PUT", "DELETE"} {
			c.do(method+" /products/1", product(1), `If-Match: *`).want(404)
		}
		c.checkout("k2", cart(1, "")).want(422, "no product 1")
		c.do("POST /orders/1/cancel", "").want(200)

		c.addProduct(20)
		c.addProduct(30)
		c.do("GET /products?limit=1", "").want(200, `[{"id":2,`, `"stock":20}]`)
		c.do("GET /products?after=2", "").want(200, `[{"id":3,`, `"stock":30}]`)
	})
}

func TestATakenCodeIsNamed(t *testing.T) {
	eachShop(t, func(t *testing.T, _ *testdb.Target, c client) {
		coded := func(sku, barcode string) string {
			return fmt.Sprintf(`{"name":"Mug","price_cents":900,"stock":1,"sku":%q,"barcode":%q}`, sku, barcode)
		}
		c.do("POST /products", coded("MUG", "1")).want(201)
		c.addProduct(1)
		c.do("POST /products", coded("MUG", "2")).want(409, "this sku is taken")
		c.do("POST /products", coded("CUP", "1")).want(409, "this barcode is taken")
		c.do("PUT /products/2", coded("CUP", "1"), "If-Match: *").want(409, "this barcode is taken")
		c.do("DELETE /products/1", "", "If-Match: *").want(204)
		c.do("PUT /products/2", coded("MUG", "1"), "If-Match: *").want(200)
		c.do("GET /products", "").want(200, `"sku":"MUG","barcode":"1"`)
	})
}

func TestBadInput(t *testing.T) {
	eachShop(t, func(t *testing.T, db *testdb.Target, c client) {
		c.addProduct(5)
		c.addCoupon("TEN")
		line := `{"product_id":1,"quantity":600}`
		for _, bad := range []struct {
			request, body string
			status        int
			detail        string
		}{
			{"POST /products", ``, 400, "JSON object"},
			{"POST /products", `null`, 400, "JSON object"},
			{"POST /products", "{\"name\":\"\xff\"}", 400, "UTF-8"},
			{"POST /products", `{"name":`, 400, "JSON object"},
			{"POST /products", product(1) + `}`, 400, "one JSON object"},
			{"POST /products", `{"colour":"red"}`, 400, "colour"},
			{"POST /products", `{"stock":1.5}`, 400, "stock"},
			{"POST /products", `{"name":"` + strings.Repeat("x", 70_000) + `"}`, 413, "65536"},
			{"POST /products", `{"name":"Mug","price_cents":1}`, 422, "stock"},
			{"POST /products", `{"name":" ","price_cents":1,"stock":1}`, 422, "name"},
			{"POST /products", `{"name":"a\u0000","price_cents":1,"stock":1}`, 422, "name"},
			{"POST /products", `{"name":"` + strings.Repeat("é", 201) + `","price_cents":1,"stock":1}`, 422, "name"},
			{"POST /products", `{"id":9,"name":"Mug","price_cents":1,"stock":1}`, 422, "id"},
			{"POST /products", `{"name":"Mug","price_cents":1,"stock":1,"sku":""}`, 422, "sku"},
			{"POST /products", `{"name":"Mug","price_cents":1,"stock":1,"barcode":"\u0000"}`, 422, "barcode"},
			{"POST /products", product(-1), 422, "stock"},
			{"GET /products/mug", ``, 400, "id"},
			{"GET /products/9223372036854775807", ``, 404, "not among the products"},
			{"GET /products?limit=201", ``, 400, "limit"},
			{"PATCH /products/1", ``, 405, ""},
			{"POST /coupons", `{"code":" ten ","discount_cents":1}`, 409, "this code is taken"},
			{"POST /coupons", `{"code":"a/b","discount_cents":1}`, 422, "code"},
			{"POST /coupons", `{"code":"A"}`, 422, "discount_cents"},
			{"GET /coupons/NONE", ``, 404, "not among the coupons"},
			{"POST /orders", `{}`, 422, "items"},
			{"POST /orders", `{"items":[` + line + `,` + line + `]}`, 422, "quantity"},
			{"POST /orders", strings.Repeat(" ", 70_000), 413, "65536"},
			{"POST /orders", cart(0, ""), 422, "quantity"},
			{"POST /orders", cart(-1, ""), 422, "quantity"},
			{"POST /orders", cart(1, "NONE"), 422, "no coupon"},
			{"GET /orders/1", ``, 404, "not among the orders"},
			{"POST /orders/1/pay", ``, 404, "not among the orders"},
		} {
			c.do(bad.request, bad.body, "Customer: c1", "Idempotency-Key: k").want(bad.status, bad.detail)
		}
		c.do("POST /orders", cart(1, ""), "Customer: c1").want(400, "Idempotency-Key")
		c.do("POST /orders", cart(1, ""), "Idempotency-Key: k").want(422, "customer")
		c.do("POST /orders", strings.Repeat(" ", 70_000), "Idempotency-Key: k").want(413)
		c.checkout(strings.Repeat("k", 256), cart(1, "")).want(400, "255")
		c.do("POST /products", product(1), "Sec-Fetch-Site: cross-site").want(403)
		c.wantStock(5)
		if n := db.Int(t, `SELECT (SELECT COUNT(*) FROM products) + (SELECT COUNT(*) FROM coupons) + (SELECT COUNT(*) FROM orders)`); n != 2 {
			t.Errorf("%d rows, want only the first product and coupon", n)
		}
	})
}
