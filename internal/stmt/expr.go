package stmt

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// Expr is a value that the server computes: a column or the time, plus terms.
type Expr struct {
	now    bool
	column string
	terms  []any
}

// Now is the server's time.
func Now() Expr { return Expr{now: true} }

// Col is the value of a column before the write.
func Col(name string) Expr { return Expr{column: name} }

// Plus returns e plus a number, a time.Duration or another Expr.
func (e Expr) Plus(term any) Expr {
	e.terms = append(slices.Clip(e.terms), term)
	return e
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

// Value appends an [Expr], or binds any other value.
func (b *Builder) Value(v any) *Builder {
	e, ok := v.(Expr)
	switch {
	case !ok:
		return b.Arg(v)
	case isTime(e) && b.Dialect.TimeAsText:
		return b.SQL("strftime('%Y-%m-%d %H:%M:%f', ").instant(e).SQL(")")
	case isTime(e):
		return b.instant(e)
	}
	b.Name(e.column)
	for _, term := range e.terms {
		b.SQL(" + ").number(term)
	}
	return b
}

// instant appends a time in the form in which the server adds to it and compares it.
func (b *Builder) instant(e Expr) *Builder {
	if e.now {
		b.SQL(b.Dialect.Now)
	} else {
		b.Fill(b.Dialect.TimeColumn, e.column, nil)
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

var decimal = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// number appends an operand of an addition. A decimal type reaches the server
// as text, of which SQLite would take whatever prefix looks like a number.
func (b *Builder) number(v any) {
	_, isText := Plain(v).(string)
	switch {
	case IsNil(v):
		b.Fail(errors.New("cannot add nil"))
	case !addable(v):
		b.Fail(fmt.Errorf("cannot add %s: it is not a number", errs.Show(v)))
	case isText:
		b.Fill(b.Dialect.Decimal, "", v)
	default:
		b.Value(v)
	}
}

// addable reports whether v can be a number. SQLite would store the sum with
// NaN as NULL, and add a time by its year.
func addable(v any) bool {
	switch v := Plain(v).(type) {
	case string:
		return decimal.MatchString(v)
	case []byte:
		return decimal.Match(v)
	case float64:
		return !math.IsNaN(v) && !math.IsInf(v, 0)
	case bool, time.Time:
		return false
	}
	return !isTime(v)
}

// summand appends a side of Add, in which a NULL column counts as 0. It would
// otherwise make the whole sum NULL.
func (b *Builder) summand(v any) *Builder {
	e, ok := v.(Expr)
	if !ok || isTime(e) {
		b.number(v)
		return b
	}
	b.SQL("COALESCE(").Name(e.column).SQL(", 0)")
	for _, term := range e.terms {
		b.SQL(" + ").summand(term)
	}
	return b
}

// isExpr reports whether v is an Expr or a rowlatch.Expr.
func isExpr(v any) bool {
	return v != nil && reflect.TypeOf(v).ConvertibleTo(reflect.TypeFor[Expr]())
}
