package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// Verify returns each way in which s differs from a.Table, with the version trigger if a has it.
func (a Addition) Verify(s *shape.Table) []error {
	t := a.Table
	problems := absent(s, "Key", t.Key)
	if len(problems) == 0 && !a.keyIsUnique(s) {
		problems = append(problems, fmt.Errorf("Table.Key %q is not unique: it needs a primary key or a unique index on whole columns and all rows", t.Key))
	}
	for _, name := range a.Columns {
		if column := s.Column(name); column == nil {
			problems = append(problems, fmt.Errorf("%w: add it with migrations.AddColumns, or with `rowlatch add-columns`", noColumn(a.field(name), name)))
		} else if err := a.checkType(column); err != nil {
			problems = append(problems, err)
		}
	}
	problems = append(problems, absent(s, "Scope", t.ScopeColumns())...)
	if _, found := a.findTrigger(s); a.Trigger && !found {
		problems = append(problems, fmt.Errorf("the version trigger %s does not exist, or this account may not see it", errs.ShowName(a.triggerName())))
	}
	if s.Engine != "" {
		problems = append(problems, fmt.Errorf("engine %s has no transactions or row locks: use InnoDB", errs.ShowName(s.Engine)))
	}
	return problems
}

// keyIsUnique reports whether some unique index has no part outside the key.
func (a Addition) keyIsUnique(s *shape.Table) bool {
	inKey := func(column string) bool {
		return slices.ContainsFunc(a.Table.Key, func(key string) bool { return a.Dialect.SameColumn(key, column) })
	}
	return slices.ContainsFunc(s.Indexes, func(x shape.Index) bool { return !x.Prefix && s.Covers(x, inKey) })
}

func absent(s *shape.Table, field string, names []string) (problems []error) {
	for _, name := range names {
		if s.Column(name) == nil {
			problems = append(problems, noColumn(field, name))
		}
	}
	return problems
}

func noColumn(field, name string) error {
	return fmt.Errorf("column %s of Table.%s does not exist", errs.ShowName(name), field)
}

// field says which field of the table names one of a.Columns.
func (a Addition) field(column string) string {
	if a.Dialect.SameColumn(column, a.Table.Version) {
		return "Version"
	}
	return "Token"
}

// checkType refuses a column that would overflow: a busy row passes 16 or 24
// bits of versions in days, and a lease's token is a time in microseconds.
func (a Addition) checkType(c *shape.Column) error {
	field, need := a.field(c.Name), "BIGINT"
	fits := c.Type == "bigint" || backendFor(a.Dialect).wideIntegers && strings.Contains(c.Type, "int")
	if field == "Version" {
		need = "INTEGER or BIGINT"
		fits = fits || c.Type == "integer" || c.Type == "int"
	}
	switch {
	case c.Generated:
		return fmt.Errorf("column %s of Table.%s is generated, and cannot be written", errs.ShowName(c.Name), field)
	case !fits:
		return fmt.Errorf("column %s of Table.%s has type %s, expected %s", errs.ShowName(c.Name), field, errs.ShowName(c.Type), need)
	}
	return nil
}
