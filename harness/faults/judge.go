package faults

import (
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/harness/faults/check"
	"github.com/rowlatch/rowlatch/harness/faults/history"
	"github.com/rowlatch/rowlatch/harness/faults/worker"
	"github.com/rowlatch/rowlatch/sqldb"
)

// lateness is how far behind its timers a worker may run on a busy machine. It counts only where
// a fault already allows a context to outlive its lock.
const lateness = 3 * time.Second

// judge reads what the database kept, and checks each workload against it.
func (r *run) judge(ctx context.Context, report *Report) error {
	ctx, cancel := context.WithTimeout(ctx, 10*patience)
	defer cancel()
	if err := r.awaitReplication(ctx); err != nil {
		return err
	}
	ops := r.recorder.byWorkload()
	for _, name := range r.workloads {
		w := worker.Workloads[name]
		in := check.Input{
			Ops: ops[name], Faults: r.injected, Evidence: w.Evidence, Bank: w.Bank, Guarded: w.Guarded, StaleReads: r.staleReads, Finishes: r.finishes,
			Overlap: history.Pauses | history.LosesCommits, Notice: r.TTL + lateness, Timeout: patience,
		}
		if w.Lock == worker.Advisory {
			in.Overlap, in.Notice = history.Pauses|history.EndsSessions, r.CheckInterval()+lateness
		}
		if err := r.eachNode(func(db *sql.DB) error {
			rows, err := load(ctx, db, w)
			if err != nil {
				return err
			}
			if in.Rows != nil && !reflect.DeepEqual(in.Rows, rows) {
				return fmt.Errorf("%s differs between nodes", name)
			}
			in.Rows = rows
			return r.checkRecorded(ctx, db, w, rows)
		}); err != nil {
			return err
		}
		result := WorkloadReport{Name: name, Control: w.Control, Ops: len(in.Ops), Result: check.Run(in)}
		if slices.Contains(r.refused, name) {
			result.Refusal = r.recorder.refused[writer{workload: name}]
			if result.Writes > 0 {
				return fmt.Errorf("%s was refused, and yet wrote %d times", name, result.Writes)
			}
		} else if !w.Control {
			result.Recoveries = recoveries(in.Ops, r.injected)
		}
		report.Workloads = append(report.Workloads, result)
	}
	return nil
}

// checkRecorded checks that a state machine's history has one entry, in order, for each transition.
func (r *run) checkRecorded(ctx context.Context, db *sql.DB, w worker.Workload, rows map[int64]history.Row) error {
	if !w.History {
		return nil
	}
	machine, err := w.Machine()
	if err != nil {
		return err
	}
	for id, row := range rows {
		entries, err := machine.History(ctx, sqldb.Wrap(db, r.dialect()), id)
		if err != nil {
			return err
		}
		if len(entries) != len(row.Journal) {
			return fmt.Errorf("%s: row %d moved %d times, and its history has %d entries", w.Name, id, len(row.Journal), len(entries))
		}
		for i, e := range entries {
			if to := int64(i+1) % history.Statuses; e.To != to || e.From != history.Source(to) {
				return fmt.Errorf("%s: entry %d of row %d's history goes from %d to %d, out of order", w.Name, i, id, e.From, e.To)
			}
		}
	}
	return nil
}

// Recovery is how one workload came through one fault.
type Recovery struct {
	Fault string
	// Outage is the longest time with no write decided, from the fault's start until every
	// worker had one decided again. For a fault that strikes a holder it is the time to take over.
	Outage time.Duration
	// Resume is the time from the fault's end until every worker had one decided again.
	Resume time.Duration
}

func recoveries(ops []*history.Op, injected []history.Fault) []Recovery {
	writes := slices.DeleteFunc(slices.Clone(ops), func(op *history.Op) bool { return !op.Decided() })
	slices.SortFunc(writes, func(a, b *history.Op) int { return int(a.Return - b.Return) })
	var all []Recovery
	for _, f := range injected {
		recovery, last, resumed := Recovery{Fault: f.Name}, f.Start, map[int]bool{}
		for _, op := range writes {
			if op.Return < f.Start || len(resumed) == workers {
				continue
			}
			recovery.Outage, last = max(recovery.Outage, op.Return.Sub(last)), op.Return
			if op.Call >= f.Healed {
				resumed[op.Worker], recovery.Resume = true, op.Return.Sub(f.Healed)
			}
		}
		all = append(all, recovery)
	}
	return all
}
