package shape

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var errNotTime = errors.New("it is not a time")

func (c *Column) bindTime(v any, use Use) (Bound, error) {
	if b, ok := v.([]byte); ok {
		v = string(b)
	}
	switch x := v.(type) {
	case time.Time:
		return c.bindMoment(x, use)
	case string:
		return c.bindTimeText(x, use)
	}
	if foreign(v) {
		return Bound{}, errForeign
	}
	return Bound{}, errNotTime
}

var wallClock = regexp.MustCompile(`^\d{4}-\d\d?-\d\d?([ T]\d\d?:\d\d?(:\d\d?(\.\d*)?)?)?$`)

// bindTimeText keeps MySQL from taking other text for the zero date, and a column
// without a zone from dropping one.
func (c *Column) bindTimeText(text string, use Use) (Bound, error) {
	at, err := time.Parse(time.RFC3339Nano, strings.Replace(strings.TrimSpace(text), " ", "T", 1))
	switch {
	case err == nil:
		b, err := c.bindMoment(at, use)
		b.Fit = Unsure
		return b, err
	case !c.Dialect.TypedArgs && !wallClock.MatchString(strings.TrimSpace(text)):
		return Bound{}, fmt.Errorf("%w: write it as 2006-01-02 15:04:05", errNotTime)
	}
	return Bound{Value: text}, nil
}

func (c *Column) bindMoment(at time.Time, use Use) (Bound, error) {
	there := at
	if c.Zone != nil {
		there = at.In(c.Zone)
	}
	switch {
	case at.IsZero() && use == Compare && !c.Dialect.TypedArgs: // the driver sends a date of zeros, which MySQL may refuse
		return Bound{Value: "0001-01-01", Floor: true}, nil
	case c.Class != Date:
		return Bound{Value: there}, nil
	case at.IsZero() && use == Store:
		return Bound{Value: at}, nil
	case at.Year() < 1 || at.Year() > 9999:
	case midnight(at), use == Store && c.Dialect.TypedArgs: // as text, which no driver moves to another zone
		return Bound{Value: at.Format(time.DateOnly)}, nil
	case c.Dialect.TypedArgs:
		return Bound{Value: at.Format("2006-01-02 15:04:05.999999"), Cast: "{v}::timestamp"}, nil
	}
	return Bound{Value: at}, nil
}

func midnight(at time.Time) bool {
	h, m, s := at.Clock()
	return h == 0 && m == 0 && s == 0 && at.Nanosecond() == 0
}

var clock = regexp.MustCompile(`^-?(\d+ )?\d+:\d\d?(:\d\d?(\.\d*)?)?$`)

func (c *Column) bindSpan(v any, use Use) (Bound, error) {
	switch x := v.(type) {
	case time.Duration:
		sign, d := "", x.Abs()
		if x < 0 {
			sign = "-"
		}
		b := Bound{Value: fmt.Sprintf("%s%02d:%02d:%02d.%06d", sign, d/time.Hour, d/time.Minute%60, d/time.Second%60, d/time.Microsecond%1e6)}
		b.Cast = c.spanCast(use)
		if use >= Add {
			b.Cast = "{v}::interval"
		}
		return b, nil
	case []byte:
		return c.bindSpan(string(x), use)
	case string:
		if c.Dialect.TypedArgs || clock.MatchString(strings.TrimSpace(x)) {
			return Bound{Value: v, Cast: c.spanCast(use)}, nil
		}
	case time.Time:
		return Bound{}, errForeign
	}
	if foreign(v) {
		return Bound{}, errForeign
	}
	return Bound{}, errors.New("it is neither a time.Duration nor a time such as 15:04:05")
}

// spanCast keeps MySQL from comparing a time as text, or as a moment of today.
func (c *Column) spanCast(use Use) string {
	if use == Compare && !c.Dialect.TypedArgs {
		return "CAST(CONCAT({v}) AS TIME(6))"
	}
	return ""
}

var spanPart = regexp.MustCompile(`([-+]?\d+) (year|mon|day)s? ?|([-+]?)(\d+):(\d+):([\d.]+)`)

// parseSpan reads a time of day or an interval. As in pgx, a month has 30 days.
func parseSpan(text string) (time.Duration, error) {
	if text == "" || spanPart.ReplaceAllString(text, "") != "" {
		return 0, fmt.Errorf("%q is not a duration", text)
	}
	var sum time.Duration
	for _, m := range spanPart.FindAllStringSubmatch(text, -1) {
		part := m[3] + m[4] + "h" + m[5] + "m" + m[6] + "s"
		if n, err := strconv.Atoi(m[1]); err == nil {
			part = strconv.Itoa(n*24*map[string]int{"year": 360, "mon": 30, "day": 1}[m[2]]) + "h"
		}
		d, err := time.ParseDuration(part)
		if err != nil {
			return 0, err
		}
		sum += d
	}
	return sum, nil
}
