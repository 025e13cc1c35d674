// Package report turns results into Markdown and SVG. It also judges them against the project's
// targets, which is for the terminal and never for the docs.
package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/rowlatch/rowlatch/bench/internal/load"
	"github.com/rowlatch/rowlatch/bench/internal/stats"
)

// table is Markdown that also lines up in a terminal. The first row is the heading, and a table
// with no other row is empty.
func table(rows [][]string) string {
	if len(rows) == 1 {
		return ""
	}
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 1, ' ', 0)
	for i, row := range rows {
		fmt.Fprintf(w, "| %s\t|\n", strings.Join(row, "\t| "))
		if i == 0 {
			fmt.Fprintf(w, "%s|\n", strings.Repeat("| ---\t", len(row)))
		}
	}
	_ = w.Flush() // a strings.Builder does not fail
	return text.String() + "\n"
}

// figure writes v with three significant digits at least, and a decimal point only below 100.
func figure(v float64) string {
	switch {
	case math.IsNaN(v) || math.IsInf(v, 0):
		return "n/a"
	case v == 0 || v >= 100:
		return whole(v)
	default:
		return strconv.FormatFloat(v, 'f', 2-int(math.Floor(math.Log10(v))), 64)
	}
}

func whole[N int | int64 | float64](v N) string {
	digits := strconv.FormatFloat(float64(v), 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func spread(s stats.Spread, format func(float64) string) string {
	return fmt.Sprintf("%s (%s–%s)", format(s.Median), format(s.Min), format(s.Max))
}

// Milliseconds writes d as the tables do.
func Milliseconds(d time.Duration) string { return figure(ms(d)) + " ms" }

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

func rate(r load.Round) float64    { return r.Rate }
func p50(r load.Round) float64     { return ms(r.P50) }
func p99(r load.Round) float64     { return ms(r.P99) }
func slowest(r load.Round) float64 { return ms(r.Max) }

func find(c load.Comparison, name string) (load.Series, bool) {
	for _, s := range c.Series {
		if s.Name == name {
			return s, true
		}
	}
	return load.Series{}, false
}

// baseline is redsync or redis_rate, or without them the first contender.
func baseline(c load.Comparison) load.Series {
	for _, name := range []string{"redsync", "redis-rate"} {
		if s, ok := find(c, name); ok {
			return s
		}
	}
	return c.Series[0]
}

// Comparison is the table of one case. Its ratios are of calls per second, to the baseline.
func Comparison(c load.Comparison) string {
	base := baseline(c)
	rows := [][]string{{c.Case.Label, "Calls/s", "Ratio to " + base.Label, "p50, ms", "p99, ms", "Slowest, ms", "Failed"}}
	for _, s := range c.Series {
		label, ratio, failures := s.Label, "1", "0"
		if s.Ours {
			label = "**" + label + "**"
		}
		if s.Name != base.Name {
			ratio = spread(stats.Ratio(s.Each(rate), base.Each(rate)), figure)
		}
		if failed, calls, _ := s.Failures(); failed > 0 {
			failures = whole(failed) + " of " + whole(calls)
		}
		rows = append(rows, []string{
			label, spread(stats.Summarise(s.Each(rate)), whole), ratio,
			figure(stats.Summarise(s.Each(p50)).Median), figure(stats.Summarise(s.Each(p99)).Median),
			figure(stats.Summarise(s.Each(slowest)).Max), failures,
		})
	}
	return table(rows)
}

// Allocations is the table of allocations on one server.
func Allocations(server string, allocations []load.Allocation) string {
	rows := [][]string{{server, "Allocations per job", "Bytes per job"}}
	for _, a := range allocations {
		rows = append(rows, []string{a.Label, whole(a.Objects), whole(a.Bytes)})
	}
	return table(rows)
}
