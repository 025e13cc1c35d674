package stmt

import (
	"database/sql/driver"
	"math"
	"reflect"
	"unicode/utf8"

	"github.com/rowlatch/rowlatch/internal/dialect"
)

// Is reports whether the value v is a T.
func Is[T any](v any) bool {
	_, ok := v.(T)
	return ok
}

func isNaN(v any) bool {
	f, ok := Plain(v).(float64)
	return ok && math.IsNaN(f)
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
