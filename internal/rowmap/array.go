package rowmap

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/stmt"
)

// decodeArray reads what [stmt.Builder.Selected] makes of a PostgreSQL array.
func decodeArray(dst reflect.Value, src []byte, pgType string) error {
	var items []any
	if err := json.Unmarshal(src, &items); err != nil {
		return err
	}
	return setItems(dst, items, pgType)
}

func setItems(dst reflect.Value, items []any, pgType string) error {
	if dst.Kind() == reflect.Slice {
		dst.Set(reflect.MakeSlice(dst.Type(), len(items), len(items)))
	} else if dst.Kind() != reflect.Array || dst.Len() != len(items) {
		return fmt.Errorf("an array of %d elements does not fit %v", len(items), dst.Type())
	}
	for i, item := range items {
		var err error
		switch item := item.(type) {
		case []any:
			err = setItems(allocate(dst.Index(i)), item, pgType)
		case string:
			err = setItem(allocate(dst.Index(i)), item, pgType)
		default:
			// As a zero value, the NULL would be written back as one.
			if slot := dst.Index(i); !isNil(slot) && !implements(slot.Type(), scannerType) {
				err = fmt.Errorf("a NULL element does not fit %v", slot.Type())
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func setItem(dst reflect.Value, text, pgType string) error {
	digits, binary := strings.CutPrefix(text, `\x`)
	if k, _ := classify(dst.Type(), false); !binary || k == scalar || holdsText(pgType) {
		return parse(dst, text)
	}
	b, err := hex.DecodeString(digits)
	if err != nil {
		return err
	}
	return convert(dst, b)
}

// holdsText reports whether an array of this type stores bytes as they are, and not as bytea.
func holdsText(pgType string) bool {
	return slices.Contains([]string{"text[]", "character varying[]", "json[]", "jsonb[]"}, pgType)
}

// appendArray appends the literal of a PostgreSQL array.
func appendArray(b []byte, v reflect.Value, pgType string) ([]byte, error) {
	b = append(b, '{')
	for i := range v.Len() {
		if i > 0 {
			b = append(b, ',')
		}
		var err error
		if b, err = appendItem(b, v.Index(i), pgType); err != nil {
			return nil, err
		}
	}
	return append(b, '}'), nil
}

func appendItem(b []byte, item reflect.Value, pgType string) ([]byte, error) {
	if isNil(item) {
		return append(b, "NULL"...), nil
	}
	item = reflect.Indirect(item)
	if item.Kind() == reflect.Interface {
		return nil, errors.New("a PostgreSQL array needs a slice of a concrete type")
	}
	k, err := classify(item.Type(), false)
	if k == list {
		return appendArray(b, item, pgType)
	}
	var value any
	if err == nil {
		value, err = (&Column{kind: k, typ: item.Type(), base: item.Type()}).encode(item)
	}
	if d, ok := value.(time.Duration); ok && pgType == "interval[]" {
		value = fmt.Sprint(d.Microseconds(), " microseconds")
	} else if k == fixed {
		value = item.Bytes()
	} else if k == native || ok {
		value = stmt.Plain(value)
	}
	var text string
	switch v := value.(type) {
	case nil:
		return append(b, "NULL"...), err
	case []byte:
		switch {
		case holdsText(pgType):
			text = string(v)
		case pgType == "uuid[]":
			text = hex.EncodeToString(v)
		default:
			text = `\x` + hex.EncodeToString(v)
		}
	case time.Time:
		text = v.Format(time.RFC3339Nano)
	default:
		text = fmt.Sprint(v)
	}
	return append(b, stmt.ArrayItem(text)...), err
}
