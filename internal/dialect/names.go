package dialect

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// names is how a dialect treats identifiers.
type names struct {
	QuoteMark          string
	maxBytes, maxRunes int // 0 is no limit
	foldsColumns       bool
}

// Quote returns name as an identifier, qualified by schema if that is not empty.
// The caller has checked both with [Dialect.CheckName].
func (d *Dialect) Quote(schema, name string) string {
	q := d.QuoteMark
	quoted := q + strings.ReplaceAll(name, q, q+q) + q
	if schema != "" {
		return d.Quote("", schema) + "." + quoted
	}
	return quoted
}

// CheckName reports why name cannot be an identifier on any server.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("a name is empty")
	case strings.IndexByte(name, 0) >= 0 || !utf8.ValidString(name):
		return fmt.Errorf("name %s holds a NUL byte or invalid UTF-8", errs.Show(name))
	}
	return nil
}

// CheckName reports why name cannot be an identifier in d. PostgreSQL would cut a
// long name short, and could then find another column than the one meant.
func (d *Dialect) CheckName(name string) error {
	switch err := CheckName(name); {
	case err != nil:
		return err
	case d.maxBytes > 0 && len(name) > d.maxBytes:
		return fmt.Errorf("name %s is longer than %s's %d bytes", errs.Show(name), d.Name, d.maxBytes)
	case d.maxRunes > 0 && len(name) > d.maxRunes && utf8.RuneCountInString(name) > d.maxRunes:
		return fmt.Errorf("name %s is longer than %s's %d characters", errs.Show(name), d.Name, d.maxRunes)
	}
	return nil
}

// SameColumn reports whether the server takes a and b for the same column.
func (d *Dialect) SameColumn(a, b string) bool {
	return a == b || d.foldsColumns && strings.EqualFold(a, b)
}
