// Package rowkey reads a row's key as the server stores it, and gives each key a
// text that does not depend on its Go type.
package rowkey

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Exact reports whether the key of p's table is of types whose values find their row again once read, unless they are [Doubtful].
func Exact(p *stmt.Plan) bool {
	return !slices.ContainsFunc(p.Key, func(name string) bool {
		c := p.Shape.Column(name)
		return c == nil || c.Class != shape.Integer && c.Class != shape.Text && c.Class != shape.UUID && c.Class != shape.Binary
	})
}

// Doubtful reports whether a key that has been read from p's table may not find its row. It may have a NULL, or on MySQL text
// that changed on its way to the connection's character set: what that lacks becomes a question mark, and some, like sjis, merge characters.
func Doubtful(p *stmt.Plan, key []any) bool {
	for i, v := range key {
		c := p.Shape.Column(p.Key[i])
		if stmt.IsNil(v) || p.Dialect.TextAsBytes && (c == nil || c.Class == shape.Text) &&
			strings.ContainsFunc(Part(v), func(r rune) bool { return r == '?' || r == '\\' || r >= '~' }) {
			return true
		}
	}
	return false
}

// Reader reads a key as the server stores it, one row at a time.
type Reader struct {
	dialect *dialect.Dialect
	table   *shape.Table
	columns []string
	scanned []any
}

// NewReader returns a Reader for the key of p's table.
func NewReader(p *stmt.Plan) *Reader {
	n := len(p.Key)
	if p.Dialect.TimeAsText {
		n *= 2
	}
	return &Reader{dialect: p.Dialect, table: p.Shape, columns: p.Key, scanned: make([]any, n)}
}

// Columns appends the expressions that [Reader.Targets] receives.
//
// SQLite's driver parses a time column, and would bind the result in a format
// that need not be the stored one. Behind a unary plus it sees plain text.
func (r *Reader) Columns(b *stmt.Builder) *stmt.Builder {
	b.Names(r.columns)
	for _, column := range r.columns[:len(r.scanned)-len(r.columns)] {
		b.SQL(", +").Name(column)
	}
	return b
}

// Targets returns the scan targets for [Reader.Columns], followed by more.
func (r *Reader) Targets(more ...any) []any {
	targets := make([]any, len(r.scanned), len(r.scanned)+len(more))
	for i := range r.scanned {
		targets[i] = &r.scanned[i]
	}
	return append(targets, more...)
}

// Text returns the [Text] of the key last scanned.
func (r *Reader) Text() string { return Text(r.scanned[:len(r.columns)]) }

// Values returns the key last scanned, in a form that finds its row when bound.
func (r *Reader) Values() []any {
	values := make([]any, len(r.columns))
	for i, v := range r.scanned[len(r.scanned)-len(values):] {
		values[i] = plain(r.table.Column(r.columns[i]).Found(stmt.Scanned(r.dialect, v)))
	}
	return values
}

// plain is [stmt.Plain], with pgx's form of a UUID turned into everyone else's.
func plain(v any) any {
	v = stmt.Plain(v)
	if u, ok := v.([16]byte); ok {
		return errs.Show(u)
	}
	return v
}

// Text joins the parts of a key with commas. Within a part, commas, percent
// signs, control characters and bytes that are not UTF-8 are written as %XX.
//
// This is a stored format: the history of state machines is filed under it.
func Text(key []any) string {
	var b strings.Builder
	for i, v := range key {
		if i > 0 {
			b.WriteByte(',')
		}
		for rest := Part(v); rest != ""; {
			r, size := utf8.DecodeRuneInString(rest)
			if r == ',' || r == '%' || r == utf8.RuneError || unicode.IsControl(r) {
				for _, c := range []byte(rest[:size]) {
					fmt.Fprintf(&b, "%%%02X", c)
				}
			} else {
				b.WriteString(rest[:size])
			}
			rest = rest[size:]
		}
	}
	return b.String()
}

// Part returns one value as unescaped text.
func Part(v any) string {
	switch v := plain(v).(type) {
	case string:
		return v
	case []byte:
		return string(v)
	case int64:
		return strconv.FormatInt(v, 10)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case bool:
		if v {
			return "1" // as MySQL and SQLite store it
		}
		return "0"
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano)
	default:
		return fmt.Sprint(v)
	}
}
