// Package api serves the shop over HTTP, as JSON.
package api

import (
	"net/http"
	"time"

	"github.com/rowlatch/rowlatch/examples/shop/store"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/ratelimit"
	"github.com/rowlatch/rowlatch/rowlatchhttp"
)

// Timeout is how long a request's work may take.
const Timeout = 30 * time.Second

// Limits bounds checkouts.
type Limits struct {
	Checkouts     int           // for one customer in a minute
	DuplicateWait time.Duration // how long a repeat waits for the first
}

type api struct{ shop *store.Store }

// New returns the shop's routes.
func New(shop *store.Store, limits Limits) (http.Handler, error) {
	limiter, err := ratelimit.New(shop.Pool, ratelimit.Config{})
	if err != nil {
		return nil, err
	}
	limit := rowlatchhttp.Limit(limiter, ratelimit.Window(limits.Checkouts, time.Minute), customerID, rowlatchhttp.Policy("checkouts"))
	once := rowlatchhttp.Idempotent(shop.Pool, customerID, rowlatchhttp.Keys(idempotency.Wait(limits.DuplicateWait)))

	a, mux := api{shop}, http.NewServeMux()
	mux.Handle("GET /products", handler(a.listProducts))
	mux.Handle("POST /products", handler(a.createProduct))
	mux.Handle("GET /products/{id}", withID(a.getProduct))
	mux.Handle("PUT /products/{id}", withID(a.replaceProduct))
	mux.Handle("DELETE /products/{id}", withID(a.deleteProduct))
	mux.Handle("POST /coupons", handler(a.createCoupon))
	mux.Handle("GET /coupons/{code}", handler(a.getCoupon))
	mux.Handle("POST /orders", limit(once(handler(a.checkout))))
	mux.Handle("GET /orders/{id}", withID(a.getOrder))
	mux.Handle("POST /orders/{id}/pay", a.moveOrder(store.Paid))
	mux.Handle("POST /orders/{id}/cancel", a.moveOrder(store.Cancelled))
	mux.Handle("POST /orders/{id}/ship", a.moveOrder(store.Shipped))
	mux.Handle("POST /payments", handler(a.takePayment))

	// Keeps a web page from posting to a shop that runs on its visitor's machine.
	return http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, 64<<10)), nil
}
