package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/harness/faults/check"
	"github.com/rowlatch/rowlatch/harness/faults/history"
)

// Report is the result of one run of a scenario.
type Report struct {
	Scenario  string
	Options   Options
	Took      time.Duration
	Faults    []history.Fault
	Workloads []WorkloadReport
	// Flushes counts the times that MariaDB had cached a broken trigger.
	Flushes int
	// Err is a hang, a leak, or whatever else kept the run from reaching a verdict.
	Err error
	// Evidence is the folder that has the history and the logs, if they were saved.
	Evidence string
}

// WorkloadReport is one workload's part of a [Report].
type WorkloadReport struct {
	Name    string
	Control bool
	Refusal string // the error, if the topology does not support the workload
	Ops     int
	check.Result
	Recoveries []Recovery
}

// Failure says why the run failed, and how to repeat it, or returns nil. A control fails the run
// by going uncaught, and a checker's time-out is not a catch.
func (r *Report) Failure() error {
	err := r.Err
	for _, w := range r.Workloads {
		if !w.Control {
			shown := map[check.Rule]int{}
			for _, v := range w.Violations {
				if shown[v.Rule]++; shown[v.Rule] <= 3 {
					err = errors.Join(err, fmt.Errorf("%s: %v", w.Name, v))
				}
			}
		} else if !slices.ContainsFunc(w.Violations, func(v check.Violation) bool { return v.Rule != check.Undecided }) {
			err = errors.Join(err, fmt.Errorf("the checker did not catch the control %s", w.Name))
		}
	}
	if err == nil {
		return nil
	}
	command := fmt.Sprintf("scripts/faults -scenario %s -seed %d -rounds %d -period %v -ttl %v",
		r.Scenario, r.Options.Seed, max(r.Options.Rounds, 1), r.Options.Period, r.Options.TTL)
	if r.Options.Only != "" {
		command += " -fault " + r.Options.Only
	}
	if r.Evidence != "" {
		err = fmt.Errorf("%w\nthe history and the logs are in %s", err, r.Evidence)
	}
	return fmt.Errorf("%s: %w\nto run it again: %s", r.Scenario, err, command)
}

// saveEvidence writes out the history, the servers' logs and the workers' stacks.
func (r *run) saveEvidence(ctx context.Context, report *Report) (err error) {
	if report.Evidence, err = os.MkdirTemp("", fmt.Sprintf("rowlatch-faults-%s-%d-", r.Name, r.Seed)); err != nil {
		return err
	}
	files := map[string][]byte{"faults.jsonl": jsonLines(r.injected)}
	for i, p := range r.processes {
		files[fmt.Sprintf("worker%d.log", i)] = p.dump(ctx)
	}
	for name, ops := range r.recorder.byWorkload() {
		files[name+".jsonl"] = jsonLines(ops)
	}
	for i, s := range r.nodes() {
		if s != nil {
			files[fmt.Sprintf("server%d.log", i)], _ = os.ReadFile(s.LogFile()) // a removed server has none
		}
	}
	for name, data := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(report.Evidence, name), data, 0o600))
	}
	return err
}

func jsonLines[T *history.Op | history.Fault](values []T) []byte {
	var text []byte
	for _, v := range values {
		line, _ := json.Marshal(v) // neither type can fail
		text = append(append(text, line...), '\n')
	}
	return text
}
