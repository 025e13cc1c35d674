package layout_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/statemachine"
)

// fuse is users' code that goes off the nth time that any of it runs.
type fuse struct {
	left atomic.Int64
	exit bool
}

// fuses lets values that a driver has made find the fuse of their test, by the name that they are stored as.
var fuses sync.Map

func burn(name string) {
	if f, ok := fuses.Load(name); ok && f.(*fuse).left.Add(-1) == 0 {
		if f.(*fuse).exit {
			runtime.Goexit()
		}
		panic("the fuse")
	}
}

type valuer struct{ name string }

func (v *valuer) Value() (driver.Value, error) { burn(v.name); return v.name, nil }

func (v *valuer) Scan(src any) error {
	v.name = fmt.Sprintf("%s", src)
	burn(v.name)
	return nil
}

type pgxValuer struct{ name string }

func (v *pgxValuer) TextValue() (pgtype.Text, error) {
	burn(v.name)
	return pgtype.Text{String: v.name, Valid: true}, nil
}

type document struct{ name string }

func (d *document) MarshalJSON() ([]byte, error) {
	burn(d.name)
	return []byte(`"` + d.name + `"`), nil
}

func (d *document) UnmarshalJSON(text []byte) error {
	d.name = strings.Trim(string(text), `"`)
	burn(d.name)
	return nil
}

type observer string

func (o observer) Start(ctx context.Context, _ rowlatch.Operation) context.Context {
	burn(string(o))
	return ctx
}

func (o observer) End(context.Context, rowlatch.Operation, rowlatch.Outcome) { burn(string(o)) }

type thing struct {
	ID, N, Version int64
	Name           valuer
	Doc            document
	Anything       any
}

var things = rowlatch.Table{Name: "things", Version: "version"}

type call = func(context.Context, *rowlatch.DB) error

// callsWith returns calls that run users' code with the given name at every place where there can be some.
func callsWith(t *testing.T, db *testdb.Target, name string) map[string]call {
	update := func(clauses ...rowlatch.Clause) call {
		return func(ctx context.Context, db *rowlatch.DB) error { return things.Update(ctx, db, 1, clauses...) }
	}
	// The function loses a race, so that it runs under the row lock too.
	store := func(coalesce bool, clauses ...rowlatch.Clause) call {
		s, err := optimistic.NewStore[thing](things, optimistic.Config{Coalesce: coalesce, Policy: optimistic.Policy{LockAfter: 1}})
		must(t, err)
		return func(ctx context.Context, h *rowlatch.DB) error {
			runs := 0
			return second(s.Update(ctx, h, 1, func(row *thing) error {
				burn(name)
				row.N++
				if runs++; runs == 1 {
					return things.Update(ctx, h, 1)
				}
				row.Anything = &valuer{name}
				return nil
			}, clauses...))
		}
	}
	machine, err := statemachine.New(statemachine.Config[string]{Table: things, Column: "status", History: true, Transitions: map[string][]string{"a": {"a"}}})
	must(t, err)
	v := &valuer{name}
	calls := map[string]call{
		"Set and Returning": update(rowlatch.Set("name", v), rowlatch.Set("doc", &document{name}), rowlatch.Returning("name", new(valuer))),
		"a refusal":         update(rowlatch.In("anything", v, v), rowlatch.Less("n", 0)),
		"a key": func(ctx context.Context, db *rowlatch.DB) error {
			return rowlatch.Table{Name: "things", Key: []string{"name"}}.Update(ctx, db, v, rowlatch.Add("n", 1))
		},
		"Store":    store(false, rowlatch.Set("name", v)),
		"Coalesce": store(true),
		"a transition": func(ctx context.Context, db *rowlatch.DB) error {
			return machine.Transition(ctx, db, 1, "a", rowlatch.Set("name", v))
		},
		"Upsert": func(ctx context.Context, db *rowlatch.DB) error {
			return things.Upsert(ctx, db, 1, rowlatch.Initial("anything", v), rowlatch.Set("name", v), rowlatch.Returning("name", new(valuer)))
		},
		"Apply": func(ctx context.Context, db *rowlatch.DB) error {
			return rowlatch.Apply(ctx, db,
				things.UpsertOp(2, rowlatch.Initial("anything", v)), things.DeleteOp(2, rowlatch.Returning("anything", new(valuer))),
				machine.TransitionOp(1, "a", rowlatch.Set("doc", &document{name})))
		},
		"idempotency.Apply": func(ctx context.Context, db *rowlatch.DB) error {
			_, _, err := idempotency.Apply(ctx, db, idempotency.Request{Key: testdb.UniqueName()}, document{name}, []rowlatch.Op{things.UpdateOp(1, rowlatch.Set("name", v))}, idempotency.NoPrune())
			return err
		},
		"idempotency": func(ctx context.Context, db *rowlatch.DB) error {
			_, _, err := idempotency.Do(ctx, db, idempotency.Request{Key: testdb.UniqueName()}, func(ctx context.Context, tx *rowlatch.DB) (document, error) {
				must(t, rowlatch.AfterCommit(tx, func() { burn(name) }))
				return document{name}, things.Update(ctx, tx, 1)
			}, idempotency.NoPrune())
			return err
		},
	}
	if db.Dialect == rowlatch.Postgres {
		calls["pgx's valuer"] = update(rowlatch.Set("name", &pgxValuer{name}), rowlatch.Returning("n", new(int)))
		calls["an array"] = update(rowlatch.Set("names", []*valuer{v, v}))
	}
	return calls
}

// survive runs fn on a goroutine that may panic or exit.
func survive(t *testing.T, what string, fn func()) {
	t.Helper()
	done := make(chan any)
	go func() {
		defer func() { done <- recover() }()
		fn()
	}()
	select {
	case <-done:
	case <-time.After(testdb.Patience):
		t.Fatalf("%s hangs", what)
	}
}

func openThings(t *testing.T, db *testdb.Target, name string) (intact func(what string)) {
	must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
	db.Exec(t, `CREATE TABLE things (id BIGINT PRIMARY KEY, n BIGINT, version BIGINT, name VARCHAR(60) UNIQUE, doc {json}, anything VARCHAR(60), status VARCHAR(9))`)
	if db.Dialect == rowlatch.Postgres {
		db.Exec(t, `ALTER TABLE things ADD names text[]`)
	}
	db.Exec(t, `INSERT INTO things (id, n, version, name, doc, status) VALUES (1, 0, 1, ?, ?, 'a')`, name, `"`+name+`"`)
	return func(what string) {
		t.Helper()
		testdb.Eventually(t, "the connections to come back after "+what, func() bool { return db.Pool.InUse() == 0 })
		ctx, cancel := context.WithTimeout(t.Context(), testdb.Patience)
		defer cancel()
		if err := things.Update(ctx, db.DB, 1); err != nil {
			t.Fatalf("after %s: %v", what, err)
		}
	}
}

func inTx(c call) call {
	return func(ctx context.Context, db *rowlatch.DB) error {
		return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
			if err := things.Update(ctx, tx, 1); err != nil {
				return err
			}
			return c(ctx, tx)
		})
	}
}

// Each call is repeated, with the fuse a step longer each time, until it no longer goes off.
func TestUsersCodeMayPanicAnywhere(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		name := testdb.UniqueName()
		intact := openThings(t, db, name)
		defer fuses.Delete(name)
		observed := db.DB.Observe(observer(name))
		for kind, c := range callsWith(t, db, name) {
			for where, c := range map[string]call{"on the pool": c, "in a transaction": inTx(c)} {
				for _, exit := range []bool{false, true} {
					for n := int64(1); ; n++ {
						what, f := fmt.Sprintf("%s %s, at step %d, Goexit %t", kind, where, n, exit), &fuse{exit: exit}
						f.left.Store(n)
						fuses.Store(name, f)
						survive(t, what, func() { _ = c(t.Context(), observed) })
						if intact(what); f.left.Load() > 0 {
							break
						}
					}
				}
			}
		}
	})
}

// Of callers that may share a commit, one has code that goes off. Only that caller may notice.
func TestAPanicInAGroupStaysWithItsCaller(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		name := testdb.UniqueName()
		intact := openThings(t, db, name)
		defer fuses.Delete(name)
		db.Exec(t, `INSERT INTO things (id, n, version) VALUES (3, 0, 1)`)
		grouped, added, calls := db.DB.Grouped(), int64(0), callsWith(t, db, name)
		for _, kind := range []string{"Set and Returning", "a refusal", "a key", "Store", "Upsert", "Apply", "idempotency.Apply"} {
			for n := int64(1); ; n++ {
				what, f := fmt.Sprintf("%s at step %d", kind, n), &fuse{exit: n%2 == 0}
				f.left.Store(n)
				fuses.Store(name, f)
				var others sync.WaitGroup
				for range 4 {
					added++
					others.Go(func() {
						if err := things.Update(t.Context(), grouped, 3, rowlatch.Add("n", 1)); err != nil {
							t.Errorf("beside %s: %v", what, err)
						}
					})
				}
				survive(t, what, func() { _ = calls[kind](t.Context(), grouped.Observe(observer(name))) })
				survive(t, "a call beside "+what, others.Wait)
				if intact(what); f.left.Load() > 0 {
					break
				}
			}
		}
		if got := db.Int(t, `SELECT n FROM things WHERE id = 3`); got != added {
			t.Errorf("the others added %d, want %d", got, added)
		}
	})
}

func TestNilValuersLeaveThePoolIntact(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		intact := openThings(t, db, "name")
		var none *valuer
		for i, clause := range []rowlatch.Clause{
			rowlatch.Set("name", none), rowlatch.Set("name", &none), rowlatch.Set("name", (*pgxValuer)(nil)), rowlatch.Add("n", none), rowlatch.In("name", none),
			rowlatch.Set("names", []*valuer{none}), rowlatch.Set("doc", map[string]any{"a": none}), rowlatch.Set("name", struct{ *valuer }{}),
		} {
			c := func(ctx context.Context, db *rowlatch.DB) error { return things.Update(ctx, db, 1, clause) }
			list := func(ctx context.Context, db *rowlatch.DB) error {
				return rowlatch.Apply(ctx, db.Grouped(), things.UpdateOp(1), things.UpsertOp(1, clause))
			}
			for _, c := range []call{c, inTx(c), list} {
				what := fmt.Sprint("clause ", i)
				survive(t, what, func() { _ = c(t.Context(), db.DB) })
				intact(what)
			}
		}
	})
}

func TestHooksRunAfterOneHasPanicked(t *testing.T) {
	db, ran := testdb.New(t, "sqlite/sql"), ""
	defer func() {
		if got := recover(); got != "hook" || ran != "abc" {
			t.Errorf("recovered %v after the hooks %s", got, ran)
		}
	}()
	must(t, rowlatch.InTx(t.Context(), db.DB, func(_ context.Context, tx *rowlatch.DB) error {
		must(t, rowlatch.AfterCommit(tx, func() { ran += "a" }))
		must(t, rowlatch.AfterCommit(tx, func() { ran += "b"; panic("hook") }))
		return rowlatch.AfterCommit(tx, func() { ran += "c" })
	}))
}
