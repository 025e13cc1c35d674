package tabletest_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pessimistic"
)

func (x *trial[V]) calls() []func() call[V] {
	return []func() call[V]{x.insert, x.insert, x.update, x.update, x.update, x.edit, x.edit, x.save, x.crowd, x.remove, x.look, x.look, x.move, x.updateAll}
}

// value is a value for the column v, and what the column is to make of it.
type value[V any] struct {
	v             *V
	exact, misfit bool
}

func (x *trial[V]) value() value[V] {
	values := x.values()
	i := x.rng.IntN(len(values) + 1)
	if i == len(values) && !x.byValue {
		return value[V]{exact: true}
	}
	i %= len(values)
	return value[V]{&values[i], i < len(x.exact), i >= len(x.exact)+len(x.rounded)}
}

// guard returns a random condition on v, and the same in Go.
func (x *trial[V]) guard() (rowlatch.Clause, string, func(record[V]) bool) {
	if x.compare == nil || x.rng.IntN(3) == 0 {
		return rowlatch.Greater("n", 0), "", func(record[V]) bool { return true }
	}
	operands := slices.Concat(x.exact, x.misfits)
	if _, isText := any(operands[0]).(string); isText { // a time's or a float's last digits may be lost in the driver
		operands = x.values()
	}
	a, b := choose(x.rng, operands), choose(x.rng, operands)
	guards := []struct {
		name   string
		clause rowlatch.Clause
		holds  func(V) bool
	}{
		{"=", rowlatch.Equal("v", a), func(v V) bool { return x.compare(v, a) == 0 }},
		{"<>", rowlatch.NotEqual("v", a), func(v V) bool { return x.compare(v, a) != 0 }},
		{"in", rowlatch.In("v", a, b), func(v V) bool { return x.compare(v, a) == 0 || x.compare(v, b) == 0 }},
		{"<", rowlatch.Less("v", a), func(v V) bool { return x.compare(v, a) < 0 }},
		{">=", rowlatch.AtLeast("v", a), func(v V) bool { return x.compare(v, a) >= 0 }},
	}
	if x.unordered {
		guards = guards[:3]
	}
	g := choose(x.rng, guards)
	return g.clause, fmt.Sprintf(" if v %s %s (%s)", g.name, show(&a), show(&b)), func(r record[V]) bool { return r.V == nil && g.name == "<>" || r.V != nil && g.holds(*r.V) }
}

// aim returns a call on a random key with a random guard, and the verdict that is due.
func (x *trial[V]) aim(name string) (c call[V], key any, guard rowlatch.Clause) {
	id, v := x.rng.Int64N(4)+1, x.value().v
	if key = id; x.byValue {
		v = &x.exact[x.rng.IntN(len(x.exact))]
		key = *v
	}
	guard, condition, holds := x.guard()
	c.name = fmt.Sprintf("%s of %v%s", name, key, condition)
	c.targets = slices.DeleteFunc(x.rows(), func(r record[V]) bool { return x.byValue && !x.equal(r.V, v) || !x.byValue && r.ID != id })
	switch {
	case len(c.targets) == 0:
		c.refusal = rowlatch.ErrNotFound
	case len(c.targets) > 1:
		c.unsound = true
	case !holds(c.targets[0]):
		c.refusal = rowlatch.ErrCondition
	}
	return c, key, guard
}

// stored checks that one row was added, which is got and is what was asked for.
func (x *trial[V]) stored(added []record[V], got, asked record[V], v value[V]) {
	switch {
	case len(added) != 1:
		x.t.Errorf("the new rows are %v, want one", added)
	case !x.identical(added[0], got):
		x.t.Errorf("%v is stored, and %v was returned", added[0], got)
	case got.ID != asked.ID, got.Status != asked.Status, !x.altersN && got.N != asked.N, x.derives && got.G != got.N+1, got.Version <= asked.Version,
		(got.V == nil) != (v.v == nil), v.exact && v.v != nil && !x.equal(got.V, v.v):
		x.t.Errorf("%v is stored, want %v with v=%s and a later version", got, asked, show(v.v))
	}
}

// change returns a new value for v, or the one that the call's row has if that is its key.
func (x *trial[V]) change(c *call[V]) value[V] {
	v := x.value()
	if x.byValue {
		if v = (value[V]{exact: true}); len(c.targets) > 0 {
			v.v = c.targets[0].V
		}
	}
	c.name, c.unsound = c.name+" to "+show(v.v), c.unsound || v.misfit
	return v
}

func returning[V any](r *record[V]) []rowlatch.Clause {
	return []rowlatch.Clause{
		rowlatch.Returning("tenant", &r.Tenant), rowlatch.Returning("id", &r.ID), rowlatch.Returning("v", &r.V), rowlatch.Returning("n", &r.N),
		rowlatch.Returning("g", &r.G), rowlatch.Returning("status", &r.Status), rowlatch.Returning("version", &r.Version),
	}
}

func plusOne[V any](r record[V]) record[V] {
	r.N++
	return r
}

func (x *trial[V]) insert() call[V] {
	v, rows := x.value(), x.rows()
	asked := record[V]{Tenant: 1, ID: x.rng.Int64N(5) + 1, V: v.v, N: x.rng.Int64N(9) + 1, Status: "open"}
	if x.byValue {
		asked.ID = x.rng.Int64N(1e9) + 1
	}
	got, byStore := asked, x.rng.IntN(2) == 0
	c := call[V]{name: fmt.Sprintf("Insert(%v), by a store: %v", asked, byStore), unsound: v.misfit}
	switch {
	case slices.ContainsFunc(rows, func(r record[V]) bool { return r.Tenant == 1 && r.ID == asked.ID || x.byValue && x.equal(r.V, v.v) }):
		c.refusal = rowlatch.ErrExists
	case x.byValue && !v.exact && !v.misfit, slices.ContainsFunc(rows, func(r record[V]) bool { return r.ID == asked.ID }):
		return x.look() // the table decides whether that is a duplicate
	}
	c.do = func(ctx context.Context, db *rowlatch.DB) error {
		if byStore {
			return x.store.Insert(ctx, db, &got)
		}
		return x.table.Insert(ctx, db, append(returning(&got),
			rowlatch.Set("tenant", 1), rowlatch.Set("id", asked.ID), rowlatch.Set("v", v.v), rowlatch.Set("n", asked.N), rowlatch.Set("status", "open"))...)
	}
	c.check = func(added []record[V]) {
		x.stored(added, got, asked, v)
		var key any = got.ID
		if x.byValue {
			key = *got.V
		}
		if found, err := x.store.Get(x.t.Context(), x.pool.DB, key); err != nil || !x.identical(found, got) {
			x.t.Errorf("the key of %v finds %v, %v", got, found, err)
		}
	}
	return c
}

func (x *trial[V]) update() call[V] {
	c, key, guard := x.aim("Table.Update")
	var got record[V]
	v, clauses, returns := x.change(&c), []rowlatch.Clause{guard, rowlatch.Add("n", 1)}, x.rng.IntN(2) == 0
	if !x.byValue {
		clauses = append(clauses, rowlatch.Set("v", v.v))
	}
	if returns {
		clauses = append(clauses, returning(&got)...)
	}
	c.do = func(ctx context.Context, db *rowlatch.DB) error { return x.table.Update(ctx, db, key, clauses...) }
	c.check = func(added []record[V]) {
		if !returns && len(added) > 0 {
			got = added[0]
		}
		x.stored(added, got, plusOne(c.targets[0]), v)
	}
	return c
}

func (x *trial[V]) edit() call[V] {
	c, key, guard := x.aim("Store.Update")
	var got record[V]
	v := x.change(&c)
	c.do = func(ctx context.Context, db *rowlatch.DB) (err error) {
		got, err = x.store.Update(ctx, db, key, func(r *record[V]) error {
			if r.N++; !x.byValue {
				r.V = v.v
			}
			return nil
		}, guard)
		return err
	}
	c.check = func(added []record[V]) { x.stored(added, got, plusOne(c.targets[0]), v) }
	return c
}

func (x *trial[V]) save() call[V] {
	c, _, guard := x.aim("Save")
	if len(c.targets) == 0 {
		return x.look()
	}
	got, v := plusOne(c.targets[0]), x.change(&c)
	if got.V = v.v; x.rng.IntN(3) == 0 && len(c.targets) == 1 {
		got.Version--
		c.refusal = optimistic.ErrConflict
	}
	c.do = func(ctx context.Context, db *rowlatch.DB) error { return x.store.Save(ctx, db, &got, guard) }
	c.check = func(added []record[V]) { x.stored(added, got, plusOne(c.targets[0]), v) }
	return c
}

// crowd sends several updates at once, which may coalesce.
func (x *trial[V]) crowd() call[V] {
	c, key, _ := x.aim("updates at once")
	if len(c.targets) != 1 || x.picky {
		return x.look()
	}
	results, errs := make([]record[V], 5), make([]error, 5)
	c.refusal, c.onPool = nil, true
	c.do = func(ctx context.Context, db *rowlatch.DB) error {
		var wg sync.WaitGroup
		for i := range results {
			wg.Go(func() {
				results[i], errs[i] = x.store.Update(ctx, db, key, func(r *record[V]) error { r.N++; return nil })
			})
		}
		wg.Wait()
		return errors.Join(errs...)
	}
	c.check = func(added []record[V]) {
		slices.SortFunc(results, func(a, b record[V]) int { return cmp.Compare(a.Version, b.Version) })
		before := c.targets[0]
		for _, got := range results {
			x.stored([]record[V]{got}, got, plusOne(before), value[V]{v: before.V})
			before = got
		}
		if len(added) != 1 || !x.identical(added[0], before) {
			x.t.Errorf("%v is stored, and the results were %v", added, results)
		}
	}
	return c
}

func (x *trial[V]) remove() call[V] {
	c, key, guard := x.aim("Delete")
	c.do = func(ctx context.Context, db *rowlatch.DB) error { return x.table.Delete(ctx, db, key, guard) }
	c.check = func(added []record[V]) { same(x.t, "the rows in its place", len(added), 0) }
	return c
}

// look reads or locks a row.
func (x *trial[V]) look() call[V] {
	locks := x.rng.IntN(2) == 0
	c, key, guard := x.aim(map[bool]string{false: "Get", true: "Lock"}[locks])
	var got record[V]
	found := c.targets
	c.targets = nil
	c.do = func(ctx context.Context, db *rowlatch.DB) (err error) {
		if locks {
			return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
				if err := pessimistic.Lock(ctx, tx, x.table, []any{key}, guard); err != nil {
					return err
				}
				rows, err := x.store.Lock(ctx, tx, []any{key}, guard)
				if err == nil {
					got = rows[0]
				}
				return err
			})
		}
		got, err = x.store.Get(ctx, db, key, guard)
		return err
	}
	c.check = func(added []record[V]) {
		if len(added) > 0 || !x.identical(got, found[0]) {
			x.t.Errorf("got %v and added %v, and %v is stored", got, added, found)
		}
	}
	if locks && slices.Contains(x.used, "row security") && c.unsound {
		return x.look() // the policy may leave one of the rows
	}
	return c
}

func (x *trial[V]) move() call[V] {
	c, key, guard := x.aim("Transition")
	var got record[V]
	to := choose(x.rng, []string{"open", "paid"})
	c.do = func(ctx context.Context, db *rowlatch.DB) error {
		return x.machine.Transition(ctx, db, key, to, append(returning(&got), guard)...)
	}
	c.check = func(added []record[V]) {
		asked := c.targets[0]
		asked.Status = to
		x.stored(added, got, asked, value[V]{v: asked.V})
	}
	return c
}

func (x *trial[V]) updateAll() call[V] {
	guard, condition, holds := x.guard()
	c, byMachine := call[V]{name: "UpdateAll" + condition}, x.rng.IntN(2) == 0
	c.targets = slices.DeleteFunc(x.rows(), func(r record[V]) bool { return !holds(r) })
	if x.picky || (x.twins || x.byValue) && (byMachine || x.front != "") {
		return x.look() // the table may skip some of the rows, or they cannot be told apart
	}
	var n int64
	var keys []rowlatch.Key
	clauses, reports := []rowlatch.Clause{guard, rowlatch.Add("n", 1)}, len(c.targets)%2 == 1 && !x.twins && !x.byValue
	if reports {
		clauses = append(clauses, rowlatch.ReturningKeys(&keys))
	}
	c.do = func(ctx context.Context, db *rowlatch.DB) (err error) {
		if byMachine {
			n, err = x.machine.TransitionAll(ctx, db, "paid", clauses...)
		} else {
			n, err = x.table.UpdateAll(ctx, db, clauses...)
		}
		return err
	}
	c.check = func(added []record[V]) {
		same(x.t, "the count and the rows changed", []int{int(n), len(added)}, []int{len(c.targets), len(c.targets)})
		if reports {
			same(x.t, "the number of keys", len(keys), len(added))
		}
	}
	return c
}
