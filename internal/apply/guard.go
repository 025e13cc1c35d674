package apply

import (
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// truth is the result of a guard, as far as it is beyond doubt. The better of two is the greater.
type truth uint8

const (
	fails truth = iota
	unclear
	passes
)

func truthOf(b bool) truth {
	if b {
		return passes
	}
	return fails
}

// test evaluates a guard of p as [stmt.Table.Condition] has the server do.
func (r *state) test(p *stmt.Plan, s *stmt.Spec) (best truth) {
	if s.Op == stmt.Any {
		for _, member := range s.Of {
			best = max(best, r.test(p, member))
		}
		return best
	}
	c, v := r.tested(p, s)
	switch isNil := s.Op <= stmt.NotEqual && stmt.IsNil(s.Value); {
	case v.form == unknown:
		return unclear
	case s.Op == stmt.IsNull, s.Op == stmt.Equal && isNil:
		return truthOf(v.form == null)
	case s.Op == stmt.NotNull, s.Op == stmt.NotEqual && isNil:
		return truthOf(v.form != null)
	case s.Op == stmt.NotEqual:
		return passes - r.compare(p, c, v, stmt.Equal, s.Value)
	case s.Op != stmt.In:
		return r.compare(p, c, v, s.Op, s.Value)
	}
	for _, value := range s.Values {
		best = max(best, r.compare(p, c, v, stmt.Equal, value))
	}
	return best
}

// tested returns the column that the guard s is about, and its cell.
func (r *state) tested(p *stmt.Plan, s *stmt.Spec) (*shape.Column, cell) {
	c := p.Shape.Column(p.Changed(s))
	if v := r.cell(c); v.form != null || s.Role == 0 {
		return c, v
	}
	return c, cell{form: numeric}
}

func (r *state) compare(p *stmt.Plan, c *shape.Column, v cell, op stmt.Op, value any) truth {
	switch {
	case v.form == null:
		return fails
	case v.form == textual && op == stmt.Equal && !stmt.Is[stmt.Expr](value):
		// Text that differs may still be equal by the column's collation.
		if bound, err := c.Bind(value, shape.Compare); err == nil && bound.Value == v.text {
			return passes
		}
	case v.form == numeric:
		if n, ok := r.evaluate(p, c, value); ok {
			order := v.number.compare(n)
			return truthOf([...]bool{stmt.Equal: order == 0, stmt.Less: order < 0, stmt.Greater: order > 0, stmt.AtLeast: order >= 0, stmt.AtMost: order <= 0}[op])
		}
	}
	return unclear
}

// evaluate returns the number that c is compared with: a value, or another column of its class.
func (r *state) evaluate(p *stmt.Plan, c *shape.Column, value any) (amount, bool) {
	e, ok := value.(stmt.Expr)
	if !ok {
		return operand(c, value, shape.Compare)
	}
	name, terms := e.Parts()
	other := p.Shape.Column(name)
	if other == nil || len(terms) > 0 || other.Numeric() != c.Numeric() { // a sum can overflow
		return amount{}, false
	}
	v := r.cell(other)
	return v.number, v.form == numeric
}

// refusal returns the error of the guard s, which fails, or nil if only the server can say what it found.
func (r *state) refusal(p *stmt.Plan, s *stmt.Spec) error {
	refusal := stmt.Refusal{Guard: s}
	if s.Op != stmt.Any {
		c, v := r.tested(p, s)
		found, ok := v.found(c)
		if !ok || s.Role != 0 && !stmt.Is[int64](found) {
			return nil
		}
		refusal.Column, refusal.Found = p.Changed(s), found
	}
	return stmt.Postponed(refusal)
}
