package stmt

import (
	"fmt"
	"slices"

	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// Birth returns the plan that inserts row, for an upsert p that has not found it.
//
// A column without an Initial value takes the one value that the scope allows it, or else its
// default. Failing that it gets 0 if p adds to it, and what p sets it to if it cannot be NULL.
func (p *Plan) Birth(row RowID) *Plan {
	n := &Plan{Table: p.Table, Dialect: p.Dialect, Shape: p.Shape, Sure: p.Sure, Account: p.Account, Alone: p.Alone, Subject: p.Subject, Born: true, inserts: true}
	set := func(name, column string, role Role, v any) {
		if n.Err == nil {
			n.Err = n.add(&Spec{Name: name, Kind: KindSet, Column: column, Role: role, Value: v})
		}
	}
	for i, v := range row.Values {
		set("Key", p.Key[i], 0, v)
	}
	for _, s := range p.Initial {
		set(s.Name, s.Column, 0, s.Value)
	}
	for _, s := range p.Scope {
		if c := p.Shape.Column(s.Column); s.fixes() && n.Change(s.Column) == nil && c != nil && !c.Generated {
			set("Scope", s.Column, 0, s.fixed())
		}
	}
	for _, s := range p.Changes {
		e, isExpr := s.Value.(Expr)
		switch c := p.Shape.Column(p.column(s)); {
		case c == nil || c.HasDefault || c.Generated || n.Change(c.Name) != nil:
		case s.Kind != KindSet:
			set(s.Name, s.Column, s.Role, int64(0))
		case !c.Nullable && (!isExpr || len(e.columns()) == 0):
			set(s.Name, s.Column, 0, s.Value)
		}
	}
	return n
}

// CheckInitial returns the error of the first Initial clause that no new row could have.
func (p *Plan) CheckInitial() error {
	b := &Builder{Dialect: p.Dialect, shape: p.Shape, dry: true}
	for i, s := range p.Initial {
		problem := ""
		switch e, isExpr := s.Value.(Expr); {
		case isExpr && len(e.columns()) > 0:
			problem = "Col does not apply to a new row"
		case p.IsKey(s.Column):
			problem = "a new row has the key that it is given"
		case p.Dialect.SameColumn(s.Column, p.Token):
			problem = "the token column is set by fencedwrite"
		case slices.ContainsFunc(p.Initial[:i], func(other *Spec) bool { return p.Dialect.SameColumn(other.Column, s.Column) }):
			problem = "the column has two"
		}
		if problem != "" {
			return fmt.Errorf("Initial(%s): %s", errs.Show(s.Column), problem)
		}
		b.Name(s.Column).value(b.column(s.Column), s.Value, shape.Store)
	}
	return b.err
}

// fixed returns the value that s [Spec.fixes].
func (s *Spec) fixed() any {
	if s.Op == In {
		return s.Values[0]
	}
	return s.Value
}

// claim appends what makes an INSERT lock a duplicate for update, and then fail with
// [dialect.ManyRows]. The lock outlasts the statement, and no trigger's work does.
func (p *Plan) claim(b *Builder) {
	b.SQL(" ON DUPLICATE KEY UPDATE ").Name(p.Claims).SQL(" = (SELECT NULL UNION ALL SELECT NULL)")
}

// Identity returns row with further columns in its key, if that is not unique alone: those to
// which the scope gives one value, or just those of them that a unique index has.
func (p *Plan) Identity(row RowID) RowID {
	if len(p.Scope) == 0 || p.Shape.Identifies(p.IsKey) {
		return row
	}
	fixing := func(column string) int {
		return slices.IndexFunc(p.Scope, func(s *Spec) bool { return s.fixes() && p.Dialect.SameColumn(s.Column, column) })
	}
	index := slices.IndexFunc(p.Shape.Indexes, func(x shape.Index) bool {
		return !x.Deferred && p.Shape.Covers(x, func(column string) bool { return p.IsKey(column) || fixing(column) >= 0 })
	})
	for _, c := range p.Shape.Columns {
		if i := fixing(c.Name); i >= 0 && !p.IsKey(c.Name) && (index < 0 || slices.Contains(p.Shape.Indexes[index].Columns, c.Name)) {
			row.Columns, row.Values = append(slices.Clip(row.Columns), c.Name), append(slices.Clip(row.Values), p.Scope[i].fixed())
		}
	}
	return row
}

// By returns a plan without clauses or a scope, whose key is columns.
func (p *Plan) By(columns []string) *Plan {
	return &Plan{Table: Table{Schema: p.Schema, Name: p.Name, Key: columns}, Dialect: p.Dialect, Shape: p.Shape, Account: p.Account}
}
