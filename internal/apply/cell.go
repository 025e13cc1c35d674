package apply

import (
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// cell is what the book knows of one column of a row. The zero cell knows nothing.
type cell struct {
	form   form
	number amount
	text   string
}

type form uint8

const (
	unknown form = iota
	null
	opaque // it is not NULL
	numeric
	textual
)

// formOf returns the form in which the book keeps the values of c.
func formOf(c *shape.Column) form {
	switch {
	case c.Class == shape.Integer && c.Type != "year", c.Class == shape.Decimal && c.Scale >= 0, c.Class == shape.Bool:
		return numeric
	case c.Class == shape.Text && !c.Document, c.Class == shape.Enum, c.Class == shape.UUID:
		return textual
	}
	return opaque
}

// cellOf returns the cell for a value of c, as it is bound or scanned.
func cellOf(c *shape.Column, v any) cell {
	switch f := formOf(c); {
	case v == nil:
		return cell{form: null}
	case f == textual:
		return cell{form: textual, text: rowkey.Part(v)}
	case f == numeric:
		if n, ok := amountOf(v); ok {
			return cell{form: numeric, number: n}
		}
	}
	return cell{form: opaque}
}

// freeText has the types that take any text that is short enough. Only the server knows the labels of another.
var freeText = []string{"text", "character varying", "character", "varchar", "char", "tinytext", "mediumtext", "longtext"}

// stored returns the cell that results from setting c to v, and whether the server is sure to take v.
func stored(c *shape.Column, v any) (_ cell, sure bool) {
	if e, ok := v.(stmt.Expr); ok {
		_, terms := e.Parts()
		return cell{form: opaque}, len(terms) == 0 && c.Temporal()
	}
	bound, err := c.Bind(v, shape.Store)
	doubted := c.Class == shape.Text && (!slices.Contains(freeText, c.Type) || strings.ContainsRune(rowkey.Part(bound.Value), 0))
	switch {
	case err != nil || bound.Fit == shape.Unsure:
		return cell{}, false
	case bound.Value == nil:
		return cell{form: null}, true
	case formOf(c) == textual && (bound.Fit != shape.Exact || c.Padded):
		return cell{form: opaque}, !doubted
	}
	return cellOf(c, bound.Value), !doubted
}

// operand returns v as a number for c, if it is bound as one exactly.
func operand(c *shape.Column, v any, use shape.Use) (amount, bool) {
	bound, err := c.Bind(v, use)
	if err != nil || bound.Side != 0 || bound.Also != nil || bound.Value == nil || formOf(c) != numeric {
		return amount{}, false
	}
	return amountOf(bound.Value)
}

// plus returns the cell that results from adding delta to c, and whether the column is sure to hold that as it is.
func (old cell) plus(c *shape.Column, delta amount) (_ cell, sure bool) {
	if old.form == null {
		old = cell{form: numeric}
	}
	if old.form != numeric {
		return cell{}, false
	}
	sum := old.number.plus(delta)
	if bound, err := c.Bind(sum.value(), shape.Store); err != nil || bound.Fit == shape.Unsure {
		return cell{}, false
	}
	return cell{form: numeric, number: sum}, true
}

// found returns the value as a read of c would give it, or reports false.
func (v cell) found(c *shape.Column) (any, bool) {
	switch {
	case v.form == null:
		return nil, true
	case v.form == textual:
		return v.text, c.Class != shape.UUID // which each driver reads in its own way
	case v.form != numeric:
		return nil, false
	case c.Class == shape.Bool:
		return v.number.small != 0, true
	case c.Class == shape.Integer:
		return v.number.small, v.number.large == nil
	case c.Scale == shape.Unscaled:
		return v.number.rat().FloatString(v.number.scale), true
	}
	return v.number.rat().FloatString(c.Scale), true
}

// testable reports whether guards are of the kinds that [state.test] can decide.
func testable(p *stmt.Plan, guards []*stmt.Spec) bool {
	return !slices.ContainsFunc(guards, func(s *stmt.Spec) bool {
		if s.Op == stmt.Any {
			return !testable(p, s.Of)
		}
		c := p.Shape.Column(p.Changed(s))
		switch {
		case c == nil:
			return true
		case s.Op == stmt.IsNull || s.Op == stmt.NotNull || s.Op <= stmt.NotEqual && stmt.IsNil(s.Value):
			return false
		}
		return formOf(c) == opaque || formOf(c) == textual && s.Op != stmt.Equal && s.Op != stmt.In
	})
}
