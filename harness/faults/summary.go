package faults

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/rowlatch/rowlatch/harness/faults/check"
	"github.com/rowlatch/rowlatch/harness/faults/worker"
)

// Summary is the reports of several runs.
type Summary []*Report

// Totals counts what happened in some runs. Controls are left out.
type Totals struct {
	Faults, Ops, Violations, Failed, Flushes int
	check.Result
}

// Totals adds up the runs.
func (s Summary) Totals() (t Totals) {
	for _, r := range s {
		t.Faults += len(r.Faults)
		t.Flushes += r.Flushes
		if r.Failure() != nil {
			t.Failed++
		}
		for _, w := range r.Workloads {
			if w.Control {
				continue
			}
			t.Ops += w.Ops
			t.Violations += len(w.Violations)
			t.Writes += w.Writes
			t.Unknown += w.Unknown
			t.UnknownApplied += w.UnknownApplied
			t.Shared += w.Shared
			t.Thwarted += w.Thwarted
			t.Stale += w.Stale
			t.Lost += w.Lost
			t.Carried += w.Carried
			t.LostHolders += w.LostHolders
			t.Overlaps += w.Overlaps
			t.LongestOverlap = max(t.LongestOverlap, w.LongestOverlap)
		}
	}
	return t
}

func (s Summary) of(scenario string) Summary {
	return slices.DeleteFunc(slices.Clone(s), func(r *Report) bool { return r.Scenario != scenario })
}

// workloads returns the reports of the named workloads.
func (s Summary) workloads(names ...string) (all []WorkloadReport) {
	for _, r := range s {
		for _, w := range r.Workloads {
			if slices.Contains(names, w.Name) {
				all = append(all, w)
			}
		}
	}
	return all
}

// Print writes the tables. With detail, recovery times are given for each workload.
func (s Summary) Print(out io.Writer, detail bool) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer w.Flush()
	s.printRecovery(w, detail)
	s.printLimits(w)
	s.printControls(w)
	fmt.Fprintln(w, "\nSCENARIO\tFAULTS\tOPERATIONS\tWRITES\tUNKNOWN\tOF WHICH APPLIED\tSHARED\tVIOLATIONS\tFAILED RUNS")
	line := func(name string, t Totals) {
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\n", name, t.Faults, t.Ops, t.Writes, t.Unknown, t.UnknownApplied, t.Shared, t.Violations, t.Failed)
	}
	for _, scenario := range Scenarios {
		if runs := s.of(scenario.Name); len(runs) > 0 {
			line(scenario.Name, runs.Totals())
		}
	}
	line("all", s.Totals())
}

func (s Summary) printRecovery(w io.Writer, detail bool) {
	columns := []string{"ROWS", "ADVISORY", "LEASE"}
	groups := make([][]string, len(columns))
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(worker.Workloads)), func(name string) bool {
		return worker.Workloads[name].Control || len(s.workloads(name)) == 0
	})
	for _, name := range names {
		lock := worker.Workloads[name].Lock
		groups[lock] = append(groups[lock], name)
	}
	if detail {
		columns, groups = names, slices.Collect(slices.Chunk(names, 1))
	}
	fmt.Fprintln(w, "\nSeconds, as median/worst. Under each mechanism: the longest time without a write. RESUME: from the fault's end until every worker wrote.")
	fmt.Fprintf(w, "SCENARIO\tFAULT\t%s\tRESUME\n", strings.Join(columns, "\t"))
	for _, scenario := range Scenarios {
		runs := s.of(scenario.Name)
		if len(runs) == 0 || scenario.Name == "controls" {
			continue
		}
		for _, f := range scenario.faults {
			line, resumes := scenario.Name+"\t"+f.name, []time.Duration(nil)
			for _, group := range groups {
				var outages []time.Duration
				for _, report := range runs.workloads(group...) {
					for _, r := range report.Recoveries {
						if r.Fault == f.name {
							outages, resumes = append(outages, r.Outage), append(resumes, r.Resume)
						}
					}
				}
				line += "\t" + spread(outages)
			}
			if len(resumes) > 0 {
				fmt.Fprintf(w, "%s\t%s\n", line, spread(resumes))
			}
		}
	}
}

func spread(times []time.Duration) string {
	if len(times) == 0 {
		return "-"
	}
	slices.Sort(times)
	return fmt.Sprintf("%.1f/%.1f", times[len(times)/2].Seconds(), times[len(times)-1].Seconds())
}

// printLimits lists what happened that the guarantees allow.
func (s Summary) printLimits(w io.Writer) {
	fmt.Fprintln(w, "\nSCENARIO\tWITHIN THE STATED LIMITS")
	for _, scenario := range Scenarios {
		runs := s.of(scenario.Name)
		t := runs.Totals()
		note := func(n int, format string, args ...any) {
			if n > 0 {
				fmt.Fprintf(w, "%s\t%d %s\n", scenario.Name, n, fmt.Sprintf(format, args...))
			}
		}
		note(t.Stale, "reads and refusals were stale")
		note(t.Lost, "acknowledged writes were lost in failovers")
		note(t.LostHolders, "writes were tried under a lease that a failover had lost")
		note(t.Carried, "writes without a lease's guard were computed from a lost write")
		note(t.Flushes, "flushes were needed, because the server had cached a broken trigger")
		note(t.Overlaps, "contexts outlived their lock; unless paused, by at most %v", t.LongestOverlap.Round(time.Millisecond))
		for _, name := range scenario.refused {
			if reports := runs.workloads(name); len(reports) > 0 {
				fmt.Fprintf(w, "%s\t%s is refused: %s\n", scenario.Name, name, reports[0].Refusal)
			}
		}
	}
}

func (s Summary) printControls(w io.Writer) {
	runs := s.of("controls")
	if len(runs) == 0 {
		return
	}
	fmt.Fprintf(w, "\nWith %d paused holders:\nWORKLOAD\tOPERATIONS\tVIOLATIONS\n", runs.Totals().Faults)
	for _, first := range runs[0].Workloads {
		ops, counts := 0, map[check.Rule]int{}
		for _, report := range runs.workloads(first.Name) {
			ops += report.Ops
			for _, v := range report.Violations {
				counts[v.Rule]++
			}
		}
		var found []string
		for _, rule := range slices.Sorted(maps.Keys(counts)) {
			found = append(found, fmt.Sprintf("%s: %d", rule, counts[rule]))
		}
		if len(found) == 0 {
			found = []string{"none"}
		}
		fmt.Fprintf(w, "%s\t%d\t%s\n", first.Name, ops, strings.Join(found, ", "))
	}
}
