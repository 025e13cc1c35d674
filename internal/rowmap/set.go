package rowmap

import (
	"bytes"
	"database/sql"
	"encoding"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Int returns the value of an integer field, in which NULL counts as 0.
func (c *Column) Int(row reflect.Value) (n int64, ok bool) {
	v := c.in(row)
	if v.CanInt() {
		return v.Int(), true
	}
	value, err := c.encode(v)
	value = stmt.Plain(value)
	n, ok = value.(int64)
	return n, err == nil && (ok || value == nil)
}

// SetInt is [Column.Set] for an integer.
func (c *Column) SetInt(row reflect.Value, n int64) error {
	if v := c.at(row); v.CanInt() && !v.OverflowInt(n) {
		v.SetInt(n)
		return nil
	}
	return c.Set(row, n)
}

// Set stores value, which is not nil, in the field, converted as a driver would.
func (c *Column) Set(row reflect.Value, value any) error {
	field := c.at(row)
	field.SetZero()
	if err := convert(allocate(field), value); err != nil {
		return fmt.Errorf("field %s cannot hold %s: %w", c.Field, errs.Show(value), err)
	}
	return nil
}

func convert(dst reflect.Value, value any) error {
	src := reflect.Indirect(reflect.ValueOf(value))
	if src.Kind() == dst.Kind() && src.CanConvert(dst.Type()) && isFlat(dst.Type()) {
		dst.Set(src.Convert(dst.Type()))
		return nil
	}
	value = stmt.Plain(value)
	if scanner, ok := dst.Addr().Interface().(sql.Scanner); ok {
		return scanner.Scan(value)
	}
	b, ok := value.([]byte)
	switch k, _ := classify(dst.Type(), false); {
	case ok && k == blob:
		dst.SetBytes(bytes.Clone(b))
		return nil
	case ok:
		return parse(dst, string(b))
	}
	return parse(dst, fmt.Sprint(value))
}

// timeLayouts are PostgreSQL's forms of timestamptz, timestamp and date.
var timeLayouts = []string{time.DateTime + "Z07", time.DateTime + "Z07:00", time.DateTime + "Z07:00:00", time.DateTime, time.DateOnly}

// parse sets dst from a value's text.
func parse(dst reflect.Value, text string) error {
	k, err := classify(dst.Type(), false)
	target := dst.Addr().Interface()
	if scanner, ok := target.(sql.Scanner); ok {
		return scanner.Scan(text)
	}
	switch {
	case err != nil:
		return err
	case k == scalar:
		return parseScalar(dst, text)
	case k == fixed:
		return setFixed(dst, []byte(text))
	case k == blob:
		dst.SetBytes([]byte(text))
		return nil
	}
	if u, ok := target.(encoding.TextUnmarshaler); ok && k != document {
		return u.UnmarshalText([]byte(text))
	}
	return decodeJSON(dst, []byte(text))
}

func parseScalar(dst reflect.Value, text string) (err error) {
	switch {
	case dst.Kind() == reflect.String:
		dst.SetString(text)
	case dst.Kind() == reflect.Bool:
		var b bool
		b, err = strconv.ParseBool(text)
		dst.SetBool(b)
	case dst.CanInt():
		var n int64
		n, err = strconv.ParseInt(text, 10, dst.Type().Bits())
		dst.SetInt(n)
	case dst.CanUint():
		var n uint64
		n, err = strconv.ParseUint(text, 10, dst.Type().Bits())
		dst.SetUint(n)
	case dst.CanFloat():
		var f float64
		f, err = strconv.ParseFloat(text, dst.Type().Bits())
		dst.SetFloat(f)
	default:
		for _, layout := range timeLayouts {
			var t time.Time
			if t, err = time.Parse(layout, text); err == nil {
				dst.Set(reflect.ValueOf(t).Convert(dst.Type()))
				break
			}
		}
	}
	return err
}
