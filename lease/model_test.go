package lease_test

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/lease/store"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// serverOnly leaves every decision about a guard to the server.
type serverOnly struct{}

func (serverOnly) Ready() error  { return nil }
func (serverOnly) Refuse() error { return rowlatch.ErrLockLost }

// Random calls, on current and stale grants alike, agree with a model of the table.
func TestAgainstAModel(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, random := t.Context(), rand.New(rand.NewPCG(3, 7))
		leases, err := store.New((*conn.Handle)(db.DB), store.Config{NoPrune: true})
		must(t, err)
		t.Cleanup(leases.Close)

		var grants []*store.Grant
		holder, live, token := map[string]*store.Grant{}, map[string]bool{}, map[string]int64{}
		for step := range 100 {
			expect := func(what string, ok bool, err, refusal error) {
				if ok != (err == nil) || err != nil && !errors.Is(err, refusal) && !store.IsGone(err) {
					t.Fatalf("step %d: %s gave %v, and the model says %v", step, what, err, ok)
				}
			}
			action := random.IntN(7)
			if action < 2 || grants == nil {
				names := [][]string{{"a"}, {"b"}, {"a", "b"}}[random.IntN(3)]
				g, err := leases.Acquire(ctx, store.Request{Names: names, Slots: 1, TTL: long})
				if expect("Acquire", !live[names[0]] && !live[names[len(names)-1]], err, rowlatch.ErrLocked); err != nil {
					continue
				}
				grants = append(grants, g)
				for _, name := range names {
					expect("a rising token", g.Token > token[name], nil, nil)
					holder[name], live[name], token[name] = g, true, g.Token
				}
				continue
			}

			g := grants[max(len(grants)-1-random.IntN(3), 0)]
			named, held := true, true
			for _, name := range g.Names {
				named, held = named && holder[name] == g, held && holder[name] == g && live[name]
			}
			switch action {
			case 2:
				expect("Extend", held, leases.Extend(ctx, g, long, false), nil)
			case 3:
				expect("Release", held, leases.Release(ctx, g, false), nil)
				for _, name := range g.Names {
					if holder[name] == g && live[name] {
						holder[name], live[name] = nil, false
					}
				}
			case 4:
				expire(t, db, g.Names[0])
				live[g.Names[0]] = false
			case 5:
				guard := &store.Guard{Trust: serverOnly{}, Store: leases, Grant: g}
				expect("a guard", named, accounts.Update(ctx, db.DB, 1, rowlatch.Add("balance", 1), guard.Clause()), rowlatch.ErrLockLost)
			default:
				time.Sleep(2 * time.Millisecond) // a row stays until the clock passes its token, and SQLite's ticks slowly
				_, err := leases.Prune(ctx, long)
				must(t, err)
				for name := range holder {
					if !live[name] {
						holder[name] = nil
					}
				}
			}
		}
	}, perServer)
}
