package dialect

import (
	"cmp"
	"reflect"
)

// Violation is what a server's error says of the constraint that has refused a write.
// Only PostgreSQL gives more than Text, and in the same form whatever its language.
type Violation struct {
	Text                      string // the message, as the driver shows it
	Schema, Table, Constraint string
	Detail                    string // as a rule it has the key's columns, and its values
	Where                     string // the trigger, function or cascade in which it arose, if any
}

// ViolationOf reads the first server error in err's tree. Like [CodeOf] it links no driver.
func ViolationOf(err error) Violation {
	err = serverError(err)
	read := func(code byte, pgx, pq string) string {
		if e, ok := err.(interface{ Field(code byte) string }); ok { // bun's pgdriver
			return e.Field(code)
		}
		return cmp.Or(field(err, pgx), field(err, pq))
	}
	return Violation{
		Text: withoutTablet(err), Schema: read('s', "SchemaName", "Schema"), Table: read('t', "TableName", "Table"),
		Constraint: read('n', "ConstraintName", "Constraint"), Detail: read('D', "Detail", "Detail"), Where: read('W', "Where", "Where"),
	}
}

// serverError returns the first server error in err's tree, or else err.
func serverError(err error) error {
	var members []error
	switch e := err.(type) { //nolint:errorlint // this walks the tree itself
	case interface{ Unwrap() error }:
		members = []error{e.Unwrap()}
	case interface{ Unwrap() []error }:
		members = e.Unwrap()
	}
	for _, member := range members {
		if CodeOf(member) != (Code{}) {
			return serverError(member)
		}
	}
	return err
}

// field returns the text in a field of a driver's error, if it has that field.
func field(err error, name string) string {
	if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct {
		if f := v.FieldByName(name); f.Kind() == reflect.String {
			return f.String()
		}
	}
	return ""
}
