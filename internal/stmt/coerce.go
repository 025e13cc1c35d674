package stmt

import (
	"database/sql/driver"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// untruncated returns a float that is not an int64 as text, and any other value
// as it is. For an integer column pgx would drop the fraction in silence, and
// send NaN as the least int64. PostgreSQL refuses such text.
func untruncated(v any) any {
	r := reflect.Indirect(reflect.ValueOf(v))
	if _, ok := v.(driver.Valuer); ok && r.Kind() == reflect.Struct && r.NumField() > 0 {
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
