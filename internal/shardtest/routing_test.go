package shardtest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/ratelimit"
)

// vtgate sends a statement that names no row to a random shard, so each call is repeated. Now and then
// rowlatch asks again what the server and its tables are, so a call has several rounds in which to show its usual cost.
func TestACallOnOneKeyReachesOneShard(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	store, machine, locks := newStore(t, optimistic.Config{}), newMachine(t, true), newLocker(t, k.DB)
	limiter, err := ratelimit.New(k.DB, ratelimit.Config{NoPrune: true})
	must(t, err)
	var n int64
	for name, call := range map[string]func(id int64) error{
		"Update": func(id int64) error {
			return accounts.Update(ctx, k.DB, id, rowlatch.Add("balance", 1), rowlatch.Returning("balance", new(int64)))
		},
		"a refused Update": func(id int64) error {
			wantIs(t, accounts.Update(ctx, k.DB, id, rowlatch.Add("balance", 1), rowlatch.Equal("status", "gone")), rowlatch.ErrCondition)
			return nil
		},
		"Upsert": func(id int64) error {
			return entries.Upsert(ctx, k.DB, rowlatch.Key{id, n / 2}, rowlatch.Initial("amount", 0), rowlatch.Add("amount", 1))
		},
		"Apply": func(id int64) error { return rowlatch.Apply(ctx, k.DB, add(id, 1), entry(id, -n)) },
		"Store.Update": func(id int64) error {
			_, err := store.Update(ctx, k.DB, id, func(a *account) error { a.Balance++; return nil })
			return err
		},
		"Transition and History": func(id int64) error {
			_, err := machine.History(ctx, k.DB, id)
			return errors.Join(err, machine.Transition(ctx, k.DB, id, "open"))
		},
		"fencing": func(id int64) error {
			return errors.Join(fencedwrite.Claim(ctx, k.DB, accounts, id, n), accounts.Update(ctx, k.DB, id, rowlatch.Set("balance", n), fencedwrite.Token(n)))
		},
		"a row lock": func(id int64) error {
			return rowlatch.InTx(ctx, k.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				return pessimistic.Lock(ctx, tx, accounts, []int64{id})
			})
		},
		"idempotency.Do and its replay": func(id int64) error {
			_, err := charge(ctx, k.DB, request(id, text(n/2)), id)
			return err
		},
		"Allow": func(id int64) error {
			_, err := limiter.Allow(ctx, text(id), ratelimit.Bucket(1e6, time.Second, 1e6))
			return err
		},
		"a lease and its guard": func(id int64) error {
			return locks.Do(ctx, text(id), func(ctx context.Context, l *lease.Lock) error {
				return accounts.Update(ctx, k.DB, id, rowlatch.Add("balance", 1), l.Guard())
			})
		},
		"Once": func(id int64) error {
			_, err := locks.Once(ctx, text(id), time.Unix(n, 0), func(context.Context, *lease.Lock) error { return nil })
			return err
		},
	} {
		for shard, id := range []int64{k.a, k.far} {
			t.Run(fmt.Sprint(name, " ", k.Shards()[shard]), func(t *testing.T) {
				const repeats = 8
				var own, other int64 = 0, -1
				for round := 0; round < 10 && other != 0; round++ {
					before := k.TabletCalls(t)
					for range repeats {
						n++
						must(t, call(id))
					}
					after := k.TabletCalls(t)
					own, other = after[shard]-before[shard], after[1-shard]-before[1-shard]
				}
				if t.Logf("%d calls sent %d statements to their shard, and %d to the other", repeats, own, other); own < repeats || other != 0 {
					t.Fail()
				}
			})
		}
	}
}
