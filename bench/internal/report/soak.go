package report

import (
	"time"

	"github.com/rowlatch/rowlatch/bench/internal/load"
	"github.com/rowlatch/rowlatch/bench/internal/stats"
)

// A gauge is a series that a soak watches for growth.
type gauge struct {
	name string
	read func(load.Sample) float64
}

var gauges = []gauge{
	{"Heap, KiB", func(s load.Sample) float64 { return float64(s.Heap) / 1024 }},
	{"Goroutines", func(s load.Sample) float64 { return float64(s.Goroutines) }},
	{"Lease rows", func(s load.Sample) float64 { return float64(s.LeaseRows) }},
	{"Idempotency rows", func(s load.Sample) float64 { return float64(s.IdempotencyRows) }},
	{"Limit rows", func(s load.Sample) float64 { return float64(s.LimitRows) }},
	{"Tables, KiB", func(s load.Sample) float64 { return float64(s.Bytes) / 1024 }},
}

func (g gauge) growth(samples []load.Sample) float64 {
	var series []float64
	for _, s := range samples {
		series = append(series, g.read(s))
	}
	return stats.Growth(series)
}

// Growth is the table of how much each series of a soak grew.
func Growth(samples []load.Sample) string {
	rows := [][]string{{"Series", "Last third to middle third"}}
	for _, g := range gauges {
		rows = append(rows, []string{g.name, figure(g.growth(samples))})
	}
	return table(rows)
}

// Samples is the table of a soak's samples.
func Samples(samples []load.Sample) string {
	rows := [][]string{{"Time", "Calls", "Failed", "Rows deleted"}}
	for _, g := range gauges {
		rows[0] = append(rows[0], g.name)
	}
	for _, s := range samples {
		row := []string{s.Elapsed.Round(time.Second).String(), whole(s.Calls), whole(s.Failed), whole(s.Deleted)}
		for _, g := range gauges {
			row = append(row, whole(g.read(s)))
		}
		rows = append(rows, row)
	}
	return table(rows)
}
