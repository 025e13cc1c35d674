package report

import (
	"fmt"

	"github.com/rowlatch/rowlatch/bench/internal/load"
)

// Footprints is the table of the memory that the contenders hold in one case.
func Footprints(kind load.Case, footprints []load.Footprint) string {
	rows := [][]string{{kind.Label, "Workers", "Memory, KiB", "For each worker, KiB"}}
	for _, f := range footprints {
		rows = append(rows, []string{f.Label, whole(f.Workers), whole(f.Bytes / 1024), figure(f.Bytes / 1024 / float64(f.Workers))})
	}
	return table(rows)
}

// FootprintTargets is the table of verdicts on our contenders that ran with both numbers of
// workers: memory may grow at most as the workers do.
func FootprintTargets(kind load.Case, footprints []load.Footprint) string {
	rows := [][]string{{"Case", "rowlatch", "Against", "Ratio", "Target", "Result"}}
	for _, many := range footprints {
		for _, few := range footprints {
			if many.Ours && many.Name == few.TimesTen().Name {
				ratio, bound := many.Bytes/few.Bytes, float64(many.Workers)/float64(few.Workers)
				rows = append(rows, []string{kind.Label, many.Label, few.Label + ", memory", figure(ratio), fmt.Sprint("≤ ", bound), verdict(ratio <= bound)})
			}
		}
	}
	return table(rows)
}
