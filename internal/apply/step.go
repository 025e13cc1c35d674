package apply

import (
	"slices"

	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// This file says how far a write can reach, and so which shortcuts are open to it.

func (s *step) inserts() bool { return s.Event() == shape.Insert }

// effects returns what triggers and rules can do to s.
func (s *step) effects() shape.Effect {
	if s.Creates {
		return s.plan.Effects(shape.Update) | s.plan.Effects(shape.Insert)
	}
	return s.plan.Effects(s.Event())
}

// contained reports whether s, apart from triggers, bears only on its own row, or only adds one.
func (s *step) contained() bool {
	p, t := s.plan, s.plan.Shape
	if s.queries() || t.Inherited || t.Engine != "" || s.Recorded != nil || len(p.External) > 0 || !s.Sole() {
		return false
	}
	return s.inserts() || s.Event() == shape.Update && !s.relinks()
}

// queries reports whether s may read other rows without a trigger: through a policy, a check or a default.
func (s *step) queries() bool {
	p, t := s.plan, s.plan.Shape
	return t.Constraints == nil || t.RowSecurity || slices.ContainsFunc(t.Constraints.Computed, func(name string) bool {
		return s.Creates || s.inserts() && p.Change(name) == nil
	})
}

// looksAround reports whether s may read or write rows that it does not name. A write to its own table,
// for which twin is set, is safe from triggers that are only assumed, since MySQL's cannot write there.
func (s *step) looksAround(twin bool) bool {
	return s.queries() || s.effects() != 0 && (!twin || len(s.plan.Shape.Triggers) > 0)
}

// relinks reports whether the update s changes a column of a unique or a foreign key.
func (s *step) relinks() bool {
	p, t := s.plan, s.plan.Shape
	linked := func(name string) bool { c := t.Column(name); return c == nil || t.Constraints.Linked[c.Name] }
	return p.Version != "" && linked(p.Version) || slices.ContainsFunc(t.Columns, func(c *shape.Column) bool { return c.Touched && linked(c.Name) }) ||
		slices.ContainsFunc(p.Changes, func(change *stmt.Spec) bool { return linked(p.Changed(change)) })
}

// keySpelt reports whether each part of a key of t is [spelt].
func keySpelt(t *shape.Table, key []string) bool {
	return !slices.ContainsFunc(key, func(name string) bool { return !spelt(t.Column(name)) })
}

// judgeable reports whether the book can stand in for the server, as far as that is known without the row.
func (s *step) judgeable() bool {
	p := s.plan
	if contained := s.contained(); !contained || s.inserts() {
		return contained
	}
	return !slices.ContainsFunc(p.Changes, readsColumn) &&
		!slices.ContainsFunc(s.id.Columns, func(name string) bool { c := p.Shape.Column(name); return !spelt(c) && !measured(c) }) &&
		testable(p, p.Scope) && testable(p, p.Guards)
}

func readsColumn(change *stmt.Spec) bool {
	e, ok := change.Value.(stmt.Expr)
	column, _ := e.Parts()
	return ok && column != ""
}

// spelt reports whether the keys in c are as a rule read as they were written.
func spelt(c *shape.Column) bool {
	return c != nil && slices.Contains([]shape.Class{shape.Integer, shape.Text, shape.UUID, shape.Binary, shape.Enum}, c.Class)
}

// measured reports whether a key that has been read from c finds its row again, though it may be written in other ways.
func measured(c *shape.Column) bool { return c != nil && (c.Temporal() || c.Class == shape.Decimal) }
