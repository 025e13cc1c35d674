package optimistic

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/rowmap"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// model is what a Store works out once about its table and its struct type.
type model struct {
	resolved stmt.Table
	name     string

	columns []*column
	key     []*column
	version *column
	typed   []*column // those whose PostgreSQL type matters
	mayDrop bool      // a JSON column holds a struct
	selects map[*dialect.Dialect]string
}

type column struct {
	*rowmap.Column
	position int
	identity bool // the version, or part of the key
	scoping  bool // a change may move the row out of Table.Scope
}

func newModel(table rowlatch.Table, t reflect.Type) (*model, error) {
	table.Key = slices.Clone(table.Key)
	resolved, err := stmt.Resolve(table)
	if err != nil {
		return nil, err
	}
	if table.Version == "" {
		return nil, resolved.Wrap(errors.New("optimistic.NewStore needs Table.Version"))
	}
	m := &model{resolved: resolved, name: resolved.String(), selects: map[*dialect.Dialect]string{}}
	if err := m.bind(t); err != nil {
		return nil, resolved.Wrap(fmt.Errorf("optimistic.NewStore[%v]: %w", t, err))
	}
	for _, d := range dialect.All {
		m.selects[d] = m.selectList(d)
	}
	return m, nil
}

func (m *model) bind(t reflect.Type) error {
	mapped, err := rowmap.Map(t)
	if err != nil {
		return err
	}
	scoped := m.resolved.ScopeColumns()
	for i, field := range mapped {
		if err := dialect.CheckName(field.Name); err != nil {
			return fmt.Errorf("field %s: %w", field.Field, err)
		}
		c := &column{Column: field, position: i, scoping: slices.ContainsFunc(scoped, func(name string) bool {
			return strings.EqualFold(name, field.Name) || name == m.resolved.Version // which every change advances
		})}
		m.columns = append(m.columns, c)
		m.mayDrop = m.mayDrop || c.MayDrop()
		if c.NeedsType() {
			m.typed = append(m.typed, c)
		}
	}
	for _, name := range append(slices.Clip(m.resolved.Key), m.resolved.Version) {
		c := m.claim(name)
		if c == nil {
			return fmt.Errorf("no field for column %s: add one, or tag one db:%q", errs.ShowName(name), name)
		}
		c.identity = true
		m.key = append(m.key, c)
	}
	m.key, m.version = m.key[:len(m.key)-1], m.key[len(m.key)-1]
	if token := m.claim(m.resolved.Token); token != nil {
		token.NoInsert, token.NoUpdate = true, true
	}
	probe := reflect.New(t).Elem()
	err = m.version.SetInt(probe, 1)
	if n, _ := m.version.Int(probe); err != nil || n != 1 {
		return fmt.Errorf("field %s holds the version, so it must be an integer", m.version.Field)
	}
	return nil
}

// claim returns the column that the table calls name, spelt as the table has it.
func (m *model) claim(name string) *column {
	i := slices.IndexFunc(m.columns, func(c *column) bool { return c.Name == name })
	if i < 0 {
		i = slices.IndexFunc(m.columns, func(c *column) bool { return strings.EqualFold(c.Name, name) })
	}
	if i < 0 {
		return nil
	}
	m.columns[i].Name = name
	return m.columns[i]
}

// selectList is the start of the statement that reads a row. On PostgreSQL the
// types come first, since they decide how later columns are decoded.
func (m *model) selectList(d *dialect.Dialect) string {
	var types, items []string
	for _, c := range m.columns {
		item := d.Quote("", c.Name)
		if d.Arrays && c.NeedsType() {
			types, item = append(types, rowmap.TypeOf(item)), c.Expression(item)
		}
		items = append(items, item)
	}
	return "SELECT " + strings.Join(append(types, items...), ", ")
}

// copy gives dst a deep copy of the columns of src.
func (m *model) copy(dst, src reflect.Value) {
	for _, c := range m.columns {
		c.Copy(dst, src)
	}
}

// assign gives dst the columns of src, and leaves its other fields alone.
func (m *model) assign(dst, src reflect.Value) {
	for _, c := range m.columns {
		c.Assign(dst, src)
	}
}

func (m *model) versionOf(row reflect.Value) int64 {
	n, _ := m.version.Int(row) // bind has seen that the field is an integer
	return n
}

// keyOf returns the key that row holds.
func (m *model) keyOf(row reflect.Value, d *dialect.Dialect) (rowlatch.Key, error) {
	key := make(rowlatch.Key, len(m.key))
	for i, c := range m.key {
		var err error
		if key[i], err = c.Key(row, d.Arrays); err != nil {
			return nil, m.resolved.Wrap(err)
		}
	}
	return key, nil
}

// sourceList holds, by position, what a read learnt of each column. It is nil if
// there was nothing to learn.
type sourceList []rowmap.Source

func (s sourceList) of(c *column) rowmap.Source {
	if s == nil {
		return rowmap.Source{}
	}
	return s[c.position]
}

// change is a column and the value to bind for it.
type change struct {
	*column
	value any
}

// changes returns what a function made of before. It undoes edits to fields
// that are never written, so that after stays true to the row.
func (m *model) changes(before, after reflect.Value, sources sourceList) ([]change, error) {
	var changes []change
	for _, c := range m.columns {
		switch {
		case c.Equal(before, after):
		case c.identity:
			return nil, fmt.Errorf("the function changed field %s, which holds the key or the version", c.Field)
		case c.NoUpdate:
			c.Copy(after, before)
		default:
			if err := c.CheckRewrite(sources.of(c)); err != nil {
				return nil, err
			}
			value, err := c.Value(after, sources.of(c).Type)
			if err != nil {
				return nil, err
			}
			changes = append(changes, change{c, value})
		}
	}
	return changes, nil
}

// detach gives dst the changed field of src as a later read would find it, and
// leaves neither dst nor the change sharing memory with src.
func (c *change) detach(dst, src reflect.Value, sources sourceList) error {
	reread, err := c.Reread(dst, c.value, sources.of(c.column).Type)
	if !reread {
		c.Copy(dst, src)
		c.value, err = c.Value(dst, sources.of(c.column).Type)
	}
	return err
}
