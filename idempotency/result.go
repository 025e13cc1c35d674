package idempotency

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// encode returns value as JSON, and as a replay will decode it.
func encode[T any](value T) (encoded []byte, decoded T, err error) {
	if encoded, err = marshal(&value); err != nil {
		return nil, decoded, fmt.Errorf("the result cannot be stored: %w", err)
	}
	if len(encoded) > MaxResult {
		return nil, decoded, fmt.Errorf("the result has %d bytes as JSON, and the limit is %d", len(encoded), MaxResult)
	}
	if decoded, err = decode[T](encoded); err != nil {
		return nil, decoded, err
	}
	if path, differs := difference(reflect.ValueOf(&value).Elem(), reflect.ValueOf(&decoded).Elem()); differs {
		return nil, decoded, fmt.Errorf("result%s does not survive encoding as JSON, so a replay would differ", path)
	}
	return encoded, decoded, nil
}

func marshal[T any](value T) ([]byte, error) {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	err := enc.Encode(value)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), err
}

func decode[T any](encoded []byte) (value T, err error) {
	if err = json.Unmarshal(encoded, &value); err != nil {
		err = fmt.Errorf("the result cannot be decoded as %v: %w", reflect.TypeFor[T](), err)
	}
	return value, err
}

// difference finds a part of before that after has lost, such as an unexported
// field or an int in an interface. Unlike [reflect.DeepEqual] it lets through
// what loses no data: an empty slice or map that became nil, a field tagged
// "-", and a type such as time.Time that encodes itself, if it encodes the same.
func difference(before, after reflect.Value) (path string, differs bool) {
	if !before.IsValid() || !after.IsValid() {
		return "", before.IsValid() != after.IsValid()
	}
	if before.Type() != after.Type() {
		return "", true
	}
	if before.CanInterface() && encodesItself(before.Type()) {
		return "", !bytes.Equal(ownEncoding(before), ownEncoding(after))
	}
	switch before.Kind() {
	case reflect.Pointer, reflect.Interface:
		return difference(before.Elem(), after.Elem())
	case reflect.Struct:
		for i := range before.NumField() {
			if f := before.Type().Field(i); f.Tag.Get("json") != "-" {
				if path, differs := difference(before.Field(i), after.Field(i)); differs {
					return "." + f.Name + path, true
				}
			}
		}
	case reflect.Slice, reflect.Array:
		if before.Len() != after.Len() {
			return "", true
		}
		for i := range before.Len() {
			if path, differs := difference(before.Index(i), after.Index(i)); differs {
				return fmt.Sprintf("[%d]%s", i, path), true
			}
		}
	case reflect.Map:
		return mapDifference(before, after)
	case reflect.Func:
		return "", !before.IsNil()
	default:
		return "", !before.Equal(after)
	}
	return "", false
}

// mapDifference matches keys by their encoding if they have their own: a time
// is not == to itself once decoded.
func mapDifference(before, after reflect.Value) (path string, differs bool) {
	if before.Len() != after.Len() {
		return "", true
	}
	find := after.MapIndex
	if before.CanInterface() && encodesItself(before.Type().Key()) {
		values := make(map[string]reflect.Value, after.Len())
		for key, value := range after.Seq2() {
			values[string(ownEncoding(key))] = value
		}
		find = func(key reflect.Value) reflect.Value { return values[string(ownEncoding(key))] }
	}
	for key, value := range before.Seq2() {
		if path, differs := difference(value, find(key)); differs {
			return "[" + errs.Show(fmt.Sprint(key)) + "]" + path, true
		}
	}
	return "", false
}

func encodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	if !p.Implements(reflect.TypeFor[json.Marshaler]()) && !p.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return false
	}
	// A struct may have the method only from a field that it embeds, and then its other fields are dropped.
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if f.Anonymous && encodesItself(f.Type) {
				return false
			}
		}
	}
	return true
}

// ownEncoding encodes a copy of v through a pointer, which has all its methods.
func ownEncoding(v reflect.Value) []byte {
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	encoded, _ := marshal(p.Interface()) // a failure differs from any encoding
	return encoded
}
