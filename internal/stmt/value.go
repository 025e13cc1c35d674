package stmt

import (
	"database/sql/driver"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rowlatch/rowlatch/internal/dialect"
)

// untruncated returns a float that is not an int64 as text, and any other value
// as it is. For an integer column pgx would drop the fraction in silence, and
// send NaN as the least int64. PostgreSQL refuses such text.
func untruncated(v any) any {
	r := reflect.Indirect(reflect.ValueOf(v))
	if Is[driver.Valuer](v) && r.Kind() == reflect.Struct && r.NumField() > 0 {
		r = r.Field(0) // as in sql.NullFloat64; other Valuers can be costly to ask
	}
	if !r.CanFloat() {
		return v
	}
	f, ok := Plain(v).(float64)
	if !ok || f == math.Trunc(f) && math.Abs(f) < 1<<63 {
		return v
	}
	return strconv.FormatFloat(f, 'f', -1, r.Type().Bits())
}

// Is reports whether the value v is a T.
func Is[T any](v any) bool {
	_, ok := v.(T)
	return ok
}

// isWord reports whether v is text that is not a number.
func isWord(v any) bool {
	text, ok := Plain(v).(string)
	return ok && !decimal.MatchString(strings.TrimSpace(text))
}

func isNaN(v any) bool {
	f, ok := Plain(v).(float64)
	return ok && math.IsNaN(f)
}

// compare appends "column op v", and what keeps it from passing by coercion
// between text and numbers.
func (b *Builder) compare(column string, op Op, v any) *Builder {
	d := b.Dialect
	if b.Name(column).SQL(operators[op]).Value(v); d.NotNumber == "" {
		return b
	}
	switch plain := Plain(v).(type) {
	case string:
		if isWord(plain) {
			b.Fill(d.NotNumber, column, nil)
		}
	case int64, uint64, float64:
		if op == Equal && d.SameDigits != "" {
			b.Fill(d.SameDigits, column, fmt.Sprint(plain))
		}
	}
	return b
}

// Plain reduces v to the form a driver would send: nil, int64, float64, bool,
// string, []byte or time.Time. It follows pointers, named types and
// [driver.Valuer], and returns anything else as it is.
func Plain(v any) any {
	if Is[Expr](v) {
		return v
	}
	if plain, err := driver.DefaultParameterConverter.ConvertValue(v); err == nil {
		return plain
	}
	return v
}

// IsNil reports whether v would reach the server as NULL.
func IsNil(v any) bool {
	v = Plain(v)
	b, isBytes := v.([]byte)
	return v == nil || isBytes && b == nil
}

// isList reports whether v is a slice other than of bytes.
func isList(v any) bool {
	t := reflect.TypeOf(v)
	return t != nil && !Is[driver.Valuer](v) && t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8
}

// Scanned returns a column that was scanned into an interface as [Plain] would, with text as a string.
func Scanned(d *dialect.Dialect, v any) any {
	v = Plain(v)
	if b, ok := v.([]byte); ok && d.TextAsBytes && utf8.Valid(b) {
		return string(b)
	}
	return v
}
