package stmt

import (
	"slices"

	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// Detach returns copies of p and row whose values the caller cannot change, so that another goroutine
// can use them after the call has returned. It also returns about how many bytes those values
// take. It reports false if one cannot be copied. A guard of the copy may refuse with a [Late].
func (p *Plan) Detach(row RowID) (_ *Plan, _ RowID, size int, ok bool) {
	c, d := *p, detacher{plan: p}
	c.Scope, c.Changes, c.Guards, c.Initial = d.specs(p.Scope), d.specs(p.Changes), d.specs(p.Guards), d.specs(p.Initial)
	if p.First != nil {
		c.First = d.spec(p.First)
	}
	row.Values = slices.Clone(row.Values)
	for i, v := range row.Values {
		row.Values[i] = d.value(row.Columns[i], v)
	}
	return &c, row, d.size, !d.failed
}

// Late is a refusal whose error is yet to be made, by the goroutine that owns the guard's values.
type Late struct {
	Refusal
	kind error
}

// Postponed returns r as a [Late].
func Postponed(r Refusal) error { return &Late{r, errs.Sentinel(r.Guard.Rank, "rowlatch: refused")} }

func (l *Late) Error() string { return l.kind.Error() }

func (l *Late) Unwrap() error { return l.kind }

// Resolve returns the guard's error for row.
func (l *Late) Resolve(row RowID) error {
	for l.Row = row; l.Guard.original != nil; {
		l.Guard = l.Guard.original
	}
	return l.Guard.Refuse(l.Refusal)
}

type detacher struct {
	plan     *Plan
	size     int
	replaced int // how many values
	failed   bool
}

func (d *detacher) specs(given []*Spec) []*Spec {
	specs := given
	for i, s := range given {
		if own := d.spec(s); own != s {
			specs = slices.Clone(specs)
			specs[i] = own
		}
	}
	return specs
}

func (d *detacher) spec(s *Spec) *Spec {
	before, column := d.replaced, d.plan.column(s)
	value, values, of := s.Value, d.values(column, s.Values), d.specs(s.Of)
	if value != nil {
		value = d.value(column, value)
	}
	if d.replaced == before {
		return s
	}
	own := *s
	own.Value, own.Values, own.Of, own.Refuse, own.original = value, values, of, Postponed, s
	return &own
}

func (d *detacher) values(column string, given []any) []any {
	values := slices.Clone(given)
	for i, v := range values {
		values[i] = d.value(column, v)
	}
	return values
}

func (d *detacher) value(column string, v any) any {
	if e, ok := v.(Expr); ok {
		e.terms = d.values(column, e.terms)
		return e
	}
	if !shape.Flat(v) {
		var ok bool
		v, ok = d.plan.Shape.Column(column).Detach(v)
		d.replaced, d.failed = d.replaced+1, d.failed || !ok
	}
	const least = 16
	switch plain := Plain(v).(type) {
	case string:
		d.size += len(plain)
	case []byte:
		d.size += len(plain)
	}
	d.size += least
	return v
}
