package optimistic

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/rowmap"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// model is what a Store works out once about its table and its struct type, and
// again for each description of the table: see [model.over].
type model struct {
	resolved stmt.Table
	name     string

	columns  []*column
	key      []*column
	version  *column
	maxFirst int64 // bounds a first version, for the field's sake
	mayDrop  bool  // a JSON column holds a struct

	table   *shape.Table // nil in the Store's own model
	selects stmt.Query   // the start of the statement that reads a row
	// unshared is set once it is known that calls on this table cannot share a write.
	unshared *atomic.Bool
}

type column struct {
	*rowmap.Column
	position int
	identity bool // the version, or part of the key
	scoping  bool // a change may move the row out of Table.Scope
	computed bool // an update may change it unasked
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
	m := &model{resolved: resolved, name: resolved.String()}
	if err := m.bind(t); err != nil {
		return nil, resolved.Wrap(fmt.Errorf("optimistic.NewStore[%v]: %w", t, err))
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
	for m.maxFirst = write.MaxFirst; m.version.SetInt(probe, 2*m.maxFirst-1) != nil; {
		m.maxFirst /= 2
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

// over returns m with what the columns of t decide.
func (m *model) over(t *shape.Table) *model {
	o := *m
	o.table, o.columns, o.key, o.unshared = t, make([]*column, len(m.columns)), nil, new(atomic.Bool)
	b := stmt.New(t.Dialect).SQL("SELECT ")
	for i, field := range m.columns {
		c := *field
		c.Column, c.computed = c.Over(t.Column(c.Name)), c.NoInsert && c.NoUpdate && c.Name != m.resolved.Token
		if s := c.Stored; s != nil {
			c.computed = c.computed || s.Touched || s.Generated && !s.Serial
			if s.Generated && !c.identity {
				c.NoInsert, c.NoUpdate = true, true
			}
			if s.Generated && !s.Serial {
				o.unshared.Store(true) // each function is to see it computed from the changes before its own
			}
		}
		o.columns[i] = &c
		b.Sep(i, ", ").Selected(c.Stored, c.Name, c.Type(), c.Listed())
	}
	for _, c := range m.key {
		o.key = append(o.key, o.columns[c.position])
	}
	o.version, o.selects = o.columns[m.version.position], b.Query()
	return &o
}

// targets returns where each field of dst is read to, for [model.finish], and the same as their columns are scanned. sources may be nil.
func (m *model) targets(dst reflect.Value, sources sourceList) (own, scanned []any) {
	n := len(m.columns)
	both := make([]any, 2*n)
	own, scanned = both[:n], both[n:]
	for i, c := range m.columns {
		var source *rowmap.Source
		if sources != nil {
			source = &sources[i]
		}
		own[i] = c.Target(dst, source)
		scanned[i] = c.Stored.Target(own[i])
	}
	return own, scanned
}

// finish moves what has been scanned to the fields of dst.
func (m *model) finish(dst reflect.Value, own []any) {
	for i, c := range m.columns {
		c.Finish(dst, own[i])
	}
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
		c.Prune(dst, src)
		c.Assign(dst, src)
	}
}

func (m *model) versionOf(row reflect.Value) int64 {
	n, _ := m.version.Int(row) // bind has seen that the field is an integer
	return n
}

// keyOf returns the key that row holds.
func (m *model) keyOf(row reflect.Value) (rowlatch.Key, error) {
	key := make(rowlatch.Key, len(m.key))
	for i, c := range m.key {
		var err error
		if key[i], err = c.Over(nil).Value(row); err != nil {
			return nil, m.resolved.Wrap(err)
		}
	}
	return key, nil
}
