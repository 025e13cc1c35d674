package stmt

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// checkConditions checks the members of a scope or of Any, which only test the row.
func (t *Table) checkConditions(specs []*Spec) error {
	for _, s := range specs {
		if s.Err == nil && s.Kind != KindGuard {
			return fmt.Errorf("%s is not a plain condition", s.Name)
		}
		if err := t.checkClause(s); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) checkClause(s *Spec) error {
	if err := t.clauseProblem(s); err != nil {
		if s.Column != "" {
			return fmt.Errorf("%s(%s): %w", s.Name, errs.Show(s.Column), err)
		}
		return fmt.Errorf("%s: %w", s.Name, err)
	}
	return nil
}

func (t *Table) clauseProblem(s *Spec) error {
	switch {
	case s.Err != nil:
		return s.Err
	case s.Kind&(KindExternal|KindLimit|KindOption|KindKeys) != 0:
		return nil
	case s.Kind == KindScope || s.Op == Any:
		if len(s.Of) == 0 {
			return errors.New("no condition given")
		}
		return t.checkConditions(s.Of)
	case slices.ContainsFunc(s.Values, tangled) || tangled(s.Value):
		return fmt.Errorf("a sum has more than %d terms", MaxDepth)
	case len(s.Values) > MaxArgs:
		return fmt.Errorf("%d values, and the limit is %d", len(s.Values), MaxArgs)
	}
	if err := checkValues(s); err != nil {
		return err
	}
	switch {
	case s.Role == RoleVersion && t.Version == "":
		return errors.New("Table.Version is not set")
	case s.Role == RoleToken && t.Token == "":
		return errors.New("Table.Token is not set")
	case s.Op >= Less && s.Op <= AtMost && IsNil(s.Value):
		return errors.New("cannot compare with nil: use IsNull or NotNull")
	case s.Op >= Less && s.Op <= AtMost && isNaN(s.Value):
		return errors.New("cannot compare with NaN")
	case slices.ContainsFunc(s.Values, IsNil):
		return errors.New("nil is among the values: use Any with IsNull")
	case slices.ContainsFunc(s.Values, isList):
		return errors.New("a value is a slice: spread it, as in In(column, values...)")
	}
	return dialect.CheckName(t.column(s))
}

// operand appends the column that s tests.
func (t *Table) operand(b *Builder, s *Spec) *Builder {
	if s.Role != 0 {
		return b.SQL("COALESCE(").Name(t.column(s)).SQL(", 0)")
	}
	return b.Name(s.Column)
}

// Condition appends the test that a guard, stamp or external guard makes.
func (t *Table) Condition(b *Builder, s *Spec) {
	switch {
	case s.Kind == KindExternal:
		s.External.Condition(b)
	case s.Op == Any:
		b.SQL("(")
		for i, member := range s.Of {
			t.Condition(b.Sep(i, " OR "), member)
		}
		b.SQL(")")
	case s.Op == In:
		b.among(s.Column, s.Values, true)
	case s.Op == IsNull, s.Op == Equal && IsNil(s.Value):
		t.operand(b, s).SQL(" IS NULL")
	case s.Op == NotNull, s.Op == NotEqual && IsNil(s.Value):
		t.operand(b, s).SQL(" IS NOT NULL")
	case s.Op == NotEqual:
		t.comparison(b.SQL("("), s, Equal).SQL(") IS NOT TRUE")
	default:
		t.comparison(b, s, s.Op)
	}
}

func (t *Table) comparison(b *Builder, s *Spec, op Op) *Builder {
	if s.Role != 0 {
		return t.operand(b, s).SQL(operators[op]).value(b.column(t.column(s)), s.Value, shape.Compare)
	}
	return b.compare(s.Column, op, s.Value)
}

// clocked reports whether s reads the server's clock.
func clocked(s *Spec) bool {
	now := func(v any) bool { e, ok := v.(Expr); return ok && e.now }
	return now(s.Value) || slices.ContainsFunc(s.Values, now) || slices.ContainsFunc(s.Of, clocked)
}

// ScopeColumns returns the columns that decide whether a row is within the scope.
func (t *Table) ScopeColumns() []string { return t.tested(nil, t.Scope) }

// Tested returns the columns that the scope and the guards read.
func (p *Plan) Tested() []string { return p.tested(p.ScopeColumns(), p.Guards) }

// tested appends to columns those that conditions read.
func (t *Table) tested(columns []string, conditions []*Spec) []string {
	for _, s := range conditions {
		names := []string{t.column(s)}
		for _, v := range append([]any{s.Value}, s.Values...) {
			if e, ok := v.(Expr); ok {
				names = append(names, e.columns()...)
			}
		}
		for _, name := range names {
			if name != "" && !slices.Contains(columns, name) {
				columns = append(columns, name)
			}
		}
		columns = t.tested(columns, s.Of)
	}
	return columns
}
