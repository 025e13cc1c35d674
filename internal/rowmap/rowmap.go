// Package rowmap maps the fields of a struct to the columns of a row. It reads
// the tags of the common ORMs without importing them, and does no I/O.
//
// [Map] decides once per type how each field is read, copied, compared and
// written, and [Column.Over] adds what the table's column decides. The methods
// of [Column] take the whole struct, as an addressable reflect.Value.
package rowmap

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/rowlatch/rowlatch/internal/shape"
)

// Column is a field that is stored in a column.
type Column struct {
	Name  string
	Field string // the Go name, for messages

	NoInsert  bool
	NoUpdate  bool
	Defaulted bool // an insert leaves a zero value to the server

	Stored *shape.Column // nil unless it is known

	index    []int
	typ      reflect.Type // the field's type
	base     reflect.Type // the same, less one pointer
	holder   reflect.Type // a pointer to base
	kind     kind
	flat     bool // assignment copies base, and == compares it
	nullZero bool
	mayDrop  bool
	asJSON   bool // by its tag
	optional bool // it is behind an embedded pointer
}

// Map returns the columns of the struct type t, in the order of its fields.
func Map(t reflect.Type) ([]*Column, error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%v is not a struct", t)
	}
	m := mapper{root: t}
	if err := m.walk(t, place{}); err != nil {
		return nil, err
	}
	return m.columns, nil
}

type mapper struct {
	root    reflect.Type
	columns []*Column
}

// place is where an embedded struct stands in the model.
type place struct {
	index    []int
	within   []reflect.Type
	path     string
	prefix   string
	readonly bool
	optional bool
	hidden   bool // behind an unexported pointer, which reflection cannot set
}

func (m *mapper) walk(t reflect.Type, at place) error {
	if slices.Contains(at.within, t) {
		return fmt.Errorf("%v embeds itself", t)
	}
	for f := range t.Fields() {
		tag, err := parseTags(f)
		switch {
		case err != nil:
		case tag.skip:
			continue
		case embeds(f, tag):
			err := m.walk(deref(f.Type), place{
				index: slices.Concat(at.index, f.Index), within: append(slices.Clip(at.within), t),
				path: at.path + f.Name + ".", prefix: at.prefix + tag.prefix,
				readonly: at.readonly || tag.noInsert && tag.noUpdate,
				optional: at.optional || f.Type.Kind() == reflect.Pointer,
				hidden:   at.hidden || !f.IsExported() && f.Type.Kind() == reflect.Pointer,
			})
			if err != nil {
				return err
			}
		default:
			err = m.field(t, f, tag, at)
		}
		if err != nil {
			return fmt.Errorf("field %s%s: %w", at.path, f.Name, err)
		}
	}
	return nil
}

func embeds(f reflect.StructField, tag tags) bool {
	t := deref(f.Type)
	if t.Kind() != reflect.Struct {
		return false
	}
	if tag.embed {
		return f.Anonymous || f.IsExported()
	}
	// A struct such as time.Time is one value. bun.BaseModel, whose tag names the table, is empty.
	opaque := !slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported)
	value := implements(t, scannerType) || opaque && (implements(t, jsonMarshalerType) || implements(t, textMarshalerType))
	return f.Anonymous && (t.NumField() == 0 || tag.name == "" && !tag.json && !value)
}

func (m *mapper) field(parent reflect.Type, f reflect.StructField, tag tags, at place) error {
	switch {
	case !f.IsExported() && tag.name == "":
		return nil
	case !f.IsExported() || at.hidden:
		return errors.New("it is unexported, or behind an unexported pointer, so it cannot be set")
	}
	if tag.name == "" && !tag.json {
		if related, err := m.association(parent, f); related || err != nil {
			return err
		}
	}
	c := &Column{
		Name: at.prefix + tag.name, Field: at.path + f.Name,
		NoInsert: tag.noInsert || at.readonly, NoUpdate: tag.noUpdate || at.readonly, Defaulted: tag.defaulted,
		index: slices.Concat(at.index, f.Index), typ: f.Type, base: deref(f.Type), nullZero: tag.nullZero,
		asJSON: tag.json, optional: at.optional,
	}
	if tag.name == "" {
		c.Name += Snake(f.Name)
	}
	var err error
	if c.kind, err = classify(c.base, tag.json); err != nil {
		return fmt.Errorf(`%w; tag it db:"-" if it is not a column`, err)
	}
	c.holder, c.flat = reflect.PointerTo(c.base), isFlat(c.base)
	c.mayDrop = c.kind >= document && holdsStruct(c.base)
	return m.add(c)
}

// add lets a field shadow a deeper one of the same name, as Go does.
func (m *mapper) add(c *Column) error {
	i := slices.IndexFunc(m.columns, func(other *Column) bool { return other.Name == c.Name })
	if i < 0 {
		m.columns = append(m.columns, c)
		return nil
	}
	other := m.columns[i]
	if len(other.index) == len(c.index) || m.root.FieldByIndex(other.index).Name != m.root.FieldByIndex(c.index).Name {
		return fmt.Errorf("column %q also belongs to field %s", c.Name, other.Field)
	}
	if len(c.index) < len(other.index) {
		m.columns[i] = c
	}
	return nil
}

// Type returns the field's type.
func (c *Column) Type() reflect.Type { return c.typ }

// in returns the field for reading. Behind a nil embedded pointer it is zero.
func (c *Column) in(row reflect.Value) reflect.Value {
	v, err := row.FieldByIndexErr(c.index)
	if err != nil {
		return reflect.New(c.typ).Elem()
	}
	return v
}

// absent reports whether the field is behind a nil embedded pointer.
func (c *Column) absent(row reflect.Value) bool {
	if !c.optional {
		return false
	}
	_, err := row.FieldByIndexErr(c.index)
	return err != nil
}

// at returns the field for writing, and allocates embedded pointers on the way.
func (c *Column) at(row reflect.Value) reflect.Value {
	for _, i := range c.index {
		row = allocate(row).Field(i)
	}
	return row
}

// allocate returns what v points to, which it makes if v is nil, or else v itself.
func allocate(v reflect.Value) reflect.Value {
	if v.Kind() != reflect.Pointer {
		return v
	}
	if v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return v.Elem()
}

func deref(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
