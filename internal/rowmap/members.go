package rowmap

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// MayDrop reports whether the field is JSON with a struct in it, which ignores
// the stored members that it has no field for.
func (c *Column) MayDrop() bool { return c.mayDrop }

func holdsStruct(t reflect.Type) bool {
	for seen := []reflect.Type{}; !slices.Contains(seen, t); t = t.Elem() {
		switch k := t.Kind(); {
		case implements(t, reflect.TypeFor[json.Unmarshaler]()):
			return false
		case k != reflect.Pointer && k != reflect.Map && k != reflect.Slice && k != reflect.Array:
			return k == reflect.Struct
		}
		seen = append(seen, t)
	}
	return false
}

// CheckRewrite returns an error if writing the field would drop a member of the
// document that was read.
func (c *Column) CheckRewrite(source Source) error {
	if source == nil {
		return nil
	}
	var err error
	if c.Listed() {
		var items []any
		if err = json.Unmarshal(source, &items); err == nil {
			err = checkItems(deref(c.base.Elem()), items)
		}
	} else {
		err = checkMembers(c.base, source)
	}
	if err != nil {
		return fmt.Errorf("field %s: writing it would drop part of the stored document (%w): give the struct a field for that member, or use a map", c.Field, err)
	}
	return nil
}

// checkItems is checkMembers for the elements, of type t, of a PostgreSQL array.
func checkItems(t reflect.Type, items []any) (err error) {
	k, _ := classify(t, false)
	for _, item := range items {
		switch item := item.(type) {
		case []any:
			err = checkItems(deref(t.Elem()), item)
		case string:
			if k >= document {
				err = checkMembers(t, []byte(item))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkMembers(t reflect.Type, text []byte) error {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	d.DisallowUnknownFields()
	return d.Decode(reflect.New(t).Interface())
}
