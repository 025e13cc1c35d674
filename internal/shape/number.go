package shape

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
)

var (
	errNotNumber = errors.New("it is not a number")
	errRange     = errors.New("it is out of range")
	errFraction  = errors.New("it has a fraction")
)

func (c *Column) bindNumber(v any, use Use) (Bound, error) {
	if n, ok := v.(int64); ok && c.Class == Integer && (use <= Compare && c.holds(n) || use == Add && n == int64(int32(n))) {
		return Bound{Value: v, Fit: Exact}, nil
	}
	text, ok := numeralOf(v)
	_, isTime := v.(time.Time)
	switch {
	case foreign(v), isTime && c.Dialect.TimeAsText: // the driver can be told to store times as integers
		return Bound{}, errForeign
	case !ok:
		return Bound{}, errNotNumber
	}
	n, ok := parseNumber(text)
	if f, _ := v.(float64); math.IsInf(f, 0) && use == Compare && (c.Class == Integer || c.Class == Decimal && !c.Dialect.TypedArgs) {
		n, ok = number{f < 0, "1", 400}, true // beyond all that the column holds
	}
	switch {
	case !ok && c.Dialect.Untyped && c.Type == "numeric" && use <= Compare: // which is also where dates go
		return bindDynamic(v), nil
	case !ok:
		return c.bindNonFinite(text)
	case c.Class == Float:
		return c.bindFloat(v, n, use)
	case c.Class == Integer:
		return c.bindInteger(v, n, use)
	}
	return c.bindDecimal(v, n, use)
}

func (c *Column) bindNonFinite(text string) (Bound, error) {
	f, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	switch {
	case err != nil || !math.IsNaN(f) && !math.IsInf(f, 0) || c.Class == Integer:
	case c.Dialect.TypedArgs:
		return Bound{Value: strings.Replace(fmt.Sprint(f), "Inf", "Infinity", 1)}, nil
	case c.Dialect.FloatDecimals && !math.IsNaN(f):
		return Bound{Value: f}, nil
	}
	return Bound{}, errNotNumber
}

// holds reports whether an Integer column can hold n.
func (c *Column) holds(n int64) bool {
	switch {
	case c.Type == "year": // which takes 1 to 99 for years of two centuries
		return n == 0 || n >= 1901 && n <= 2155
	case c.Unsigned:
		return n >= 0 && (c.Size == 64 || n>>c.Size == 0)
	}
	return n>>(c.Size-1) == 0 || n>>(c.Size-1) == -1
}

func (c *Column) bindInteger(v any, n number, use Use) (Bound, error) {
	fit := Exact
	if text, ok := v.(string); ok && text != n.String() {
		fit = Respelt
		if i, err := strconv.ParseInt(text, 10, 64); err == nil && use == Store && c.holds(i) && c.Type != "year" {
			return Bound{Value: v, Fit: fit}, nil // whole, in case the column has just become text
		}
	}
	small, err := strconv.ParseInt(n.String(), 10, 64)
	isSmall := err == nil
	large, err := strconv.ParseUint(n.String(), 10, 64)
	switch {
	case use <= Compare && isSmall && c.holds(small), use == Add && isSmall && (small == int64(int32(small)) || !c.Dialect.TypedArgs):
		return Bound{Value: small, Fit: fit}, nil
	case use <= Compare && err == nil && c.Unsigned && c.Size == 64:
		return Bound{Value: large, Fit: fit}, nil
	case use == Compare && c.Type == "year":
		return nearestYear(n)
	case use == Compare || use == Term:
	case n.scale() > 0:
		return Bound{}, errFraction
	case use == Store || c.Dialect.FloatDecimals:
		return Bound{}, errRange
	}
	return c.exactly(n, use)
}

// nearestYear binds a number that is no year, which MySQL would convert to one in some plans and not in others.
func nearestYear(n number) (Bound, error) {
	f, _ := strconv.ParseFloat(n.String(), 64) // infinite if it is too large
	switch {
	case f < 0:
		return Bound{Value: int64(0), Side: -1}, nil
	case f < 100:
		return Bound{}, errors.New("write the year with four digits")
	case f < 1901:
		return Bound{Value: int64(0), Side: 1}, nil
	}
	return Bound{Value: int64(min(f, 2155)), Side: 1}, nil
}

func (c *Column) bindDecimal(v any, n number, use Use) (Bound, error) {
	if use == Store && c.Size > 0 && (n.digits != "" && len(n.digits)+n.exp > c.Size-c.Scale || c.Unsigned && n.negative) {
		return Bound{}, errRange
	}
	b, err := c.exactly(n, use)
	if use != Store {
		return b, err
	}
	if !c.Dialect.FloatDecimals {
		b, err = Bound{Value: n.String()}, nil
		if text, ok := v.(string); ok && !strings.ContainsAny(text, "eE") {
			b.Value = strings.TrimSpace(text) // a column without a scale keeps the zeros of 1.50
		}
	}
	if b.Side == 0 && (n.digits == "" || -n.exp <= c.Scale) {
		b.Fit = Respelt
		if _, ok := v.(int64); ok {
			b.Fit = Exact
		}
	}
	return b, err
}

// exactly binds n so that the server loses none of its digits, whatever the column holds.
func (c *Column) exactly(n number, use Use) (Bound, error) {
	switch d := c.Dialect; {
	case d.TypedArgs:
		return Bound{Value: n.String(), Cast: "{v}::numeric"}, nil
	case d.FloatDecimals:
		return nearest(n, use)
	}
	// Text would be compared and added in floating point. Few scales make few statements.
	const digits = 65
	room, side := min(30, digits-n.whole()), 0
	if c.Class == Decimal && c.Scale > 30 { // MariaDB goes further
		room = min(c.Scale, digits-n.whole())
	}
	if n.scale() > room {
		if side = 1; use != Compare {
			return Bound{}, fmt.Errorf("the server computes with at most %d digits, 30 of them after the point", digits)
		} else if n.negative {
			side = -1
		}
		if room < 0 {
			n, room = number{n.negative, strings.Repeat("9", digits), 0}, 0
		} else {
			n = number{n.negative, n.digits[:max(len(n.digits)-n.scale()+room, 0)], -room}
		}
	}
	scale := min(max((n.scale()+9)/10*10, 10), room)
	return Bound{Value: n.String(), Cast: "CAST({v} AS DECIMAL(65," + strconv.Itoa(scale) + "))", Side: side}, nil
}

// nearest binds n for a server that has only integers and floats. A float stands for its shortest digits.
func nearest(n number, use Use) (Bound, error) {
	text := n.String()
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return Bound{Value: whole}, nil
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil && use != Compare {
		return Bound{}, errRange
	} else if err != nil {
		return Bound{Value: f}, nil
	}
	shortest, _ := numeralOf(f)
	given, _ := new(big.Rat).SetString(text)
	sent, _ := new(big.Rat).SetString(shortest)
	return Bound{Value: f, Side: given.Cmp(sent)}, nil
}

// bindFloat rounds to the column's precision, so that a value equals the one that it was stored as.
func (c *Column) bindFloat(v any, n number, use Use) (Bound, error) {
	f, err := strconv.ParseFloat(n.String(), 64)
	given, isDouble := v.(float64)
	single, isSingle := v.(float32)
	switch {
	case isDouble:
		f = given
	case isSingle && !c.Dialect.TypedArgs:
		f = float64(single)
	}
	tooLarge := c.Size == 32 && math.IsInf(float64(float32(f)), 0)
	switch {
	case err != nil, use == Store && (tooLarge || c.Unsigned && f < 0):
		return Bound{}, errRange
	case (use >= Add || tooLarge) && c.Dialect.TypedArgs:
		return Bound{Value: f, Cast: "{v}::float8"}, nil
	case c.Size == 32 && use == Compare && n.scale() == 0 && !isDouble && !isSingle && n.whole() < 16: // a count is taken at its word
		if c.Dialect.TypedArgs {
			return Bound{Value: f, Cast: "{v}::float8"}, nil
		}
	case c.Size == 32 && use <= Compare && !tooLarge:
		return Bound{Value: float64(float32(f))}, nil
	case c.Scale == Unscaled && (isDouble || isSingle) && (f != 0 || !math.Signbit(f)):
		return Bound{Value: f, Fit: Exact}, nil
	}
	return Bound{Value: f}, nil
}
