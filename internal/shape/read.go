package shape

import (
	"database/sql"
	"encoding/hex"
	"fmt"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// Target returns where to scan the column so that it ends up in dest, which is a pointer.
// That is dest itself, unless the driver would get the value wrong: the bytes of a BIT column
// as digits, for instance. c may be nil.
func (c *Column) Target(dest any) any {
	t := reflect.TypeOf(dest)
	if c == nil || t == nil || c.Class != Bits && c.Class != Span && c.Class != Binary && c.Class != UUID && c.Class != Text && c.Class != Dynamic {
		return dest
	}
	t, scans := core(t)
	switch k := t.Kind(); {
	case scans:
	case c.Class == Bits && k >= reflect.Bool && k <= reflect.Uint64:
		return &converter{dest, c.readBits}
	case c.Class == Text && c.Dialect.TypedArgs && k >= reflect.Int && k <= reflect.Int64 && c.Type != `"char"` && reflect.PointerTo(t).NumMethod() == 0: // which pgx does not convert
		return &converter{dest, func(text string) (any, error) { return strconv.ParseInt(strings.TrimSpace(text), 10, 64) }}
	case c.Class == Span && t == reflect.TypeFor[time.Duration]():
		return &converter{dest, readSpan}
	case k == reflect.Array && reflect.TypeOf(dest).Elem() == t && t.Elem() == reflect.TypeFor[byte]():
		return &converter{dest, func(text string) (any, error) { return Octets([]byte(text), t.Len()) }}
	}
	return dest
}

// core returns the type that t holds behind its pointers, and whether that has a Scan method of its own.
func core(t reflect.Type) (_ reflect.Type, scans bool) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	scans = reflect.PointerTo(t).Implements(reflect.TypeFor[sql.Scanner]())
	if scans && t.Kind() == reflect.Struct && t.NumField() == 2 && t.Field(1).Name == "Valid" {
		return t.Field(0).Type, false // such as sql.NullBool
	}
	return t, scans
}

// Selection returns the SQL that reads the column, for which it has {c}, into a t. c and t may be nil.
func (c *Column) Selection(t reflect.Type) string {
	into := func(k reflect.Kind) bool { held, _ := core(t); return held.Kind() == k }
	switch {
	case c == nil || t == nil:
	case !c.Dialect.TypedArgs:
		if c.Class == Float && c.Size == 32 && into(reflect.Float32) {
			return "{c} + 0e0" // as text, MySQL would send six digits
		}
	case c.Type == "inet" && into(reflect.String):
		return "abbrev({c})"
	case (c.Class == Other || c.Class == Bits || c.Class == Array || c.Type == "interval") && into(reflect.String):
		return "{c}::text" // pgx would ask for a binary form, of a range for instance
	}
	return "{c}"
}

// Found returns a value that was scanned from the column into an interface, with MySQL's bits as a number. c may be nil.
func (c *Column) Found(v any) any {
	if text, ok := numeralOf(v); ok && c != nil && c.Class == Bits && !c.Dialect.TypedArgs {
		v, _ = c.readBits(text) // it has at most 64
	}
	return v
}

func (c *Column) readBits(text string) (any, error) {
	bits := new(big.Int).SetBytes([]byte(text))
	if c.Dialect.TypedArgs {
		bits.SetString("0"+text, 2)
	}
	switch {
	case bits.IsInt64():
		return bits.Int64(), nil
	case bits.IsUint64():
		return bits.Uint64(), nil
	}
	return nil, fmt.Errorf("%d bits do not fit a number", bits.BitLen())
}

func readSpan(text string) (any, error) {
	d, err := parseSpan(text)
	return int64(d), err
}

// Octets returns the n bytes that stored holds, as they are or as hex digits like a UUID's.
func Octets(stored []byte, n int) ([]byte, error) {
	if len(stored) == n {
		return stored, nil
	}
	b, err := hex.DecodeString(strings.ReplaceAll(strings.TrimRight(string(stored), " "), "-", ""))
	if err != nil || len(b) != n {
		return nil, fmt.Errorf("%d bytes do not fit an array of %d", len(stored), n)
	}
	return b, nil
}

// converter scans what read makes of a column's text.
type converter struct {
	dest any
	read func(text string) (any, error)
}

// Scan implements sql.Scanner.
func (c *converter) Scan(src any) error {
	var text sql.NullString
	if err := text.Scan(src); err != nil {
		return err
	}
	dst := reflect.ValueOf(c.dest).Elem()
	if !text.Valid {
		if dst.Kind() != reflect.Pointer && dst.Kind() != reflect.Struct {
			return fmt.Errorf("NULL does not fit %v", dst.Type())
		}
		dst.SetZero()
		return nil
	}
	v, err := c.read(text.String)
	if err != nil {
		return err
	}
	for dst.Kind() == reflect.Pointer {
		dst.Set(reflect.New(dst.Type().Elem()))
		dst = dst.Elem()
	}
	if dst.Kind() == reflect.Struct {
		dst.Field(1).SetBool(true)
		dst = dst.Field(0)
	}
	return assign(dst, reflect.ValueOf(v))
}

func assign(dst, v reflect.Value) error {
	switch {
	case dst.Kind() == reflect.Array:
		reflect.Copy(dst, v)
	case dst.Kind() == reflect.Bool && v.CanInt() && v.Int()>>1 == 0:
		dst.SetBool(v.Int() == 1)
	case dst.CanInt() && v.CanInt() && !dst.OverflowInt(v.Int()), dst.CanUint() && !dst.OverflowUint(v.Convert(reflect.TypeFor[uint64]()).Uint()):
		dst.Set(v.Convert(dst.Type()))
	default:
		return fmt.Errorf("%v does not fit %v", v, dst.Type())
	}
	return nil
}
