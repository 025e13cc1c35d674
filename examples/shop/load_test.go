//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/examples/shop/store"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

const (
	loadProducts = 3
	loadStock    = 100
	loadCoupons  = 8
	perPhase     = 10 // orders before each kill, and after the last
)

func TestKillsLoseNoOrderAndNoEvent(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		hook := newReceiver(t)
		// They start together on an empty database, so they also race to migrate it.
		var fleet []*process
		for i := range 4 {
			fleet = append(fleet, start(t, dsnOf(db), "-pay-within=2s", "-sweep-every=300ms", "-leader-ttl=3s", "-publish-within=2s", hook.flag(i)))
		}
		l := &load{acknowledged: map[string]store.Order{}}
		for _, p := range fleet {
			l.clients = append(l.clients, p.client(t))
		}
		for range loadProducts + 1 {
			l.clients[0].addProduct(loadStock)
		}
		for i := range loadCoupons {
			l.clients[1].addCoupon(fmt.Sprint("C", i))
		}

		var wg sync.WaitGroup
		stop := func() { l.stopped.Store(true); wg.Wait() }
		defer stop()
		buyers := uint64(6)
		if db.Dialect == rowlatch.SQLite { // whose one writer is not chosen fairly
			buyers = 2
		}
		for buyer := range buyers {
			wg.Go(func() { l.buy(buyer) })
		}
		spare := []store.Line{{ProductID: loadProducts + 1, Quantity: 1}} // the buyers leave it alone

		// The leader dies between a commit and its publication, which the receiver holds off.
		l.await(t, perPhase)
		victim := leader(t, fleet)
		hook.down.Store(true)
		l.place(victim, store.Cart{Customer: "unpublished", Items: spare})
		fleet[victim].kill(t)
		hook.down.Store(false)

		// Two more die in the middle of a publication: one before the receiver has the event, and one after.
		var repeated int64
		for _, stored := range []bool{false, true} {
			l.await(t, perPhase)
			repeated = hook.interrupt(t, fleet, stored)
		}
		l.await(t, perPhase)
		stop()

		// Only a new leader can close this one.
		l.place(0, store.Cart{Customer: "last", Items: spare})
		drain(t, db, `orders WHERE status = 'unpaid'`)
		drain(t, db, `outbox`)
		for _, p := range fleet {
			if p.running() {
				p.signal(t, syscall.SIGTERM)
				p.wantExit(t, 0)
			}
		}
		hook.checkEvents(t, db, repeated)
		checkBooks(t, db, loadStock)
		l.checkOrders(t, db)

		// The check can fail: stock that came back twice would look like this.
		db.Exec(t, `UPDATE products SET stock = stock + 1`)
		if faults := audit(t, db, loadStock); len(faults) != 1 {
			t.Errorf("after adding stock, the audit found %q", faults)
		}
	}, everyServer)
}

func TestInstancesCreateOneSQLiteFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "new shop.db")
	fleet := []*process{start(t, file), start(t, file), start(t, file)}
	for _, p := range fleet {
		p.client(t).addProduct(1)
	}
	fleet[0].client(t).do("GET /products/3", "").want(200)
}

var leading = regexp.MustCompile(`msg=leading token=(\d+)\n`)

// leader returns the index of the process that has logged the highest token.
func leader(t *testing.T, fleet []*process) (index int) {
	highest := ""
	testdb.Eventually(t, "a leader", func() bool {
		for i, p := range fleet {
			for _, match := range leading.FindAllStringSubmatch(p.log(), -1) {
				if match[1] > highest { // tokens are times, and so of one length
					index, highest = i, match[1]
				}
			}
		}
		return highest != ""
	})
	return index
}

// load is a crowd of buyers, and what the shop has told them.
type load struct {
	clients []client
	stopped atomic.Bool
	placed  atomic.Int64

	mu           sync.Mutex
	acknowledged map[string]store.Order // by customer, which is also the key
}

// await waits for n more orders.
func (l *load) await(t *testing.T, n int) {
	for range n {
		before := l.placed.Load()
		testdb.Eventually(t, "another order", func() bool { return l.placed.Load() > before })
	}
}

// send repeats a request on the next instance until it has a definite answer, as a client should.
func (l *load) send(instance int, request, body string, headers ...string) response {
	for try := 0; ; try++ {
		c := l.clients[(instance+try)%len(l.clients)]
		r, err := c.try(request, body, headers...)
		if err == nil && r.header.Get("Retry-After") == "" {
			return r
		}
		if try == 10*len(l.clients) {
			c.t.Errorf("%s: no definite answer: %v %s", request, err, r.body)
			return response{t: c.t}
		}
	}
}

// record keeps the order in a successful response, and reports whether there was one.
func (l *load) record(r response, success int) bool {
	if r.status == 409 {
		return false
	}
	order := r.want(success).order()
	l.mu.Lock()
	defer l.mu.Unlock()
	if before, ok := l.acknowledged[order.Customer]; ok && before.ID != order.ID {
		r.t.Errorf("%s got orders %d and %d", order.Customer, before.ID, order.ID)
	}
	l.acknowledged[order.Customer] = order
	return true
}

func (l *load) place(instance int, cart store.Cart) (r response, ok bool) {
	body, _ := json.Marshal(cart)
	r = l.send(instance, "POST /orders", string(body), "Customer: "+cart.Customer, "Idempotency-Key: "+cart.Customer)
	return r, l.record(r, 201)
}

func (l *load) buy(buyer uint64) {
	random := rand.New(rand.NewPCG(1, buyer))
	for n := 0; !l.stopped.Load(); n++ {
		cart := store.Cart{Customer: fmt.Sprintf("c%d-%d", buyer, n)}
		for range 1 + random.IntN(2) {
			cart.Items = append(cart.Items, store.Line{ProductID: 1 + random.Int64N(loadProducts), Quantity: 1 + random.Int64N(2)})
		}
		if random.IntN(3) == 0 {
			cart.Coupon = fmt.Sprint("C", random.IntN(loadCoupons))
		}
		instance := random.IntN(len(l.clients))
		var duplicate sync.WaitGroup
		duplicate.Go(func() { l.place(instance+1, cart) })
		placed, ok := l.place(instance, cart)
		if duplicate.Wait(); !ok {
			continue
		}
		l.placed.Add(1)
		if random.IntN(4) == 0 { // writes an event that must not commit
			l.send(instance, "POST /payments", payment(cart.Customer, placed.order().ID, 1)).want(200, `"accepted":false`)
		}
		for _, step := range [][]string{{}, {}, {"/cancel"}, {"/cancel", "/cancel"}, {"/pay", "/ship"}}[random.IntN(5)] {
			l.record(l.send(random.IntN(len(l.clients)), "POST "+placed.location()+step, ""), 200)
		}
	}
}

// checkOrders wants exactly the acknowledged orders, each as its buyer last saw it or else expired.
func (l *load) checkOrders(t *testing.T, db *testdb.Target) {
	if n := db.Int(t, `SELECT COUNT(*) FROM orders`); n != int64(len(l.acknowledged)) {
		t.Errorf("%d orders stored, and %d acknowledged", n, len(l.acknowledged))
	}
	counts := map[store.OrderStatus]int{}
	for customer, order := range l.acknowledged {
		if order.Status == store.Unpaid {
			order.Status = store.Expired
		}
		counts[order.Status]++
		if n := db.Int(t, `SELECT COUNT(*) FROM orders WHERE customer = ? AND id = ? AND status = ? AND total_cents = ?`,
			customer, order.ID, string(order.Status), order.TotalCents); n != 1 {
			t.Errorf("acknowledged and not stored: %+v", order)
		}
	}
	t.Log(counts)
}
