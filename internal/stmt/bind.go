package stmt

import (
	"encoding/hex"
	"fmt"
	"math/bits"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// column returns the column of b's table that has the name. It returns nil if nothing is
// known of the table, and also fails the statement if the table is known to lack it.
func (b *Builder) column(name string) *shape.Column {
	c := b.shape.Column(name)
	if c == nil && b.shape != nil && !b.shape.Blind && !b.shape.Open {
		b.Fail(b.Dialect.CheckName(name))
		b.Fail(shape.Misfit{Err: fmt.Errorf("column %s: %w", errs.ShowName(name), shape.ErrUnlisted)})
	}
	return c
}

// bind returns v in the form that c wants for the use.
func (b *Builder) bind(c *shape.Column, v any, use shape.Use) shape.Bound {
	bound, err := c.Bind(v, use)
	b.Fail(err)
	return bound
}

func (b *Builder) bound(v shape.Bound) *Builder {
	if v.Cast == "" {
		return b.Arg(v.Value)
	}
	return b.Fill(v.Cast, "", v.Value)
}

// Selected appends what to select in order to scan c, which has the name, into a t. If listed is set, it reads a
// PostgreSQL array as JSON that holds each element's text, which both adapters can scan.
func (b *Builder) Selected(c *shape.Column, name string, t reflect.Type, listed bool) *Builder {
	if listed {
		return b.Fill("to_json({c}::text::text[])::text", name)
	}
	return b.Fill(c.Selection(t), name)
}

// among appends the test that column equals one of values. The lists of a service come in every
// length, and servers keep each distinct statement, so the text varies little with the length.
func (b *Builder) among(column string, values []any, asArray bool) *Builder {
	c := b.column(column)
	// In a list, MySQL gets a TIME wrong, and the zero date would be missed.
	clock := c != nil && !b.Dialect.TypedArgs && len(values) > 0 && (c.Class == shape.Span || c.Temporal() && slices.ContainsFunc(values, isZeroTime))
	if clock || slices.ContainsFunc(values, func(v any) bool { return Is[Expr](v) || b.textTime(v) }) {
		b.SQL("(")
		for i, v := range values {
			b.Sep(i, " OR ").compare(column, Equal, v)
		}
		return b.SQL(")")
	}
	list, cast := make([]shape.Bound, 0, len(values)), ""
	for _, v := range values {
		if bound := b.bind(c, v, shape.Compare); bound.Side == 0 {
			list, cast = append(list, bound), max(cast, bound.Cast)
			if bound.Also != nil {
				list = append(list, shape.Bound{Value: bound.Also})
			}
		}
	}
	if len(list) == 0 {
		return b.never(column)
	}
	b.Name(column)
	if asArray && b.Dialect.Arrays && c != nil && c.Class != shape.Array && c.Class != shape.Other {
		if literal, ok := arrayOf(list, c); ok {
			if cast != "" {
				cast += "[]"
			}
			return b.SQL(" = ANY(").bound(shape.Bound{Value: literal, Cast: cast}).SQL(")")
		}
	}
	n := len(list)
	if b.Dialect.NumberedArgs || cast != "" {
		n = padded(n)
	}
	b.SQL(" IN (")
	for i := range n {
		b.Sep(i, ", ").bound(list[min(i, len(list)-1)])
	}
	return b.SQL(")")
}

func isZeroTime(v any) bool {
	t, ok := Plain(v).(time.Time)
	return ok && t.IsZero()
}

// never appends a test that fails, and that is still an error for a misspelt column.
func (b *Builder) never(column string) *Builder {
	return b.SQL("(").Name(column).SQL(" IS NULL AND 1 = 0)")
}

// padded returns the length to which a list of n items is filled up, by repeating the last.
func padded(n int) int {
	const few, many = 4, 1024
	switch {
	case n <= few:
		return n
	case n <= many:
		return 1 << bits.Len(uint(n-1))
	}
	return max(n, min((n+many-1)/many*many, MaxArgs-2*many))
}

// ArrayItem returns text as an item of a PostgreSQL array.
func ArrayItem(text string) string { return `"` + arrayEscapes.Replace(text) + `"` }

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// arrayOf returns the literal of a PostgreSQL array, unless only the driver can write one of the values.
func arrayOf(list []shape.Bound, c *shape.Column) (string, bool) {
	items := make([]string, len(list))
	for i, bound := range list {
		switch v := bound.Value.(type) {
		case int64, float64, bool:
			items[i] = fmt.Sprint(v)
		case string:
			items[i] = ArrayItem(v)
		case []byte:
			items[i] = ArrayItem(`\x` + hex.EncodeToString(v))
		case time.Time:
			if !c.Temporal() || v.Year() < 1 {
				return "", false
			}
			items[i] = v.Format("2006-01-02T15:04:05.999999Z07:00:00")
		default:
			return "", false
		}
	}
	return "{" + strings.Join(items, ",") + "}", true
}

// KeyIn appends the test that columns equal one of keys, which is not empty.
func (b *Builder) KeyIn(columns []string, keys [][]any) *Builder {
	if len(columns) == 1 && !b.textTime(keys[0][0]) {
		return b.among(columns[0], slices.Concat(keys...), true)
	}
	if slices.ContainsFunc(columns, func(name string) bool { c := b.column(name); return c != nil && c.Narrow }) {
		b.SQL("(") // in a list of rows, MariaDB does not convert text to its column's character set
		for i, key := range keys {
			for j, v := range key {
				b.Sep(i*max(1-j, 0), " OR ").Sep(j, " AND ").compare(columns[j], Equal, v)
			}
		}
		return b.SQL(")")
	}
	n := len(keys)
	if b.Dialect.NumberedArgs && padded(n)*len(columns) < MaxArgs/2 {
		n = padded(n)
	}
	b.SQL("(").Names(columns).SQL(") IN (")
	for i := range n {
		b.Sep(i, ", ").SQL("(")
		for j, v := range keys[min(i, len(keys)-1)] {
			bound := b.bind(b.column(columns[j]), v, shape.Compare)
			if bound.Side != 0 {
				bound.Value = nil
			}
			b.Sep(j, ", ").bound(bound)
		}
		b.SQL(")")
	}
	return b.SQL(")")
}

// Bound returns the key of row as it is sent, in which other spellings of a key are mostly alike.
func (p *Plan) Bound(row RowID) []any {
	values := slices.Clone(row.Values)
	for i, v := range values {
		if bound, err := p.Shape.Column(p.Key[i]).Bind(v, shape.Compare); err == nil && bound.Side == 0 {
			values[i] = bound.Value
		}
	}
	return values
}
