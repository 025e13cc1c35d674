package report

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/bench/internal/load"
	"github.com/rowlatch/rowlatch/bench/internal/stats"
)

// An image cannot know the colour of the page that shows it, so the chart has no background, and
// its colours are mid-tones with a contrast of 4:1 or more on both white and near-black.
const (
	ink    = "#737c87"
	accent = "#2f7de1"
)

// The chart's measures, in pixels.
const (
	panelWidth = 440
	labelWidth = 192
	barWidth   = 180
	rowHeight  = 22
	margin     = 12
)

// Chart draws each case as a panel of bars, two panels abreast.
func Chart(title string, comparisons []load.Comparison) string {
	var body strings.Builder
	y := 78
	for pair := range slices.Chunk(comparisons, 2) {
		rows := 0
		for i, c := range pair {
			panel(&body, margin+i*panelWidth, y, c)
			rows = max(rows, len(c.Series))
		}
		y += (rows + 2) * rowHeight
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="%[3]s">
<title>%[4]s</title>
<text x="%[5]d" y="24" font-size="17" font-weight="bold">%[4]s</text>
<text x="%[5]d" y="44">rowlatch is blue. Bars are medians, and lines span the rounds. Longer is better. Each panel has its own scale.</text>
%[6]s</svg>
`, 2*(margin+panelWidth), y-rowHeight, ink, html.EscapeString(title), margin, &body)
}

func panel(w *strings.Builder, x, y int, c load.Comparison) {
	rates := func(s load.Series) stats.Spread { return stats.Summarise(s.Each(rate)) }
	ranked := slices.SortedStableFunc(slices.Values(c.Series), func(a, b load.Series) int {
		return cmp.Compare(rates(b).Median, rates(a).Median)
	})
	top := 1.0
	for _, s := range ranked {
		top = max(top, rates(s).Max)
	}
	left := float64(x + labelWidth)
	at := func(rate float64) float64 { return left + barWidth*rate/top }

	fmt.Fprintf(w, `<text x="%d" y="%d" font-size="14" font-weight="bold">%s</text>`+"\n", x, y, html.EscapeString(c.Case.Label))
	for _, s := range ranked {
		y += rowHeight
		colour, weight, r := ink, "normal", rates(s)
		if s.Ours {
			colour, weight = accent, "bold"
		}
		fmt.Fprintf(w, `<g fill="%s" font-weight="%s">`, colour, weight)
		fmt.Fprintf(w, `<text x="%.0f" y="%d" text-anchor="end">%s</text>`, left-8, y, html.EscapeString(s.Label))
		fmt.Fprintf(w, `<rect x="%.0f" y="%d" width="%.1f" height="14" fill-opacity="0.6"/>`, left, y-12, max(at(r.Median)-left, 1))
		fmt.Fprintf(w, `<rect x="%.1f" y="%d" width="%.1f" height="2"/>`, at(r.Min), y-6, at(r.Max)-at(r.Min))
		fmt.Fprintf(w, `<text x="%.1f" y="%d">%s</text></g>`+"\n", at(r.Max)+6, y, whole(r.Median))
	}
}
