// Package stmt turns tables and clauses into SQL. It does no I/O.
//
// A [Builder] writes one statement, binding every value and quoting every
// name. A [Plan] is a table and its clauses, checked and sorted by role, from
// which the guarded statements are built.
package stmt

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// MaxArgs is the most values that one statement binds, a little under the
// limit of SQLite, which is the lowest.
const MaxArgs = 32000

// Query is a statement and its bound values.
type Query struct {
	SQL  string
	Args []any
	// Err says why the statement could not be built. It is then never sent.
	Err error
	// Lookup marks a read by key that takes no lock. An adapter may send it with
	// other callers' lookups, and scan its rows on another goroutine, though never
	// after the call has returned. After group.ErrEjected, send it again unmarked.
	Lookup bool
	// These say what the statement is about, for a test's hook: the one row that it
	// updates or deletes, and the external guards that it tests.
	Row    *RowID
	Guards []*Spec
}

// Text returns a statement that is written out in full.
func Text(sql string, args ...any) Query { return Query{SQL: sql, Args: args} }

// Hex returns v as a literal of MySQL and SQLite. Its hexadecimal digits cannot be read as SQL.
func Hex(v []byte) string { return "X'" + hex.EncodeToString(v) + "'" }

// Builder writes one statement. It keeps the first error for [Builder.Query].
type Builder struct {
	Dialect *dialect.Dialect

	shape *shape.Table // nil unless the statement is about a table that is known
	loose bool         // it stores a value that its column may not hold
	dry   bool         // it only looks for errors
	count int          // of the values bound
	text  strings.Builder
	args  []any
	err   error
}

// New returns an empty Builder.
func New(d *dialect.Dialect) *Builder {
	b := &Builder{Dialect: d, args: make([]any, 0, 8)}
	b.text.Grow(256)
	return b
}

// SQL appends text, which must not come from a user.
func (b *Builder) SQL(text string) *Builder {
	if !b.dry {
		b.text.WriteString(text)
	}
	return b
}

// Sep appends sep before every item of a list but the first, whose index is 0.
func (b *Builder) Sep(index int, sep string) *Builder {
	if index > 0 {
		b.SQL(sep)
	}
	return b
}

// Name appends a quoted identifier.
func (b *Builder) Name(name string) *Builder {
	if b.Fail(b.Dialect.CheckName(name)); b.dry {
		return b
	}
	q := b.Dialect.QuoteMark
	return b.SQL(q).SQL(strings.ReplaceAll(name, q, q+q)).SQL(q)
}

// Names appends quoted identifiers, separated by commas.
func (b *Builder) Names(names []string) *Builder {
	for i, name := range names {
		b.Sep(i, ", ").Name(name)
	}
	return b
}

// Table appends a table's name, qualified if schema is not empty.
func (b *Builder) Table(schema, name string) *Builder {
	if schema != "" {
		b.Name(schema).SQL(".")
	}
	return b.Name(name)
}

// Arg binds v as it is, and appends its placeholder.
func (b *Builder) Arg(v any) *Builder {
	if b.count++; b.dry {
		return b
	}
	if n, ok := v.(uint64); ok && b.shape != nil && b.shape.Routed { // vtgate reads a bound one as signed
		return b.SQL(strconv.FormatUint(n, 10))
	}
	if b.args = append(b.args, v); b.Dialect.NumberedArgs {
		return b.SQL("$").SQL(strconv.Itoa(len(b.args)))
	}
	return b.SQL("?")
}

// Args binds values and appends their placeholders, separated by commas.
func (b *Builder) Args(values ...any) *Builder {
	for i, v := range values {
		b.Sep(i, ", ").Arg(v)
	}
	return b
}

// Fill appends one of a dialect's fragments, with the quoted column in place of
// each {c} and with the next of values bound in place of each {v}. {{ is a brace.
func (b *Builder) Fill(fragment, column string, values ...any) *Builder {
	for {
		before, after, found := strings.Cut(fragment, "{")
		if b.SQL(before); !found {
			return b
		}
		if after[0] == '{' {
			b.SQL("{")
			fragment = after[1:]
			continue
		}
		if after[0] == 'c' {
			b.Name(column)
		} else {
			b.Arg(values[0])
			values = values[1:]
		}
		fragment = after[len("c}"):]
	}
}

// Fail makes the statement fail with err, unless err is nil or it has failed already.
func (b *Builder) Fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// Query returns the statement, with the first error met in building it.
func (b *Builder) Query() Query {
	if b.count > MaxArgs {
		b.Fail(fmt.Errorf("%d values in one statement, and the limit is %d", b.count, MaxArgs))
	}
	return Query{SQL: b.text.String(), Args: b.args, Err: b.err}
}
