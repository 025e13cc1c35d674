package shardtest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/statemachine"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var (
	accounts = rowlatch.Table{Name: "accounts", Version: "version", Token: "last_token"}
	entries  = rowlatch.Table{Name: "entries", Key: []string{"account", "id"}}
)

type account struct {
	ID, Balance int64
	Status      string
	Version     int64
}

// bank is a keyspace whose tables are sharded by account. Each account starts with 100.
type bank struct {
	*testdb.Target
	// a and b are accounts on the first shard, and far is one on the second.
	a, b, far int64
}

func newBank(t *testing.T) bank {
	t.Helper()
	k := bank{Target: testdb.Sharded(t)}
	must(t, migrations.Up(t.Context(), k.SQL, k.Dialect))
	k.CreateSharded(t, "accounts", "id", `id BIGINT PRIMARY KEY, balance BIGINT NOT NULL DEFAULT 0, status VARCHAR(20) NOT NULL DEFAULT 'open',
		version BIGINT NOT NULL DEFAULT 1, last_token BIGINT NOT NULL DEFAULT 0`)
	k.CreateSharded(t, "entries", "account", `account BIGINT, id BIGINT, amount BIGINT NOT NULL, PRIMARY KEY (account, id)`)
	first, second := k.keysOn(t, 0, 2), k.keysOn(t, 1, 1)
	k.a, k.b, k.far = first[0], first[1], second[0]
	k.Exec(t, `INSERT INTO accounts (id, balance) VALUES (?, 100), (?, 100), (?, 100)`, k.a, k.b, k.far)
	return k
}

// keysOn returns the first n numbers that Vitess puts on a shard, as numbers and as text alike.
func (k bank) keysOn(t *testing.T, shard, n int) (keys []int64) {
	t.Helper()
	for key := int64(1); len(keys) < n; key++ {
		if k.String(t, `SELECT shard FROM xxhash WHERE id = `+text(key)) == k.Shards()[shard] {
			keys = append(keys, key)
		}
	}
	return keys
}

func text(key int64) string { return strconv.FormatInt(key, 10) }

// state describes all that the tests' calls can write.
func (k bank) state(t *testing.T) string {
	t.Helper()
	var all []any
	for _, id := range []int64{k.a, k.b, k.far} {
		all = append(all, k.String(t, `SELECT CONCAT(balance, ' ', status) FROM accounts WHERE id = ?`, id))
	}
	for _, table := range []string{"entries", "rowlatch_idempotency", "rowlatch_transitions"} {
		all = append(all, k.Int(t, `SELECT COUNT(*) FROM `+table))
	}
	return fmt.Sprintf("%s, %s, %s; %d entries, %d keys, %d transitions", all...)
}

const untouched = "100 open, 100 open, 100 open; 0 entries, 0 keys, 0 transitions"

func (k bank) balance(t *testing.T, id int64) int64 {
	t.Helper()
	return k.Int(t, `SELECT balance FROM accounts WHERE id = ?`, id)
}

func add(id, amount int64) rowlatch.Op { return accounts.UpdateOp(id, rowlatch.Add("balance", amount)) }

func entry(id, number int64) rowlatch.Op {
	return entries.InsertOp(rowlatch.Set("account", id), rowlatch.Set("id", number), rowlatch.Set("amount", 1))
}

func request(scope int64, key string) idempotency.Request {
	return idempotency.Request{Scope: text(scope), Key: key}
}

// charge takes 10 from an account, once for each request.
func charge(ctx context.Context, db *rowlatch.DB, req idempotency.Request, id int64) (replayed bool, err error) {
	_, replayed, err = idempotency.Do(ctx, db, req, func(ctx context.Context, tx *rowlatch.DB) (int, error) {
		return 10, accounts.Update(ctx, tx, id, rowlatch.Add("balance", -10))
	}, idempotency.NoPrune())
	return replayed, err
}

func newStore(t *testing.T, config optimistic.Config) *optimistic.Store[account] {
	t.Helper()
	store, err := optimistic.NewStore[account](accounts, config)
	must(t, err)
	return store
}

func newMachine(t *testing.T, history bool) *statemachine.Machine[string] {
	t.Helper()
	m, err := statemachine.New(statemachine.Config[string]{
		Table: accounts, Column: "status", History: history, Transitions: map[string][]string{"open": {"open", "closed"}},
	})
	must(t, err)
	return m
}

func newLocker(t *testing.T, db *rowlatch.DB) *lease.Locker {
	t.Helper()
	locks, err := lease.New(db, lease.Config{NoPrune: true})
	must(t, err)
	t.Cleanup(func() { must(t, locks.Close()) })
	return locks
}

// together makes n calls at once, and counts those that succeed. The others must fail with refusal.
func together(t *testing.T, n int, refusal error, call func(i int) error) (succeeded int) {
	t.Helper()
	errs := make([]error, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { errs[i] = call(i) })
	}
	all.Wait()
	for _, err := range errs {
		if err == nil {
			succeeded++
		} else if !errors.Is(err, refusal) {
			t.Errorf("got %v, want nil or %v", err, refusal)
		}
	}
	return succeeded
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

// wantRefusal expects a definite refusal that names something.
func wantRefusal(t *testing.T, err error, names string) {
	t.Helper()
	if !errors.Is(err, errors.ErrUnsupported) || errors.Is(err, rowlatch.ErrUnknownOutcome) || !strings.Contains(err.Error(), names) {
		t.Errorf("got %v, want a refusal that names %q", err, names)
	}
}
