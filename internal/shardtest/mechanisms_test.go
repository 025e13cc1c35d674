package shardtest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/ratelimit"
	"github.com/rowlatch/rowlatch/sqldb"
	"github.com/rowlatch/rowlatch/statemachine"
)

func TestGuardsDecideRacesOnEachShard(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	handles := []*rowlatch.DB{k.DB, k.Open(t, testdb.Param("interpolateParams", "true")).DB, k.DB.Grouped()}
	for _, id := range []int64{k.a, k.far} {
		same(t, "withdrawals", together(t, 30, rowlatch.ErrCondition, func(i int) error {
			var left int64
			return accounts.Update(ctx, handles[i%3], id, rowlatch.Add("balance", -7), rowlatch.AtLeast("balance", 7), rowlatch.Returning("balance", &left))
		}), 14)
		same(t, "the balance", k.balance(t, id), 2)

		same(t, "upserts", together(t, 12, rowlatch.ErrCondition, func(i int) error {
			return entries.Upsert(ctx, handles[i%3], rowlatch.Key{id, 1}, rowlatch.Initial("amount", 0), rowlatch.Add("amount", 1), rowlatch.Less("amount", 5))
		}), 5)
		same(t, "the amount", k.Int(t, `SELECT amount FROM entries WHERE account = ?`, id), 5)

		same(t, "inserts", together(t, 6, rowlatch.ErrExists, func(i int) error { return rowlatch.Apply(ctx, handles[i%3], add(id, 1), entry(id, 2)) }), 1)
		same(t, "the balance", k.balance(t, id), 3)
		must(t, entries.Delete(ctx, k.DB, rowlatch.Key{id, 2}))
		wantIs(t, entries.Delete(ctx, k.DB, rowlatch.Key{id, 2}), rowlatch.ErrNotFound)

		must(t, fencedwrite.Claim(ctx, k.DB, accounts, id, 8))
		wantIs(t, accounts.Update(ctx, k.DB, id, rowlatch.Set("balance", 0), fencedwrite.Token(7)), fencedwrite.ErrStaleToken)
		must(t, accounts.Update(ctx, k.DB, id, rowlatch.Set("balance", 50), fencedwrite.Token(8)))
		same(t, "the balance", k.balance(t, id), 50)
	}
}

func TestStoresLoseNoUpdate(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	stores := []*optimistic.Store[account]{newStore(t, optimistic.Config{}), newStore(t, optimistic.Config{Coalesce: true})}
	handles := []*rowlatch.DB{k.DB, k.Open(t).DB, k.Open(t).DB.Grouped()}
	ids := []int64{k.a, k.far, k.b, 1001, 1002}
	same(t, "deposits", together(t, 60, nil, func(i int) error {
		store, db, id := stores[i%2], handles[i%3], ids[i%5]
		_, _, err := store.GetOrCreate(ctx, db, id, func(a *account) error { a.Balance, a.Status = 100, "open"; return nil })
		if err == nil {
			_, err = store.Update(ctx, db, id, func(a *account) error { a.Balance++; return nil })
		}
		return err
	}), 60)
	for _, id := range ids {
		same(t, "the balance", k.balance(t, id), 112)
	}
	stale := account{ID: k.far, Status: "open", Version: 1}
	wantIs(t, stores[0].Save(ctx, k.DB, &stale), optimistic.ErrConflict)
}

func TestOneCallerTakesATransitionAndItIsRecorded(t *testing.T) {
	k, ctx, machine := newBank(t), t.Context(), newMachine(t, true)
	for _, id := range []int64{k.a, k.far} {
		same(t, "transitions", together(t, 8, statemachine.ErrTransition, func(int) error { return machine.Transition(ctx, k.DB, id, "closed") }), 1)
		history, err := machine.History(ctx, k.DB, id)
		if must(t, err); len(history) != 1 || history[0].From != "open" || history[0].To != "closed" {
			t.Errorf("the history is %v", history)
		}
	}
}

func TestARequestIsChargedOnceOnItsTenantsShard(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	handles := []*rowlatch.DB{k.DB, k.Open(t).DB, k.Open(t).DB.Grouped()}
	for shard, id := range []int64{k.a, k.far} {
		var ran atomic.Int64
		same(t, "answers", together(t, 12, nil, func(i int) (err error) {
			var replayed bool
			if i%2 == 0 {
				replayed, err = charge(ctx, handles[i%3], request(id, "do"), id)
			} else {
				_, replayed, err = idempotency.Apply(ctx, handles[i%3], request(id, "apply"), 1, []rowlatch.Op{add(id, -1), entry(id, 1)})
			}
			if !replayed {
				ran.Add(1)
			}
			return err
		}), 12)
		same(t, "first runs", ran.Load(), 2)
		same(t, "the balance", k.balance(t, id), 89)
		same(t, "keys on the shard", k.Shard(t, k.Shards()[shard]).Int(t, `SELECT COUNT(*) FROM rowlatch_idempotency WHERE scope = ?`, text(id)), 2)
	}
	for _, id := range []int64{k.a, k.far} {
		k.Exec(t, `UPDATE rowlatch_idempotency SET expires_at = 1 WHERE scope = ? AND request_key = 'do'`, text(id))
	}
	_, err := idempotency.Prune(ctx, k.DB)
	must(t, err)
	same(t, "the keys left", fmt.Sprint(testdb.Column[string](t, k.Target, `SELECT request_key FROM rowlatch_idempotency`)), "[apply apply]")
}

func TestLimitsAdmitNoMoreThanTheyAllow(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	var limiters [2]*ratelimit.Limiter
	for i := range limiters {
		var err error
		limiters[i], err = ratelimit.New(k.Open(t).DB, ratelimit.Config{NoPrune: true})
		must(t, err)
	}
	limit, keys, refused := ratelimit.Bucket(5, 24*time.Hour, 5), []int64{k.a, k.b, k.far}, errors.New("refused")
	same(t, "admissions", together(t, 60, refused, func(i int) error {
		res, err := limiters[i%2].Allow(ctx, text(keys[i%3]), limit)
		if err == nil && !res.Allowed {
			return refused
		}
		return err
	}), 15)
	must(t, limiters[0].Refund(ctx, text(k.far), limit, 2))
	res, err := limiters[0].Peek(ctx, text(k.far), limit)
	must(t, err)
	same(t, "what remains", res.Remaining, 2)

	k.Exec(t, `UPDATE rowlatch_limits SET expires_at = 1 WHERE limit_key IN (?, ?)`, text(k.a), text(k.far))
	pruned, err := limiters[0].Prune(ctx)
	must(t, err)
	same(t, "pruned", pruned, 2)
	same(t, "the key left", k.String(t, `SELECT limit_key FROM rowlatch_limits`), text(k.b))
}

// A new pool reads the catalog within its first transaction, which must not bring in the other shard.
func TestRowLocksOnOneShard(t *testing.T) {
	k, ctx, store := newBank(t), t.Context(), newStore(t, optimistic.Config{})
	same(t, "transfers", together(t, 8, nil, func(int) error {
		return rowlatch.InTx(ctx, k.Open(t, testdb.Size(1)).DB, func(ctx context.Context, tx *rowlatch.DB) error {
			rows, err := store.Lock(ctx, tx, []any{k.a, k.b})
			if err != nil {
				return err
			}
			return rowlatch.Apply(ctx, tx, accounts.UpdateOp(k.a, rowlatch.Set("balance", rows[0].Balance-1)), accounts.UpdateOp(k.b, rowlatch.Set("balance", rows[1].Balance+1)))
		}, rowlatch.Attempts(1))
	}), 8)
	same(t, "the balances", [2]int64{k.balance(t, k.a), k.balance(t, k.b)}, [2]int64{92, 108})

	must(t, rowlatch.Apply(ctx, k.DB, entry(k.far, 1), entry(k.far, 2)))
	mine := rowlatch.Table{Name: "entries", Scope: []rowlatch.Clause{rowlatch.Equal("account", k.far)}}
	next := func(ctx context.Context, tx *rowlatch.DB, want int64) error {
		ids, err := pessimistic.Next[int64](ctx, tx, mine, 1)
		same(t, "the next entries", fmt.Sprint(ids), fmt.Sprint([]int64{want}))
		return errors.Join(err, pessimistic.Lock(ctx, tx, accounts, []int64{k.far}, pessimistic.Shared()))
	}
	must(t, rowlatch.InTx(ctx, k.DB, func(outer context.Context, tx *rowlatch.DB) error {
		return errors.Join(next(outer, tx, 1), rowlatch.InTx(ctx, k.DB, func(ctx context.Context, tx *rowlatch.DB) error { return next(ctx, tx, 2) }))
	}))
}

func TestKeysOfOtherTypesFindTheirShard(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	for name, c := range map[string]struct {
		column string
		key    func(i int) any
	}{
		"by_text":     {"VARCHAR(40)", func(i int) any { return fmt.Sprint("kläui'", i) }},
		"by_bytes":    {"BINARY(16)", func(i int) any { return append(make([]byte, 15), byte(0xf0+i)) }},
		"by_unsigned": {"BIGINT UNSIGNED", func(i int) any { return math.MaxUint64 - uint64(i) }},
	} {
		k.CreateSharded(t, name, "id", "id "+c.column+" PRIMARY KEY, n INT NOT NULL DEFAULT 0")
		table := rowlatch.Table{Name: name}
		for i := range 8 {
			must(t, table.Insert(ctx, k.DB, rowlatch.Set("id", c.key(i))))
			must(t, table.Upsert(ctx, k.DB, c.key(i), rowlatch.Add("n", 1)))
			must(t, rowlatch.Apply(ctx, k.DB, table.UpdateOp(c.key(i), rowlatch.Add("n", 1)), table.UpdateOp(c.key(i), rowlatch.Add("n", 1))))
			wantIs(t, table.Update(ctx, k.DB, c.key(i), rowlatch.Add("n", 1), rowlatch.Less("n", 3)), rowlatch.ErrCondition)
		}
		same(t, name, k.Int(t, `SELECT COUNT(*) FROM `+name+` WHERE n = 3`), 8)
	}
}

// vtgate prepares a transaction's first read on a random shard.
func TestOwnPreparedReadsBringInNoOtherShard(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	const query, rounds = `SELECT balance FROM accounts WHERE id = ?`, 8
	undo := errors.New("undo")
	reads := []func(context.Context, sqldb.Querier) error{
		func(ctx context.Context, q sqldb.Querier) error {
			return q.QueryRowContext(ctx, query, k.far).Scan(new(int64))
		},
		func(ctx context.Context, q sqldb.Querier) error {
			_, set := q.ExecContext(ctx, `SET @actor = 7`)
			_, err := q.ExecContext(ctx, query, k.far)
			return errors.Join(set, err)
		},
		func(ctx context.Context, q sqldb.Querier) error {
			s, err := q.PrepareContext(ctx, query)
			if err != nil {
				return err
			}
			defer s.Close()
			return s.QueryRowContext(ctx, k.far).Scan(new(int64))
		},
	}
	for _, read := range reads {
		for range rounds {
			must(t, rowlatch.InTx(ctx, k.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				wantIs(t, rowlatch.InTx(ctx, tx, func(ctx context.Context, tx *rowlatch.DB) error { // whose savepoint comes first
					must(t, read(ctx, sqldb.Unwrap(tx)))
					return errors.Join(rowlatch.Apply(ctx, tx, add(k.far, 1000)), undo)
				}), undo)
				return rowlatch.Apply(ctx, tx, add(k.far, 2), add(k.far, -1))
			}))
		}
	}
	same(t, "the balance", k.balance(t, k.far), int64(100+rounds*len(reads)))
}

func TestANewRowIsReadBackOnItsShard(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	k.CreateSharded(t, "orders", "account", ordersColumns)
	for _, id := range []int64{k.a, k.far} {
		orders, n := rowlatch.Table{Name: "orders", Scope: []rowlatch.Clause{rowlatch.Equal("account", id)}}, -1
		insert := orders.InsertOp(rowlatch.Set("id", 1), rowlatch.Set("account", id), rowlatch.Set("n", id), rowlatch.Returning("n", &n))
		must(t, rowlatch.Apply(ctx, k.DB, insert, add(id, 1)))
		same(t, "what was returned", int64(n), id)
	}
}

func TestLookupVindexes(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	create := func(kind string) rowlatch.Table {
		name := "with_" + kind
		k.CreateSharded(t, name+"_index", "email", `email VARBINARY(40) PRIMARY KEY, keyspace_id VARBINARY(20)`)
		k.CreateSharded(t, name, "id", `id BIGINT PRIMARY KEY, email VARBINARY(40), n INT NOT NULL DEFAULT 0`)
		listed := func() bool {
			rows, err := k.SQL.QueryContext(ctx, `SHOW VSCHEMA VINDEXES ON `+name)
			must(t, err)
			defer rows.Close()
			n := 0
			for rows.Next() {
				n++
			}
			must(t, rows.Err())
			return n == 2
		}
		if !listed() {
			k.Exec(t, fmt.Sprintf("ALTER VSCHEMA ON %s ADD VINDEX %[1]s_v(email) USING %s WITH owner=`%[1]s`, table=`%[3]s.%[1]s_index`, from=email, to=keyspace_id", name, kind, k.Database))
			testdb.Eventually(t, "vtgate to learn of the vindex", listed)
		}
		return rowlatch.Table{Name: name}
	}
	wantRefusal(t, create("lookup_unique").Insert(ctx, k.DB, rowlatch.Set("id", 1), rowlatch.Set("email", "a")), "consistent_lookup")
	users := create("consistent_lookup_unique")
	for id := range 6 {
		email := rowlatch.Initial("email", fmt.Sprint("user", id))
		must(t, users.Upsert(ctx, k.DB, id, email, rowlatch.Add("n", 1)))
		wantIs(t, users.Upsert(ctx, k.DB, 100+id, email, rowlatch.Add("n", 1)), rowlatch.ErrExists)
	}
	same(t, "rows", k.Int(t, `SELECT COUNT(*) FROM `+users.Name), 6)
}
