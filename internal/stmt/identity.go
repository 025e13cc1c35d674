package stmt

import (
	"slices"

	"github.com/rowlatch/rowlatch/internal/shape"
)

// IsKey reports whether column is part of the key.
func (p *Plan) IsKey(column string) bool {
	return slices.ContainsFunc(p.Key, func(key string) bool { return p.Dialect.SameColumn(key, column) })
}

// Unique reports whether the table's indexes let at most one row have a key. Columns in
// which the scope requires one value count as part of it, like a tenant's.
func (p *Plan) Unique() bool { return p.uniqueWith(nil) }

// Single is [Plan.Unique] with the guards counted like the scope: a write can reach only one row.
func (p *Plan) Single() bool { return p.uniqueWith(p.Guards) }

func (p *Plan) uniqueWith(guards []*Spec) bool {
	return p.Shape.Identifies(func(column string) bool {
		fixes := func(s *Spec) bool { return s.fixes() && p.Dialect.SameColumn(s.Column, column) }
		// One instant has many spellings as text.
		spelt := p.Dialect.TimeAsText && p.Shape.Column(column) != nil && p.Shape.Column(column).Timed
		return !spelt && (p.IsKey(column) || slices.ContainsFunc(p.Scope, fixes) || slices.ContainsFunc(guards, fixes))
	})
}

// fixes reports whether s requires its column to have one value.
func (s *Spec) fixes() bool {
	return s.Role == 0 && (s.Op == Equal && !Is[Expr](s.Value) && !IsNil(s.Value) || s.Op == In && len(s.Values) == 1 && !Is[Expr](s.Values[0]))
}

// Effects returns what triggers and rules can do to a write of kind e.
func (p *Plan) Effects(e shape.Event) shape.Effect { return p.Shape.Effects(e, p.Version != "") }

// Lasting returns p with, as its whole scope, the conditions that the row still passes after p's changes.
func (p Plan) Lasting() *Plan {
	p.Scope = slices.DeleteFunc(slices.Concat(p.Scope, p.Guards), func(s *Spec) bool {
		return s.Role != 0 || clocked(s) || slices.ContainsFunc(p.tested(nil, []*Spec{s}), func(column string) bool {
			return p.Change(column) != nil || p.Dialect.SameColumn(column, p.Version)
		})
	})
	return &p
}

// Picks returns the columns by which a statement finds again the rows that it has picked: the key
// or, if that can repeat or be NULL, the columns of an index that cannot. It reports false if there is none.
func (p *Plan) Picks() ([]string, bool) {
	if p.Shape == nil {
		return p.Key, true
	}
	required := func(column string) bool { c := p.Shape.Column(column); return c != nil && !c.Nullable }
	if p.Shape.Identifies(p.IsKey) && !slices.ContainsFunc(p.Key, func(column string) bool { return !required(column) }) {
		return p.Key, true
	}
	for _, x := range p.Shape.Indexes {
		if p.Shape.Covers(x, required) {
			return x.Columns, true
		}
	}
	return p.Key, p.Shape.Identifies(p.IsKey)
}

// Picked returns a copy of p that finds again the rows which it has locked. Its key is that of [Plan.Picks],
// and its scope also has the guards that a locked row cannot come to fail.
func (p Plan) Picked() *Plan {
	p.Key, _ = p.Picks()
	p.Scope = slices.Concat(p.Scope, slices.DeleteFunc(slices.Clone(p.Guards), clocked))
	return &p
}

// Narrowed returns p, or if only its guards make the key unique, a copy that has those in its scope too.
func (p *Plan) Narrowed() *Plan {
	if len(p.Guards) == 0 || p.Unique() || !p.Single() {
		return p
	}
	n := *p
	n.Wide, n.Scope = p, slices.Concat(p.Scope, slices.DeleteFunc(slices.Clone(p.Guards), func(s *Spec) bool { return !s.fixes() }))
	return &n
}
