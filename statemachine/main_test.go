package statemachine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/statemachine"
)

func TestMain(m *testing.M) { testdb.Main(m) }

type Status string

const (
	Issued  Status = "issued"
	Locked  Status = "locked"
	Used    Status = "used"
	Expired Status = "expired"
)

var (
	coupons = rowlatch.Table{Name: "coupons", Version: "version", Token: "last_token", Scope: []rowlatch.Clause{rowlatch.IsNull("deleted")}}
	edges   = map[Status][]Status{Issued: {Locked, Expired}, Locked: {Used, Issued, Expired}}
)

func build[S statemachine.State](t *testing.T, cfg statemachine.Config[S]) *statemachine.Machine[S] {
	t.Helper()
	m, err := statemachine.New(cfg)
	want(t, err, nil)
	return m
}

func couponMachine(t *testing.T, history bool) *statemachine.Machine[Status] {
	t.Helper()
	return build(t, statemachine.Config[Status]{Table: coupons, Column: "status", Transitions: edges, History: history})
}

// withAndWithoutHistory runs test on both kinds of machine, from the same coupons.
func withAndWithoutHistory(t *testing.T, states []Status, test func(*testing.T, *testdb.Target, *statemachine.Machine[Status])) {
	t.Helper()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createHistory(t, db, "")
		for _, history := range []bool{false, true} {
			t.Run(fmt.Sprint("history=", history), func(t *testing.T) {
				createCoupons(t, db, states...)
				test(t, db, couponMachine(t, history))
			})
		}
	})
}

// createCoupons numbers the coupons from 1, and gives each its id as its amount.
func createCoupons(t *testing.T, db *testdb.Target, states ...Status) {
	t.Helper()
	db.Exec(t, `DROP TABLE IF EXISTS coupons`)
	db.Exec(t, `CREATE TABLE coupons (id BIGINT PRIMARY KEY, status VARCHAR(20), amount BIGINT, deleted INT,
		version BIGINT NOT NULL DEFAULT 1, last_token BIGINT)`)
	rows := make([]string, len(states))
	for i, s := range states {
		rows[i] = fmt.Sprintf("(%d, '%s', %[1]d)", i+1, s)
	}
	db.Exec(t, `INSERT INTO coupons (id, status, amount) VALUES `+strings.Join(rows, ", "))
}

func createHistory(t *testing.T, db *testdb.Target, in string) {
	t.Helper()
	for _, statement := range schema.History(dialect.Of(db.Dialect), in).Up {
		_, err := db.SQL.ExecContext(t.Context(), statement)
		want(t, err, nil)
	}
}

// recording returns a handle that appends the SQL it sends to log.
func recording(db *rowlatch.DB, log *[]string) *rowlatch.DB {
	return (*rowlatch.DB)((*conn.Handle)(db).Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		*log = append(*log, call.SQL)
		return run()
	}))
}

func want(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func wantStates(t *testing.T, db *testdb.Target, states ...Status) {
	t.Helper()
	if got := testdb.Column[Status](t, db, `SELECT status FROM coupons ORDER BY id`); !slices.Equal(got, states) {
		t.Fatalf("the coupons are %v, want %v", got, states)
	}
}

// wantPath checks that a row's history leads through states.
func wantPath[S statemachine.State](t *testing.T, db *testdb.Target, m *statemachine.Machine[S], key any, states ...S) {
	t.Helper()
	entries, err := m.History(t.Context(), db.DB, key)
	want(t, err, nil)
	ok := len(entries) == max(len(states)-1, 0)
	for i := 0; ok && i < len(entries); i++ {
		ok = entries[i].From == states[i] && entries[i].To == states[i+1]
	}
	if !ok {
		t.Fatalf("the history of %#v is %v, want the path %v", key, entries, states)
	}
}
