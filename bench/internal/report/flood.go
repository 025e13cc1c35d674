package report

import (
	"fmt"

	"github.com/rowlatch/rowlatch/bench/internal/load"
	"github.com/rowlatch/rowlatch/bench/internal/stats"
)

// maxStatements is how many a second one instance may send while it is flooded.
const maxStatements = 20

// Statements is the table of what a flood costs the database, and the same with verdicts. Both
// are empty for any other case.
func Statements(c load.Comparison) (figures, verdicts string) {
	heading := []string{c.Case.Label, "Statements/s from the busiest instance", "Target", "Result"}
	plain, judged := [][]string{heading[:2]}, [][]string{heading}
	for _, s := range c.Series {
		if c.Case.Flood && s.Ours {
			sent := stats.Summarise(s.Each(func(r load.Round) float64 { return r.Statements }))
			row := []string{s.Label, spread(sent, figure), fmt.Sprint("≤ ", maxStatements), verdict(sent.Median <= maxStatements)}
			if sent.Max == 0 {
				row[1], row[3] = "n/a", "not judged (none was seen)"
			}
			plain, judged = append(plain, row[:2]), append(judged, row)
		}
	}
	return table(plain), table(judged)
}
