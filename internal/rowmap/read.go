package rowmap

import (
	"bytes"
	"database/sql"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Listed reports whether the field is a PostgreSQL array, which is read as JSON.
func (c *Column) Listed() bool {
	return c.kind == list && c.Stored != nil && c.Stored.Class == shape.Array
}

// Source is the stored document of a column that [Column.MayDrop], which a read keeps for a write that follows.
type Source []byte

// Target returns where to scan the column, for [Column.Finish] to complete. source may be nil.
func (c *Column) Target(row reflect.Value, source *Source) any {
	switch {
	case c.kind == blob:
		return new([]byte)
	case c.kind == dynamic:
		return new(any)
	case c.kind >= fixed && c.optional:
		return &decoder{column: c, field: reflect.New(c.typ).Elem(), source: source}
	case c.kind >= fixed:
		return &decoder{column: c, field: c.at(row), source: source}
	case c.held():
		return reflect.New(c.holder).Interface()
	}
	return c.at(row).Addr().Interface()
}

// held reports whether the field is scanned through a pointer, so that NULL
// reads as its zero value, and leaves an embedded pointer nil.
func (c *Column) held() bool {
	return c.kind == scalar && c.typ == c.base || c.optional && c.kind <= custom
}

// Finish moves what was scanned into target to the field, which is zero.
func (c *Column) Finish(row reflect.Value, target any) {
	if d, ok := target.(*decoder); ok {
		if c.optional && d.found {
			c.at(row).Set(d.field)
		}
		return
	}
	switch scanned := reflect.ValueOf(target).Elem(); {
	case !c.held() && c.kind != blob && c.kind != dynamic, scanned.IsNil():
	case c.kind == blob:
		allocate(c.at(row)).SetBytes(scanned.Bytes())
	case c.kind == dynamic:
		allocate(c.at(row)).Set(reflect.ValueOf(c.found(scanned.Interface())))
	default:
		allocate(c.at(row)).Set(scanned.Elem())
	}
}

// found returns a driver's value as an interface field holds it.
func (c *Column) found(v any) any {
	switch {
	case c.Stored == nil:
		return v
	case c.Stored.Class == shape.Binary || c.Stored.Class == shape.Bits:
		return c.Stored.Found(v)
	}
	if _, ok := v.([]byte); ok {
		return stmt.Scanned(c.Stored.Dialect, v)
	}
	return v
}

// decoder fills a field straight from the driver's buffer.
type decoder struct {
	column *Column
	field  reflect.Value
	source *Source
	found  bool // the column was not NULL
}

// Scan implements sql.Scanner.
func (d *decoder) Scan(src any) error {
	switch src := src.(type) {
	case nil:
		return d.ScanBytes(nil)
	case []byte:
		return d.ScanBytes(src)
	case time.Time:
		return d.ScanBytes(src.AppendFormat(nil, time.RFC3339Nano))
	case string:
		return d.ScanBytes([]byte(src))
	}
	return d.ScanBytes(fmt.Append(nil, src))
}

// ScanBytes implements pgx's BytesScanner, which saves a copy.
func (d *decoder) ScanBytes(src []byte) error {
	c := d.column
	d.field.SetZero()
	if d.found = src != nil; !d.found || len(src) == 0 && c.kind != mixed {
		return nil
	}
	if d.source != nil && c.mayDrop {
		*d.source = bytes.Clone(src)
	}
	var err error
	switch {
	case c.kind == fixed:
		err = setFixed(allocate(d.field), src)
	case c.kind == textual:
		err = allocate(d.field).Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText(src)
	case c.kind == mixed && !json.Valid(src):
		allocate(d.field).Set(reflect.ValueOf(string(src)))
	case c.Listed():
		err = decodeArray(allocate(d.field), src, c.Stored.Type)
	default:
		err = decodeJSON(d.field, src)
	}
	if err != nil {
		return fmt.Errorf("field %s: %w", c.Field, err)
	}
	return nil
}

func setFixed(dst reflect.Value, src []byte) error {
	b, err := shape.Octets(src, dst.Len())
	copy(dst.Bytes(), b)
	return err
}

// Reread sets a JSON field to what a read would find once value, from
// [Column.Value], is stored: an int in a map becomes a float64, for instance.
// It reports false, and does nothing, for a field that needs no such step.
func (c *Column) Reread(row reflect.Value, value any) (bool, error) {
	if c.kind < document || c.Listed() || value == nil {
		return false, nil
	}
	var s sql.Scanner = &decoder{column: c, field: c.at(row)}
	return true, s.Scan(value)
}
