//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/examples/shop/store"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// receiver is the webhook of a fleet.
type receiver struct {
	url  string
	down atomic.Bool
	trap chan delivery // takes a delivery if interrupt is waiting for one

	mu     sync.Mutex
	events []store.Event
}

type delivery struct {
	from  int
	event store.Event
}

func newReceiver(t *testing.T) *receiver {
	hook := &receiver{trap: make(chan delivery)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var d delivery
		d.from, _ = strconv.Atoi(r.URL.RawQuery)
		if err := json.NewDecoder(r.Body).Decode(&d.event); err != nil || hook.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		select {
		case hook.trap <- d:
			<-t.Context().Done() // its sender never gets an answer
		default:
			hook.store(d.event)
		}
	}))
	t.Cleanup(server.Close)
	hook.url = server.URL
	return hook
}

// flag has the process with the given index post here.
func (r *receiver) flag(index int) string { return fmt.Sprintf("-webhook=%s/?%d", r.url, index) }

func (r *receiver) store(event store.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
}

// interrupt kills the next process that posts an event, and returns the event's id.
func (r *receiver) interrupt(t *testing.T, fleet []*process, stored bool) int64 {
	for {
		select {
		case d := <-r.trap:
			if !fleet[d.from].running() { // a request that outlived its sender
				continue
			}
			if stored {
				r.store(d.event)
			}
			fleet[d.from].kill(t)
			return d.event.ID
		case <-time.After(testdb.Patience):
			t.Fatal("timed out waiting for an event")
		}
	}
}

// histories gives the states through which an order has gone, by its last.
var histories = map[store.OrderStatus][]store.OrderStatus{
	store.Paid:      {store.Unpaid, store.Paid},
	store.Shipped:   {store.Unpaid, store.Paid, store.Shipped},
	store.Cancelled: {store.Unpaid, store.Cancelled},
	store.Expired:   {store.Unpaid, store.Expired},
}

// checkEvents wants, once repeats are dropped by their id, one event for each stored change and no other.
func (r *receiver) checkEvents(t *testing.T, db *testdb.Target, repeated int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	const form = "order %d, version %d, %s"
	byID, arrivals := map[int64]string{}, map[int64]int{}
	for _, e := range r.events {
		change := fmt.Sprintf(form, e.Order.ID, e.Order.Version, e.Order.Status)
		if first, ok := byID[e.ID]; ok && first != change {
			t.Errorf("event %d is both %q and %q", e.ID, first, change)
		}
		byID[e.ID] = change
		arrivals[e.ID]++
	}
	if arrivals[repeated] < 2 {
		t.Errorf("event %d was never acknowledged, and was not sent again", repeated)
	}
	left := slices.Collect(maps.Values(byID))
	for last, history := range histories {
		for _, id := range testdb.Column[int64](t, db, `SELECT id FROM orders WHERE status = ?`, string(last)) {
			for i, status := range history {
				change := fmt.Sprintf(form, id, i+1, status)
				if at := slices.Index(left, change); at >= 0 {
					left = slices.Delete(left, at, at+1)
				} else {
					t.Errorf("no event for %s", change)
				}
			}
		}
	}
	if len(left) > 0 {
		t.Errorf("events without a stored change of their own: %q", left)
	}
	t.Logf("%d events in %d deliveries", len(byID), len(r.events))
}
