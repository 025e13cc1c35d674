package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// drain waits until no such rows are left, for as long as they keep going.
func drain(t *testing.T, db *testdb.Target, rows string) {
	count := func() int64 { return db.Int(t, `SELECT COUNT(*) FROM `+rows) }
	for left := count(); left > 0; left = count() {
		testdb.Eventually(t, "fewer rows in "+rows, func() bool { return count() < left })
	}
}

func TestABadReceiverStallsNothingAndLosesNothing(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		c, shop := serve(t, dsnOf(db), testConfig())
		c.addProduct(10)
		var calls, delivered atomic.Int64
		hung := make(chan struct{})
		relay := func(ctx context.Context) error {
			return shop.Relay(ctx, func(ctx context.Context, _ []byte) error {
				switch calls.Add(1) {
				case 1:
					close(hung)
					<-ctx.Done()
					return ctx.Err()
				case 2:
					return errors.New("the receiver is down")
				}
				delivered.Add(1)
				return nil
			})
		}
		background(t, relay)
		c.checkout("first", cart(1, "")).want(201)
		<-hung
		for i := range 4 {
			c.checkout(fmt.Sprint(i), cart(1, "")).want(201)
		}

		// Another relay passes over the event that hangs, and goes on after one that fails.
		background(t, relay)
		testdb.Eventually(t, "three deliveries", func() bool { return delivered.Load() == 3 && db.Int(t, `SELECT COUNT(*) FROM outbox`) == 2 })
		db.Exec(t, `UPDATE outbox SET due_at = '2001-01-01 00:00:00'`)
		drain(t, db, `outbox`)
		if n := delivered.Load(); n != 5 {
			t.Errorf("%d deliveries, want 5", n)
		}
	}, everyServer)
}

func TestOnlyASuccessCountsAsDelivered(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/"))
		w.Header().Set("Location", "/200")
		w.WriteHeader(status)
	}))
	defer server.Close()
	for status, delivered := range map[int]bool{200: true, 204: true, 302: false, 404: false, 503: false} {
		if err := publisher(fmt.Sprint(server.URL, "/", status))(t.Context(), []byte("{}")); (err == nil) != delivered {
			t.Errorf("status %d: %v", status, err)
		}
	}
}
