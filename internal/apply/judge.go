package apply

import (
	"reflect"
	"slices"

	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// entry is a write that the book has let pass: an insert, or an update of state.
type entry struct {
	step   *step      // nil for the insert of an upsert's row
	insert *stmt.Plan // nil for an update
	state  *state
	// proof, for the insert of an upsert's row, finds that row if it has the defaults that the book has assumed.
	proof func() order

	changes []change
	quiet   bool // the server is sure to take the update, and nothing looks at what it leaves
	returns bool // its Returning columns are yet to be read
}

// change is what an update does to one column.
type change struct {
	column *shape.Column
	kind   stmt.Kind // KindSet or KindAdd
	value  any
	summed bool // it is an add that the book can follow
	delta  amount
}

// differs reports whether the column is sure to be left with another value.
func (ch change) differs() bool { return ch.summed && ch.delta.compare(amount{}) != 0 }

// hearing is the judging of one call.
type hearing struct {
	entries []entry // those before the step that refuses, if one does
	refusal error
	undo    []func()
}

// hear judges c, and leaves its writes in the book. It reports false if only the server can tell.
func hear(c *call) (h hearing, ok bool) {
	for i := range c.steps {
		s := &c.steps[i]
		if s.inserts() {
			h.entries = append(h.entries, entry{step: s, insert: s.plan})
			continue
		}
		if !s.row.sheet.judged || s.row.state == nil && !h.create(c, s) {
			return h, false
		}
		refusal, ok := verdict(s)
		if !ok {
			c.doubtful = !s.row.state.spent
			return h, false
		} else if refusal != nil {
			h.refusal = failure{i, refusal}
			return h, true
		}
		h.update(s)
	}
	return h, true
}

// retract takes the call's writes out of the book.
func (h *hearing) retract() {
	for _, undo := range slices.Backward(h.undo) {
		undo()
	}
}

// create puts in the book the row that s makes, if it is an upsert and the row's values are beyond doubt.
func (h *hearing) create(c *call, s *step) bool {
	if !s.Creates || c.loud || !s.row.settled {
		return false
	}
	p, r := write.Versioned(s.plan.Birth(s.Row)), s.row
	for i, name := range s.id.Columns {
		column := p.Shape.Column(name)
		if _, sure := stored(column, s.id.Values[i]); !sure || !spelt(column) || column.Serial || column.Padded {
			return false
		}
	}
	if p.Err != nil {
		return false
	}
	r.state = &state{sheet: r.sheet, key: s.id.Values, text: s.name.text, cells: make([]cell, len(r.sheet.columns))}
	p.Zoned = r.sheet.plan.Zoned // or else no read has shown that the row is missing
	var assumed []*stmt.Spec
	for _, column := range r.sheet.columns {
		constant, ok := p.Shape.Constraints.Constants[column.Name]
		switch v, sure := stored(column, constant); {
		case p.Change(column.Name) != nil || p.Dialect.SameColumn(column.Name, p.Version):
		case ok && sure && v.form == numeric:
			r.state.set(column, v)
			assumed = append(assumed, &stmt.Spec{Kind: stmt.KindGuard, Op: stmt.Equal, Column: column.Name, Value: constant})
		case !column.HasDefault && !column.Generated && column.Nullable:
			r.state.set(column, cell{form: null})
			assumed = append(assumed, &stmt.Spec{Kind: stmt.KindGuard, Op: stmt.IsNull, Column: column.Name})
		}
	}
	for _, set := range p.Sets() {
		column := p.Shape.Column(p.Changed(set))
		if column == nil {
			r.state = nil
			return false
		}
		v, _ := stored(column, set.Value)
		r.state.set(column, v)
	}
	e := entry{insert: p}
	if len(assumed) > 0 {
		e.proof = func() order { return proofOrder(r.sheet.plan, s.id, assumed) }
	}
	h.entries, h.undo = append(h.entries, e), append(h.undo, func() { r.state = nil })
	return true
}

// verdict returns the refusal of s, or nil. It reports false if only the server can tell.
func verdict(s *step) (refusal error, ok bool) {
	p, r := s.plan, s.row.state
	if r.spent || slices.ContainsFunc(p.Scope, func(g *stmt.Spec) bool { return r.test(p, g) != passes }) {
		return nil, false
	}
	for _, g := range p.Guards {
		switch r.test(p, g) {
		case unclear:
			return nil, false
		case fails:
			refusal = r.refusal(p, g)
			return refusal, refusal != nil
		case passes:
		}
	}
	return nil, true
}

// update makes the changes of s in the book.
func (h *hearing) update(s *step) {
	p, r := s.plan, s.row.state
	before := r.cells
	r.cells, h.undo = slices.Clone(before), append(h.undo, func() { r.cells, r.spent = before, false })
	e := entry{step: s, state: r, quiet: true, changes: make([]change, 0, len(p.Changes)+1)}
	for _, spec := range p.Changes {
		e.change(p.Shape.Column(p.Changed(spec)), spec.Kind, spec.Value)
	}
	if p.Bump != nil {
		e.change(p.Shape.Column(p.Version), stmt.KindAdd, p.Bump.Value)
	} else if p.Version != "" {
		e.change(p.Shape.Column(p.Version), stmt.KindAdd, int64(1))
	}
	for i, c := range r.sheet.columns {
		if c.Generated || c.Touched {
			r.cells[i] = cell{}
		}
	}
	r.spent = s.effects() != 0
	e.returns = slices.ContainsFunc(p.Returning, func(spec *stmt.Spec) bool { return !r.fill(p.Shape.Column(spec.Column), spec.Value) })
	e.quiet = e.quiet && !r.spent
	h.entries = append(h.entries, e)
}

func (e *entry) change(c *shape.Column, kind stmt.Kind, value any) {
	ch := change{column: c, kind: stmt.KindSet, value: value}
	var after cell
	var sure bool
	if kind != stmt.KindAdd {
		after, sure = stored(c, value)
	} else if ch.kind = kind; !stmt.Is[stmt.Expr](value) {
		if delta, ok := operand(c, value, shape.Add); ok {
			after, sure = e.state.cell(c).plus(c, delta)
			ch.summed, ch.delta = sure, delta
		}
	}
	e.state.set(c, after)
	constraints := e.step.plan.Shape.Constraints
	watched := constraints.Checked[c.Name] || c.Touched || after.form == null || // which one partition may forbid
		kind != stmt.KindAdd && !stmt.Is[stmt.Expr](value) && slices.Contains(constraints.Indexed, c.Name)
	e.changes, e.quiet = append(e.changes, ch), e.quiet && sure && !watched
}

// fill stores the value of c in dest, if both are plain integers.
func (r *state) fill(c *shape.Column, dest any) bool {
	to, v := reflect.Indirect(reflect.ValueOf(dest)), r.cell(c)
	if v.form != numeric || c.Class != shape.Integer || !to.CanInt() || reflect.TypeOf(dest).NumMethod() > 0 {
		return false
	}
	if v.number.large != nil || to.OverflowInt(v.number.small) {
		return false
	}
	to.SetInt(v.number.small)
	return true
}
