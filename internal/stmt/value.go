package stmt

import (
	"database/sql/driver"
	"reflect"
	"unicode/utf8"

	"github.com/rowlatch/rowlatch/internal/dialect"
)

// Plain reduces v to the form a driver would send: nil, int64, float64, bool,
// string, []byte or time.Time. It follows pointers, named types and
// [driver.Valuer], and returns anything else as it is.
func Plain(v any) any {
	if _, ok := v.(Expr); ok {
		return v
	}
	if plain, err := driver.DefaultParameterConverter.ConvertValue(v); err == nil {
		return plain
	}
	return v
}

// IsNil reports whether v would reach the server as NULL.
func IsNil(v any) bool {
	switch plain := Plain(v).(type) {
	case nil:
		return true
	case []byte:
		return plain == nil
	}
	return false
}

// isList reports whether v is a slice other than of bytes.
func isList(v any) bool {
	if _, ok := v.(driver.Valuer); ok {
		return false
	}
	t := reflect.TypeOf(v)
	return t != nil && t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8
}

// Scanned returns a column that was scanned into an interface as [Plain] would, with text as a string.
func Scanned(d *dialect.Dialect, v any) any {
	v = Plain(v)
	if b, ok := v.([]byte); ok && d.TextAsBytes && utf8.Valid(b) {
		return string(b)
	}
	return v
}
