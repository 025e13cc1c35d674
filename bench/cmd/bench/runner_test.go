package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/bench/internal/contender"
	"github.com/rowlatch/rowlatch/bench/internal/load"
	"github.com/rowlatch/rowlatch/bench/internal/report"
)

func readPage(t *testing.T, o options) string {
	t.Helper()
	page, err := os.ReadFile(o.page())
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

// copyOfDocs returns options that publish to a copy of the real page.
func copyOfDocs(t *testing.T) options {
	t.Helper()
	o := options{docs: t.TempDir()}
	if err := os.WriteFile(o.page(), []byte(readPage(t, options{docs: "../../../docs"})), 0o600); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestThePageHasEverySection(t *testing.T) {
	o := copyOfDocs(t)
	for _, name := range append([]string{soakScenario.name}, scenarioNames...) {
		if err := report.Replace(o.page(), name, "results"); err != nil {
			t.Error(err)
		}
	}
}

func TestThePageGetsEachFigureOnceAndNoVerdict(t *testing.T) {
	series := func(name string, rate float64, p99 time.Duration) load.Series {
		return load.Series{Contender: contender.Named(name)[0], Rounds: []load.Round{{Rate: rate, P99: p99, Calls: 1}}}
	}
	// One target is met, and one is missed.
	hot := load.Comparison{Case: load.JobHot, Series: []load.Series{
		series("store", 7770, 333*time.Millisecond), series("redsync", 1000, time.Second),
	}}
	var samples []load.Sample
	for i := range int64(load.SoakSamples) {
		samples = append(samples, load.Sample{LeaseRows: 100 * (i + 1)})
	}

	o := copyOfDocs(t)
	postgres := &runner{options: o, scenario: scenarios[0], hosts: &hosts{}}
	postgres.add(report.Comparison(hot))
	postgres.summarise([]load.Comparison{hot})
	soak := &runner{options: o, scenario: soakScenario, hosts: &hosts{}}
	soak.summariseSoak(samples)
	for _, r := range []*runner{postgres, soak} {
		if err := r.publish(); err != nil {
			t.Fatal(err)
		}
	}

	page := strings.Join(strings.Fields(readPage(t, o)), " ")
	for _, figure := range []string{"| 7.77 (7.77–7.77) |", "| redsync, p99 | 0.333 (0.333–0.333) |", "| Lease rows | 1.62 |"} {
		if n := strings.Count(page, figure); n != 1 {
			t.Errorf("the page has %q %d times, expected once", figure, n)
		}
	}
	verdicts := regexp.MustCompile(`(?i)\b(targets?|met|missed|judged)\b|\| Result |[≤≥]`)
	for _, text := range []string{page, readPage(t, options{docs: "../../../docs"})} {
		if found := verdicts.FindAllString(text, -1); found != nil {
			t.Errorf("the page has %q", found)
		}
	}
}
