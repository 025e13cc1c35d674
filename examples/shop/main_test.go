package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/examples/shop/api"
	"github.com/rowlatch/rowlatch/examples/shop/store"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// envMain makes the test binary be the shop.
const envMain = "SHOP_TEST_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(envMain) != "" {
		main()
		return
	}
	slog.SetLogLoggerLevel(slog.LevelWarn)
	testdb.Main(m)
}

// everyServer has one target for each server, since the shop opens its own pool.
var everyServer = testdb.Only(testdb.AdapterSQL)

func dsnOf(db *testdb.Target) string {
	if db.Dialect == rowlatch.SQLite {
		return db.Database
	}
	return db.DSN
}

// settings is what the flags would give.
type settings struct {
	store.Config
	api.Limits
}

func testConfig() settings {
	return settings{
		store.Config{PayWithin: time.Hour, SweepEvery: 20 * time.Millisecond, LeaderTTL: time.Minute, PublishWithin: time.Hour},
		api.Limits{Checkouts: 100_000, DuplicateWait: testdb.Patience},
	}
}

// serve starts an instance in this process, without its housekeeping or its relay.
func serve(t *testing.T, dsn string, config settings) (client, *store.Store) {
	t.Helper()
	shop, err := store.Open(t.Context(), dsn, config.Config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { shop.Close() })
	handler, err := api.New(shop, config.Limits)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return client{t, server.URL}, shop
}

func eachShop(t *testing.T, test func(t *testing.T, db *testdb.Target, c client)) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		c, _ := serve(t, dsnOf(db), testConfig())
		test(t, db, c)
	}, everyServer)
}

type client struct {
	t   *testing.T
	url string
}

type response struct {
	t       *testing.T
	request string
	status  int
	header  http.Header
	body    string
}

// try sends a request such as "GET /products", with headers such as "If-Match: *".
func (c client) try(request, body string, headers ...string) (response, error) {
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(body))
	if err != nil {
		return response{}, err
	}
	req.Close = true
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		req.Header.Add(name, value)
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return response{}, err
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	return response{c.t, fmt.Sprintf("%s %q %.100s", request, headers, body), res.StatusCode, res.Header, string(text)}, err
}

func (c client) do(request, body string, headers ...string) response {
	c.t.Helper()
	r, err := c.try(request, body, headers...)
	if err != nil {
		c.t.Errorf("%s: %v", request, err)
		return response{t: c.t, request: request}
	}
	return r
}

func (r response) want(status int, parts ...string) response {
	r.t.Helper()
	ok := r.status == status
	for _, part := range parts {
		ok = ok && strings.Contains(r.body, part)
	}
	if !ok {
		r.t.Errorf("%s: got %d %s, want %d with %q", r.request, r.status, r.body, status, parts)
	}
	return r
}

func (r response) wantHeader(name, value string) response {
	r.t.Helper()
	if got := r.header.Get(name); got != value {
		r.t.Errorf("%s: %s is %q, want %q", r.request, name, got, value)
	}
	return r
}

func (r response) order() (order store.Order) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.body), &order); err != nil {
		r.t.Errorf("%s: %v", r.request, err)
	}
	return order
}

func (r response) location() string { return r.header.Get("Location") }

func product(stock int) string {
	return fmt.Sprintf(`{"name":"Mug","price_cents":900,"stock":%d}`, stock)
}

func (c client) addProduct(stock int) {
	c.t.Helper()
	c.do("POST /products", product(stock)).want(201)
}

func (c client) addCoupon(code string) {
	c.t.Helper()
	c.do("POST /coupons", `{"code":"`+code+`","discount_cents":500}`).want(201)
}

// cart asks for units of product 1.
func cart(units int, coupon string) string {
	return fmt.Sprintf(`{"items":[{"product_id":1,"quantity":%d}],"coupon":%q}`, units, coupon)
}

func (c client) checkout(key, cart string) response {
	c.t.Helper()
	return c.do("POST /orders", cart, "Customer: c1", "Idempotency-Key: "+key)
}

func payment(id string, order, cents int64) string {
	return fmt.Sprintf(`{"id":%q,"order_id":%d,"amount_cents":%d}`, id, order, cents)
}

func (c client) wantStock(units int) {
	c.t.Helper()
	c.do("GET /products/1", "").want(200, fmt.Sprintf(`"stock":%d}`, units))
}
