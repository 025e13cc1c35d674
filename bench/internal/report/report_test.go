package report

import (
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/bench/internal/contender"
	"github.com/rowlatch/rowlatch/bench/internal/load"
)

func series(name string, p99 time.Duration, rates ...float64) load.Series {
	s := load.Series{Contender: contender.Named(name)[0]}
	for _, rate := range rates {
		s.Rounds = append(s.Rounds, load.Round{Rate: rate, P50: time.Millisecond, P99: p99, Max: time.Second, Calls: 1000})
	}
	return s
}

func hotJobs() load.Comparison {
	return load.Comparison{Case: load.JobHot, Series: []load.Series{
		series("store", 30*time.Millisecond, 2000, 1500, 900),
		series("coalesce", 5*time.Millisecond, 20000, 20000, 20000),
		series("redsync", 100*time.Millisecond, 1000, 1000, 1000),
	}}
}

func expectRows(t *testing.T, table string, rows ...string) {
	t.Helper()
	for _, row := range rows {
		if !strings.Contains(strings.Join(strings.Fields(table), " "), row) {
			t.Errorf("no row %q in\n%s", row, table)
		}
	}
}

func TestTargetsAndFailures(t *testing.T) {
	c := hotJobs()
	c.Series[1].Rounds[0].Failed, c.Series[1].Rounds[0].Failure = 2, errors.New("gave up")
	expectRows(t, Targets(PostgresTargets, []load.Comparison{c}),
		"| redsync | 1.50 (0.900–2.00) | ≥ 1.5 | met |",
		"| redsync, p99 | 0.300 (0.300–0.300) | ≤ 0.25 | **missed** |",
		"| ≥ 10 | **missed** (calls failed) |")
	expectRows(t, Targets(MySQLTargets, []load.Comparison{c}), "| ≥ 1 | met |", "(0.300–0.300) | none | |")
	expectRows(t, Comparison(c),
		"| **Store.Update** | 1,500 (900–2,000) | 1.50 (0.900–2.00) | 1.00 | 30.0 | 1,000 | 0 |", "| 2 of 3,000 |")

	c.Series[2].Rounds[0].Rate = 0
	expectRows(t, Targets(PostgresTargets, []load.Comparison{c}), "| ≥ 1.5 | not judged")
}

func TestCheckoutTargets(t *testing.T) {
	hot := load.Comparison{Case: load.CheckoutHot, Series: []load.Series{
		series("grouped", 0, 8000), series("grouped-soldout", 0, 7200), series("redsync", 0, 1000), series("lua", 0, 8000),
	}}
	locks := load.Comparison{Case: load.LockHot, Series: []load.Series{series("lease", 0, 300), series("etcd", 0, 400)}}
	ran := []load.Comparison{hot, locks}
	expectRows(t, Targets(CheckoutTargets, ran), "| redsync | 8.00 (8.00–8.00) | ≥ 7 | met |", "| 1.00 (1.00–1.00) | ≥ 1.1 | **missed** |")
	expectRows(t, Targets(SaleTargets, ran), "| Apply, grouped, sold out | Apply, grouped | 0.900 (0.900–0.900) | ≥ 1 | **missed** |")
	expectRows(t, Targets(MySQLTargets, ran), "| lease | etcd | 0.750 (0.750–0.750) | ≥ 1 | **missed** |")
}

func TestMemoryMayGrowAsTheWorkersDo(t *testing.T) {
	both := contender.Named("grouped", "grouped-x10")
	footprints := []load.Footprint{{Contender: both[0], Workers: 64, Bytes: 1 << 20}, {Contender: both[1], Workers: 640, Bytes: 5 << 20}}
	expectRows(t, Footprints(load.CheckoutHot, footprints), "| 64 | 1,024 | 16.0 |", "| 640 | 5,120 | 8.00 |")
	expectRows(t, FootprintTargets(load.CheckoutHot, footprints), "| 5.00 | ≤ 10 | met |")
	footprints[1].Bytes = 11 << 20
	expectRows(t, FootprintTargets(load.CheckoutHot, footprints), "| 11.0 | ≤ 10 | **missed** |")
}

func TestSoakTellsGrowthFromLevel(t *testing.T) {
	var samples []load.Sample
	for i := range int64(load.SoakSamples) {
		samples = append(samples, load.Sample{Heap: 1 << 20, LeaseRows: 100 * (i + 1)})
	}
	expectRows(t, SoakTargets(samples), "| Heap, KiB | 1.00 | ≤ 1.25 | met |", "| Lease rows | 1.62 | ≤ 1.25 | **missed** |")
}

func TestChartRanksContenders(t *testing.T) {
	var chart struct {
		Title string   `xml:"title"`
		Texts []string `xml:"g>text"`
	}
	if err := xml.Unmarshal([]byte(Chart("a < b", []load.Comparison{hotJobs()})), &chart); err != nil {
		t.Fatal(err)
	}
	want := []string{"Store.Update, Coalesce", "20,000", "Store.Update", "1,500", "redsync", "1,000"}
	if chart.Title != "a < b" || !slices.Equal(chart.Texts, want) {
		t.Errorf("got %q, expected %q", chart, want)
	}
}

func TestReplaceChangesOneSection(t *testing.T) {
	const before, after = "<!-- begin a -->kept<!-- end a -->\n<!-- begin b -->", "<!-- end b -->\nprose\n"
	path := filepath.Join(t.TempDir(), "page.md")
	if err := errors.Join(os.WriteFile(path, []byte(before+"old"+after), 0o600), Replace(path, "b", "new")); err != nil {
		t.Fatal(err)
	}
	if err := Replace(path, "c", "lost"); err == nil {
		t.Error("a missing section was accepted")
	}
	if page, _ := os.ReadFile(path); string(page) != before+"\n\nnew\n\n"+after {
		t.Errorf("the page is now %q", page)
	}
}
