package stmt

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// Expr is a value that the server computes: a column or the time, plus terms.
type Expr struct {
	now    bool
	column string
	terms  []any
	size   int // of the tree under terms
}

// Later is a value for a time column of rowlatch's own: the server's clock plus this much.
type Later time.Duration

// Parts returns the column that e starts from, which is empty for the time, and what is added to it.
func (e Expr) Parts() (column string, terms []any) { return e.column, e.terms }

// Now is the server's time.
func Now() Expr { return Expr{now: true} }

// Col is the value of a column before the write.
func Col(name string) Expr { return Expr{column: name} }

// Plus returns e plus a number, a time.Duration or another Expr.
func (e Expr) Plus(term any) Expr {
	inner, _ := term.(Expr)
	if e.size = min(e.size+inner.size, MaxDepth) + 1; e.size <= MaxDepth { // or else its clause is refused
		e.terms = append(slices.Clip(e.terms), term)
	}
	return e
}

func tangled(v any) bool {
	e, ok := v.(Expr)
	return ok && e.size > MaxDepth
}

// Shown renders e for a message.
func (e Expr) Shown() errs.Shown {
	text := "now"
	if !e.now {
		text = errs.ShowName(e.column)
	}
	for _, term := range e.terms {
		if d, ok := term.(time.Duration); ok {
			text += " + " + d.String()
		} else {
			text += " + " + errs.Show(term)
		}
	}
	return errs.Shown(text)
}

// columns returns the columns that e reads.
func (e Expr) columns() []string {
	var columns []string
	if !e.now {
		columns = append(columns, e.column)
	}
	for _, term := range e.terms {
		if term, ok := term.(Expr); ok {
			columns = append(columns, term.columns()...)
		}
	}
	return columns
}

// reads reports whether the value v depends on column.
func reads(d *dialect.Dialect, v any, column string) bool {
	e, ok := v.(Expr)
	return ok && slices.ContainsFunc(e.columns(), func(c string) bool { return d.SameColumn(c, column) })
}

// isTime reports whether v is an expression known to yield a time.
func isTime(v any) bool {
	e, ok := v.(Expr)
	return ok && (e.now || slices.ContainsFunc(e.terms, Is[time.Duration]))
}

// value appends an [Expr], or binds any other value, to be stored in c or compared with it.
func (b *Builder) value(c *shape.Column, v any, use shape.Use) *Builder {
	if d, ok := v.(Later); ok {
		return b.SQL(b.Dialect.Clock + " + ").Arg(time.Duration(d).Microseconds())
	}
	e, ok := v.(Expr)
	if !ok {
		bound := b.bind(c, v, use)
		b.loose = b.loose || use == shape.Store && bound.Fit == shape.Unsure
		return b.bound(bound)
	}
	b.loose = b.loose || use == shape.Store
	switch {
	case isTime(e) && b.Dialect.TimeAsText:
		return b.SQL("strftime('%Y-%m-%d %H:%M:%f', ").instant(c, e).SQL(")")
	case isTime(e):
		return b.instant(c, e)
	case len(e.terms) == 0:
		return b.twin(c, e.column, use)
	case use == shape.Store:
		return b.whole(c, func() { b.sum(c, e, shape.Add, false) })
	}
	return b.sum(b.column(e.column), e, shape.Term, false)
}

// twin appends another column of the row. MySQL would compare text with a number by its first digits.
func (b *Builder) twin(c *shape.Column, name string, use shape.Use) *Builder {
	other := b.column(name)
	if use == shape.Compare && c != nil && other != nil && (c.Numeric() && !other.Addable() || other.Numeric() && !c.Addable()) {
		b.Fail(shape.Misfit{Err: fmt.Errorf("of columns %s and %s, only one holds numbers", errs.ShowName(c.Name), errs.ShowName(name))})
	}
	return b.Name(name)
}

// instant appends a time in the form in which the server adds to it and compares it with c, which may be nil.
func (b *Builder) instant(c *shape.Column, e Expr) *Builder {
	if c != nil && !b.Dialect.Untyped && (c.Numeric() || c.Class == shape.Bits) {
		b.Fail(shape.Misfit{Err: fmt.Errorf("column %s holds numbers, and not times", errs.ShowName(c.Name))})
	}
	switch {
	case !e.now:
		b.Fill(b.Dialect.TimeColumn, e.column)
	case c != nil && c.Class == shape.Timestamp && c.Zone != nil && !c.Clocked:
		_, offset := time.Now().In(c.Zone).Zone()
		b.SQL("("+b.Dialect.Now+" AT TIME ZONE 'UTC')").Fill(b.Dialect.Interval, "", int64(offset)*1e6)
	default:
		b.SQL(b.Dialect.Now)
	}
	for _, term := range e.terms {
		d, ok := term.(time.Duration)
		if !ok {
			b.Fail(fmt.Errorf("only a time.Duration can be added to a time, not %T", term))
		}
		b.Fill(b.Dialect.Interval, "", d.Microseconds())
	}
	return b
}

// sum appends e, whose numbers are bound for c. If lenient, a NULL column counts as 0, as in Add.
func (b *Builder) sum(c *shape.Column, e Expr, use shape.Use, lenient bool) *Builder {
	own := b.column(e.column)
	switch {
	case own != nil && own.Temporal() && b.Dialect.TypedArgs && !lenient && !slices.ContainsFunc(e.terms, func(v any) bool { return !Is[Expr](v) }):
		b.Name(e.column) // plus columns that hold intervals
	case own != nil && !own.Addable() && (own.Class != shape.Date || lenient || !b.Dialect.TypedArgs):
		b.Fail(shape.Misfit{Err: fmt.Errorf("cannot add to column %s, of type %s: it does not hold numbers", errs.ShowName(own.Name), errs.ShowName(own.Type))})
	case !lenient:
		b.Name(e.column)
	case own == nil || own.Numeric() || !b.Dialect.TypedArgs:
		b.SQL("COALESCE(").Name(e.column).SQL(", 0)")
	default: // such as money
		b.SQL("COALESCE(").Name(e.column).SQL(", '0')")
	}
	for _, term := range e.terms {
		b.SQL(" + ")
		switch inner, isExpr := term.(Expr); {
		case IsNil(term):
			b.Fail(errors.New("cannot add nil"))
		case !addable(term):
			b.Fail(fmt.Errorf("cannot add %s: it is not a number", errs.Show(term)))
		case isExpr:
			b.sum(c, inner, use, lenient)
		case own != nil && own.Class == shape.Date: // days
			b.Fill("{v}::integer", "", fmt.Sprint(Plain(term)))
		default:
			b.bound(b.bind(c, term, use))
		}
	}
	return b
}

// whole appends a sum that is stored in c. Where one that overflows becomes a float, it is made an error.
func (b *Builder) whole(c *shape.Column, sum func()) *Builder {
	b.loose = b.loose || c == nil || c.Class != shape.Integer || c.Size < 64 || c.Unsigned
	if c != nil && c.Class == shape.Integer && b.Dialect.FloatDecimals {
		b.SQL("CASE WHEN (")
		sum()
		b.SQL(") NOT BETWEEN -9223372036854775807 AND 9223372036854775807 THEN abs(random() * 0 - 9223372036854775807 - 1) ELSE ")
		defer b.SQL(" END")
	}
	sum()
	return b
}

// addable reports whether v can be a number. SQLite would store the sum with
// NaN as NULL, and add a time by its year.
func addable(v any) bool {
	switch v := Plain(v).(type) {
	case string:
		return shape.IsNumeral(v)
	case []byte:
		return shape.IsNumeral(string(v))
	case float64:
		return !math.IsNaN(v) && !math.IsInf(v, 0)
	case bool, time.Time:
		return false
	}
	return !isTime(v)
}

// isExpr reports whether v is an Expr or a rowlatch.Expr.
func isExpr(v any) bool {
	return v != nil && reflect.TypeOf(v).ConvertibleTo(reflect.TypeFor[Expr]())
}
