//go:build unix

package main

import (
	"regexp"
	"testing"

	"github.com/rowlatch/rowlatch/examples/shop/store"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

func TestReplacedLeaderClosesNothing(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		p := start(t, dsnOf(db), "-pay-within=1ms", "-sweep-every=50ms", "-leader-ttl=1h")
		c := p.client(t)
		c.addProduct(5)
		leader(t, []*process{p})

		// The lease runs out unnoticed, as during a stall, and another takes it.
		db.Exec(t, `UPDATE rowlatch_leases SET expires_at = 0`)
		locks, err := lease.New(db.DB, lease.Config{TTL: 2 * testdb.Patience})
		if err != nil {
			t.Fatal(err)
		}
		defer locks.Close()
		successor, err := locks.Lock(t.Context(), "shop:leader", lease.Wait(testdb.Patience))
		if err != nil {
			t.Fatal(err)
		}

		order := c.checkout("k", cart(2, "")).want(201).location()
		tried := regexp.MustCompile(`lost`)
		testdb.Eventually(t, "the old leader to try", func() bool { return tried.MatchString(p.log()) })
		c.do("GET "+order, "").want(200, "unpaid")

		if err := successor.Unlock(t.Context()); err != nil {
			t.Fatal(err)
		}
		testdb.Eventually(t, "it to lead again", func() bool { return c.do("GET "+order, "").order().Status == store.Expired })
		c.wantStock(5)
	}, everyServer)
}
