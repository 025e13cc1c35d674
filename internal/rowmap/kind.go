package rowmap

import (
	"database/sql"
	"database/sql/driver"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/shape"
)

// kind is how a field travels to and from the server.
type kind uint8

const (
	scalar   kind = iota + 1 // a bool, number, string or time
	native                   // a type that the driver knows better than we do
	custom                   // a sql.Scanner and driver.Valuer
	blob                     // a slice of bytes
	dynamic                  // an interface that holds what the driver makes of the column
	fixed                    // an array of bytes
	textual                  // an encoding.TextMarshaler
	document                 // JSON
	mixed                    // an interface over long text: JSON, or a string that is no JSON as it is
	list                     // JSON, or a PostgreSQL array if the column is one
)

var (
	timeType            = reflect.TypeFor[time.Time]()
	durationType        = reflect.TypeFor[time.Duration]()
	scannerType         = reflect.TypeFor[sql.Scanner]()
	valuerType          = reflect.TypeFor[driver.Valuer]()
	jsonMarshalerType   = reflect.TypeFor[json.Marshaler]()
	textMarshalerType   = reflect.TypeFor[encoding.TextMarshaler]()
	textUnmarshalerType = reflect.TypeFor[encoding.TextUnmarshaler]()
)

func implements(t, iface reflect.Type) bool { return reflect.PointerTo(t).Implements(iface) }

func classify(t reflect.Type, asJSON bool) (kind, error) {
	k, pkg := t.Kind(), t.PkgPath()
	sequence := k == reflect.Slice || k == reflect.Array
	scans, values := implements(t, scannerType), implements(t, valuerType)
	switch {
	case asJSON:
	case strings.HasSuffix(pkg, "/pgtype") || pkg == "net" || pkg == "net/netip":
		return native, nil
	case scans && values:
		return custom, nil
	case isScalar(t):
		return scalar, nil
	case scans || values:
		return 0, fmt.Errorf("%v needs both a Scan and a Value method, and has only one", t)
	case k == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return blob, nil
	case k == reflect.Array && t.Elem() == reflect.TypeFor[byte]():
		return fixed, nil
	case implements(t, textMarshalerType) && implements(t, textUnmarshalerType) && !implements(t, jsonMarshalerType):
		return textual, nil
	case k == reflect.Pointer:
		return 0, fmt.Errorf("*%v is a pointer to a pointer", t)
	case sequence:
		return list, checkJSON(t, map[reflect.Type]bool{})
	}
	return document, checkJSON(t, map[reflect.Type]bool{})
}

func isScalar(t reflect.Type) bool {
	k := t.Kind()
	return k >= reflect.Bool && k <= reflect.Uint64 || k == reflect.Float32 || k == reflect.Float64 || k == reflect.String ||
		k == reflect.Struct && t.ConvertibleTo(timeType)
}

// checkJSON reports why values of t would not survive a trip through JSON.
func checkJSON(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] || implements(t, jsonMarshalerType) || implements(t, textMarshalerType) {
		return nil
	}
	seen[t] = true
	switch k := t.Kind(); {
	case k == reflect.Struct:
		return checkFields(t, seen)
	case k == reflect.Map:
		key := t.Key().Kind()
		if key != reflect.String && (key < reflect.Int || key > reflect.Uintptr) && !implements(t.Key(), textUnmarshalerType) {
			return fmt.Errorf("the keys of %v cannot be stored as JSON", t)
		}
		return checkJSON(t.Elem(), seen)
	case k == reflect.Pointer || k == reflect.Slice || k == reflect.Array:
		return checkJSON(t.Elem(), seen)
	case isScalar(t) || k == reflect.Interface && t.NumMethod() == 0:
		return nil
	}
	return fmt.Errorf("%v cannot be stored in a column", t)
}

func checkFields(t reflect.Type, seen map[reflect.Type]bool) error {
	visible := t.NumField() == 0
	for f := range t.Fields() {
		if !f.IsExported() && !f.Anonymous {
			continue
		}
		visible = true
		if f.Tag.Get("json") == "-" || !f.IsExported() {
			continue
		}
		if err := checkJSON(f.Type, seen); err != nil {
			return err
		}
	}
	if !visible {
		return fmt.Errorf("%v has no exported field to store", t)
	}
	return nil
}

// isFlat reports whether a value of t shares nothing mutable with its copies.
func isFlat(t reflect.Type) bool {
	switch {
	case isScalar(t):
		return true
	case t.Kind() == reflect.Array:
		return isFlat(t.Elem())
	case t.Kind() != reflect.Struct:
		return false
	}
	for f := range t.Fields() {
		if !isFlat(f.Type) {
			return false
		}
	}
	return true
}

// Over returns the field as it is stored in column, which is nil if nothing is known of it.
func (c *Column) Over(column *shape.Column) *Column {
	over := *c
	switch over.Stored = column; {
	case c.base.Kind() != reflect.Interface || c.asJSON:
	case column == nil:
		over.kind = dynamic
	case column.Document || strings.Contains(column.Type, "json") && column.Class != shape.Array:
	case column.Class == shape.Text && strings.HasSuffix(column.Type, "text") && column.Type != "citext":
		over.kind = mixed
	default:
		over.kind = dynamic
	}
	return &over
}
