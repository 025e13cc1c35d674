package schema

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// Verify returns each way in which the database differs from a.Table, with the
// version trigger if a has it. err is set only if the catalog could not be read.
func (a Addition) Verify(ctx context.Context, h *conn.Handle) (problems []error, err error) {
	t := a.Table
	s, err := Inspect(ctx, h, t.Schema, t.Name)
	if errors.Is(err, ErrNoTable) {
		return []error{err}, nil
	}
	if err != nil {
		return nil, err
	}
	problems = absent(s, "Key", t.Key)
	if len(problems) == 0 {
		unique, err := a.keyIsUnique(ctx, h, s.catalog)
		if err != nil {
			return nil, err
		}
		if !unique {
			problems = append(problems, fmt.Errorf("Table.Key %q is not unique: it needs a primary key or a unique index on whole columns and all rows", t.Key))
		}
	}
	for _, name := range a.Columns {
		if column, found := s.Column(name); !found {
			problems = append(problems, fmt.Errorf("%w: add it with migrations.AddColumns, or with `rowlatch add-columns`", noColumn(a.field(name), name)))
		} else if err := a.checkType(column); err != nil {
			problems = append(problems, err)
		}
	}
	problems = append(problems, absent(s, "Scope", t.ScopeColumns())...)
	if _, found := s.Triggers[a.triggerName()]; a.Trigger && !found {
		problems = append(problems, fmt.Errorf("the version trigger %s does not exist, or this account may not see it", errs.ShowName(a.triggerName())))
	}
	if s.catalog.engine.SQL != "" {
		var engine string
		if _, err := h.Read(ctx, s.catalog.engine, conn.Into(&engine)); err != nil {
			return nil, err
		}
		if engine != "" {
			problems = append(problems, fmt.Errorf("engine %s has no transactions or row locks: use InnoDB", engine))
		}
	}
	return problems, nil
}

// keyIsUnique reports whether some unique index has no part outside the key.
func (a Addition) keyIsUnique(ctx context.Context, h *conn.Handle, c catalog) (bool, error) {
	indexes, unfit := map[string]bool{}, map[string]bool{}
	_, err := h.Read(ctx, c.unique, func(r conn.Row) error {
		var index, column string
		err := r.Scan(&index, &column)
		indexes[index] = true
		if !slices.ContainsFunc(a.Table.Key, func(key string) bool { return a.Dialect.SameColumn(key, column) }) {
			unfit[index] = true
		}
		return err
	})
	return len(indexes) > len(unfit), err
}

func absent(s *Shape, field string, names []string) (problems []error) {
	for _, name := range names {
		if _, found := s.Column(name); !found {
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
func (a Addition) checkType(c Column) error {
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
