package stmt

import (
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
)

var operators = [...]string{Equal: " = ", Less: " < ", Greater: " > ", AtLeast: " >= ", AtMost: " <= "}

// compare appends "column op v".
func (b *Builder) compare(column string, op Op, v any) *Builder {
	c := b.column(column)
	switch e, isExpr := v.(Expr); {
	case isExpr && isTime(e) && b.Dialect.TimeAsText:
		return b.instant(nil, Col(column)).SQL(operators[op]).instant(c, e)
	case isExpr:
		return b.Name(column).SQL(operators[op]).value(c, e, shape.Compare)
	case b.textTime(v):
		return b.compareTextTime(column, op, Plain(v).(time.Time).Round(0))
	}
	bound := b.bind(c, v, shape.Compare)
	below := op == Less || op == AtMost
	switch {
	case c != nil && c.Class == shape.Text && op != Equal && (Is[int64](Plain(v)) || Is[float64](Plain(v))):
		b.Fail(shape.Misfit{Err: fmt.Errorf("column %s holds text, in which 10 comes before 9: compare it with a string", errs.ShowName(column))})
	case bound.Also != nil && op == Equal:
		return b.Name(column).SQL(" IN (").Args(bound.Value, bound.Also).SQL(")")
	case bound.Floor && op == Less:
		return b.never(column)
	case bound.Floor && op == AtLeast:
		return b.Name(column).SQL(" IS NOT NULL")
	case bound.Floor && op == Equal:
		op = AtMost
	case bound.Side == 0:
	case op == Equal:
		return b.never(column)
	case bound.Side > 0 && below:
		op = AtMost
	case bound.Side > 0:
		op = Greater
	case below:
		op = Less
	default:
		op = AtLeast
	}
	b.Name(column).SQL(operators[op]).bound(bound)
	if text, ok := bound.Value.(string); ok && op != Equal && c != nil && c.Class == shape.Dynamic && !shape.IsNumeral(text) {
		b.SQL(" AND typeof(").Name(column).SQL(") IN ('text', 'blob')") // all text is greater than any number
	}
	return b
}

// textTime reports whether v is a time for a server that has it as text, in any zone and format.
func (b *Builder) textTime(v any) bool { return b.Dialect.TimeAsText && Is[time.Time](Plain(v)) }

// compareTextTime compares by instant. The driver can also be told to store times as integers, which sort as they are.
func (b *Builder) compareTextTime(column string, op Op, at time.Time) *Builder {
	utc := at.UTC()
	instants := func() *Builder {
		return b.instant(nil, Col(column)).SQL(operators[op] + "julianday(").Arg(utc.Format(time.RFC3339Nano)).SQL(")")
	}
	if op != Equal {
		b.SQL("CASE typeof(").Name(column).SQL(") WHEN 'text' THEN ")
		return instants().SQL(" ELSE ").Name(column).SQL(operators[op]).Arg(at).SQL(" END")
	}
	// The range of dates lets an index serve. Day numbers stop at milliseconds, so the fraction is compared as text.
	b.SQL("(").Name(column).SQL(" = ").Arg(at).SQL(" OR ").Name(column).SQL(" BETWEEN ")
	b.Arg(utc.AddDate(0, 0, -1).Format(time.DateOnly)).SQL(" AND ").Arg(utc.AddDate(0, 0, 2).Format(time.DateOnly)).SQL(" AND ")
	instants().SQL(" AND ").Fill("rtrim(substr({c}, 20, length(substr({c}, 20)) - length(ltrim(substr({c}, 20), '.0123456789'))), '.0') = {v})", column, utc.Format(".999999999"))
	return b
}
