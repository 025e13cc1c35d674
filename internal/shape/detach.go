package shape

import (
	"bytes"
	"reflect"
	"time"
)

// Detach returns a value that binds as v does, and that the owner of v cannot change. It reports
// false if only the driver knows what to make of v. c may be nil.
func (c *Column) Detach(v any) (any, bool) {
	if Flat(v) {
		return v, true
	}
	if c == nil {
		return nil, false
	}
	if own, ok := c.encoded(v); ok {
		text, isText := own.Value.(string)
		return text, isText
	}
	plain, err := reduce(v)
	switch plain := plain.(type) {
	case []byte:
		return bytes.Clone(plain), true
	case octets:
		return plain, true
	}
	if foreign(plain) && c.Class == JSON {
		bound, err := c.Bind(v, Store)
		return bound.Value, err == nil
	}
	return plain, err == nil && !foreign(plain)
}

// Flat reports whether v refers to nothing that can change.
func Flat(v any) bool {
	switch v.(type) {
	case nil, int, int64, string, bool, time.Time:
		return true
	}
	return flat(reflect.TypeOf(v))
}

func flat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return flat(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !flat(field.Type) {
				return t.ConvertibleTo(reflect.TypeFor[time.Time]())
			}
		}
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return false
	}
	return true
}
