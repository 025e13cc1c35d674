package faults

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rowlatch/rowlatch/harness/faults/history"
	"github.com/rowlatch/rowlatch/harness/faults/worker"
)

// recorder gathers the workers' events, and keeps what the injector needs to wait on.
type recorder struct {
	brokenTrigger atomic.Bool // a call has met one since the last flush

	mu      sync.Mutex
	ops     map[history.ID]*history.Op
	wrote   map[writer]history.Time // when the latest write began that was decided
	held    map[writer]history.Time // when the latest acquisition began that succeeded
	failed  map[writer]int          // counts the writes and acquisitions that were not decided
	panics  map[worker.Site]int
	stalled map[writer]history.Time
	refused map[writer]string // the text of errors.ErrUnsupported
	lastErr map[writer]string
	idle    int
}

// writer is a workload in one worker, or on one row.
type writer struct {
	workload string
	worker   int
	row      int64
}

func newRecorder() *recorder {
	return &recorder{
		ops: map[history.ID]*history.Op{}, wrote: map[writer]history.Time{}, stalled: map[writer]history.Time{},
		refused: map[writer]string{}, lastErr: map[writer]string{},
		held: map[writer]history.Time{}, failed: map[writer]int{}, panics: map[worker.Site]int{},
	}
}

func (r *recorder) record(index int, e worker.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch op := e.Op; {
	case e.Idle:
		r.idle++
	case e.Stalled != "":
		r.stalled[writer{workload: e.Stalled, worker: index}] = history.Now()
	case e.Panicked != "":
		r.panics[e.Panicked]++
	default:
		r.ops[op.ID] = op
		by, on := writer{workload: op.Workload, worker: index}, writer{workload: op.Workload, row: op.Row}
		if op.Decided() {
			r.wrote[by], r.wrote[on] = max(r.wrote[by], op.Call), max(r.wrote[on], op.Call)
		}
		if op.Kind == history.Hold && op.Outcome == history.OK {
			r.held[by] = max(r.held[by], op.Call)
		} else if op.Err != "" && op.Outcome != history.Refused && (op.Kind.Writes() || op.Kind == history.Hold) {
			r.failed[by]++
		}
		if strings.Contains(op.Err, brokenTrigger) {
			r.brokenTrigger.Store(true)
		}
		if op.Outcome == history.Unsupported {
			r.refused[by] = op.Err
		}
		if op.Err != "" {
			r.lastErr[by] = op.Err
		}
	}
}

// byWorkload returns each workload's operations in the order of their calls.
func (r *recorder) byWorkload() map[string][]*history.Op {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := map[string][]*history.Op{}
	for _, op := range r.ops {
		all[op.Workload] = append(all[op.Workload], op)
	}
	for _, ops := range all {
		slices.SortFunc(ops, func(a, b *history.Op) int { return cmp.Compare(a.Call, b.Call) })
	}
	return all
}
