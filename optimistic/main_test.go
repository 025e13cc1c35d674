package optimistic_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

func TestMain(m *testing.M) { testdb.Main(m) }

type Account struct {
	ID        int64
	Owner     string
	Balance   int64
	Notes     map[string]any
	Closed    bool
	Version   int64
	LastToken int64
}

var accounts = rowlatch.Table{
	Name: "accounts", Version: "version", Token: "last_token",
	Scope: []rowlatch.Clause{rowlatch.Equal("closed", false)},
}

var errDeclined = errors.New("declined")

// openAccounts creates account 1, with a balance of 100 at version 1.
func openAccounts(t testing.TB, db *testdb.Target, config optimistic.Config) *optimistic.Store[Account] {
	t.Helper()
	db.Exec(t, `CREATE TABLE accounts (id {autokey}, owner VARCHAR(40) UNIQUE, balance BIGINT NOT NULL CHECK (balance >= 0),
		notes {json}, closed BOOLEAN NOT NULL DEFAULT FALSE, version BIGINT, last_token BIGINT)`)
	db.Exec(t, `INSERT INTO accounts (owner, balance, notes, version) VALUES ('ann', 100, '{}', 1)`)
	return newStore[Account](t, accounts, config)
}

func newStore[T any](t testing.TB, table rowlatch.Table, config optimistic.Config) *optimistic.Store[T] {
	t.Helper()
	store, err := optimistic.NewStore[T](table, config)
	must(t, err)
	return store
}

func deposit(n int64) func(*Account) error {
	return func(a *Account) error { a.Balance += n; return nil }
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[V any](t testing.TB, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %+v, want %+v", what, got, want)
	}
}

func wantIs(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

// wantText also requires that err is not mistaken for another outcome.
func wantText(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || errors.Is(err, rowlatch.ErrUnknownOutcome) {
		t.Errorf("got error %v, want a definite one with %q", err, text)
	}
}

func wantRow(t testing.TB, db *testdb.Target, balance, version int64) {
	t.Helper()
	same(t, "stored balance", db.Int(t, `SELECT balance FROM accounts WHERE id = 1`), balance)
	same(t, "stored version", db.Int(t, `SELECT version FROM accounts WHERE id = 1`), version)
}

func wantNothingLeft(t testing.TB, store *optimistic.Store[Account], db *rowlatch.DB) {
	t.Helper()
	testdb.Eventually(t, "the queues to empty", func() bool {
		_, rows := store.Waiting()
		return rows == 0 && optimistic.Queued(db) == 0
	})
}

func intercept(db *rowlatch.DB, hook conn.Hook) *rowlatch.DB {
	return (*rowlatch.DB)((*conn.Handle)(db).Intercept(hook))
}

// record returns a handle like db, and a function that lists its statements of one kind.
func record(db *rowlatch.DB) (*rowlatch.DB, func(conn.Step) []string) {
	var mu sync.Mutex
	sent := map[conn.Step][]string{}
	recorded := intercept(db, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		mu.Lock()
		sent[call.Step] = append(sent[call.Step], call.SQL)
		mu.Unlock()
		return run()
	})
	return recorded, func(step conn.Step) []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(sent[step])
	}
}

// beforeWrites returns a handle like db that calls fn before each write to a row that is not locked.
func beforeWrites(db *rowlatch.DB, fn func()) *rowlatch.DB {
	return intercept(db, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		if call.Step == conn.StepWrite && !call.KeepsLocks {
			fn()
		}
		return run()
	})
}

// rival returns a function that adds 1000 to account 1, as another process would.
func rival(t *testing.T, db *testdb.Target) func() {
	return func() {
		if err := accounts.Update(t.Context(), db.DB, 1, rowlatch.Add("balance", 1000)); err != nil {
			t.Error(err)
		}
	}
}
