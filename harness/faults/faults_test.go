package faults

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/harness/faults/check"
	"github.com/rowlatch/rowlatch/harness/faults/worker"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

func TestMain(m *testing.M) {
	worker.Main()
	os.Exit(m.Run())
}

// TestScenarios is the short run: each fault once, at a pace that leaves room for the race detector.
func TestScenarios(t *testing.T) {
	// Scenarios mostly wait, so more of them run at once than t.Parallel would allow.
	var runs sync.WaitGroup
	slots := make(chan struct{}, 3)
	for _, s := range Scenarios {
		if s.long {
			continue
		}
		if s.Heavy {
			runs.Wait()
			t.Run(s.Name, func(t *testing.T) { testScenario(t, s) })
			continue
		}
		slots <- struct{}{}
		runs.Go(func() {
			defer func() { <-slots }()
			t.Run(s.Name, func(t *testing.T) { testScenario(t, s) })
		})
	}
	runs.Wait()
}

// needServers ends the test if it cannot have the servers that the scenario starts.
func needServers(t *testing.T, s Scenario) {
	t.Helper()
	switch server, _, _ := strings.Cut(s.Name, "-"); server {
	case "galera":
		servers.NeedGalera(t)
	case "mysql", "mariadb":
		servers.Need(t, servers.Kind(server))
	case "postgres", "sync", "async":
		servers.Need(t, servers.Postgres)
	case "pgbouncer":
		servers.Need(t, servers.PgBouncer, servers.Postgres)
	case "controls":
		servers.Need(t, servers.Postgres, servers.Redis)
	default:
		t.Fatalf("needServers does not know which servers %s starts", s.Name)
	}
}

func testScenario(t *testing.T, s Scenario) {
	needServers(t, s)
	report := Run(t.Context(), s, Options{Seed: 1, Timing: worker.Timing{Period: 400 * time.Millisecond, TTL: 2 * time.Second}})
	summary := Summary{report}
	var tables strings.Builder
	summary.Print(&tables, false)
	t.Log(tables.String())
	if err := report.Failure(); err != nil {
		t.Fatal(err)
	}

	// A fault that strikes nothing proves nothing.
	total := summary.Totals()
	struck := total.UnknownApplied
	if s.Name == "galera-limits" { // most of its commits lose to another node's, so few of them are both cut and stored
		struck = total.Unknown
	}
	if slices.Contains(s.Faults(), cutAfterCommit.name) && struck == 0 {
		t.Error("no write committed with its outcome unknown")
	}
	if s.Family == "grouped" && total.Shared == 0 {
		t.Error("no writes shared a commit")
	}
	for _, f := range []fault{blockRow, absentStandby, readOnly} {
		if slices.Contains(s.Faults(), f.name) && total.Thwarted == 0 {
			t.Errorf("no call failed during %s", f.name)
		}
	}
	if s.Name == "async-standby" && (total.Lost == 0 || total.LostHolders == 0) {
		t.Errorf("the failover lost %d writes and the leases of %d writers", total.Lost, total.LostHolders)
	}
	for _, w := range summary.workloads("redsync", "lease-alone", "advisory-alone") {
		if !slices.ContainsFunc(w.Violations, func(v check.Violation) bool { return v.Rule == check.LostUpdate }) {
			t.Errorf("a paused holder lost no update under %s", w.Name)
		}
	}
}

func TestFailure(t *testing.T) {
	lost, undecided := []check.Violation{{Rule: check.LostUpdate}}, []check.Violation{{Rule: check.Undecided}}
	for _, tt := range []struct {
		control    bool
		violations []check.Violation
		fails      bool
	}{
		{false, nil, false}, {false, lost, true}, {false, undecided, true},
		{true, nil, true}, {true, lost, false}, {true, undecided, true},
	} {
		report := Report{Workloads: []WorkloadReport{{Control: tt.control, Result: check.Result{Violations: tt.violations}}}}
		if err := report.Failure(); (err != nil) != tt.fails {
			t.Errorf("%+v gave %v", tt, err)
		}
	}
}
