package worker

import (
	"strings"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/harness/faults/history"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/statemachine"
)

// LockKind says what kind of named lock a workload holds from its read to its write.
type LockKind int

// The kinds of lock.
const (
	NoLock LockKind = iota
	Advisory
	Lease
	Redis
)

// Workload is one way of using a table of its own.
type Workload struct {
	Name    string
	Rows    int64 // numbered from 1
	Clients int   // in each process
	Lock    LockKind
	// Evidence is what its checks go by.
	Evidence history.Evidence

	Control    bool // it lacks a guard, and the checker must catch it
	Bank       bool // its balances keep their sum
	Coalesces  bool // one write may hold several calls
	Grouped    bool // its handle is a grouped one
	Claims     bool // it also makes writes that change only the token
	Guarded    bool // its writes are checked against the lease's row
	History    bool // its transitions are recorded
	StallsInTx bool // its holders stall between their write and its commit
	Volatile   bool // its limiter does not wait for the disk
	Wrapped    bool // the application begins that transaction
	// LeavesSerializable marks advisory.LockTx, which leaves it to the server to refuse a SERIALIZABLE
	// holder's stale read. The server does so only if the other holders are SERIALIZABLE too.
	LeavesSerializable bool

	step func(*client)
}

// Workloads lists the workloads by name.
var Workloads = func() map[string]Workload {
	all := map[string]Workload{}
	for _, w := range []Workload{
		{Name: "optimistic", Rows: 2, Clients: 2, step: storeUpdate},
		{Name: "coalesce", Rows: 2, Clients: 5, step: storeUpdate, Coalesces: true},
		{Name: "transition", Rows: 2, Clients: 2, step: transition},
		{Name: "transition-history", Rows: 2, Clients: 1, step: transition, History: true},
		{Name: "add-at-least", Rows: 2, Clients: 2, step: addAtLeast},
		{Name: "pessimistic", Rows: 4, Clients: 1, step: transferLocked, Bank: true},
		{Name: "transfer", Rows: 4, Clients: 1, step: transferGuarded, Bank: true},
		{Name: "idempotency", Rows: 2, Clients: 2, step: idempotent},
		{Name: "fence", Rows: 1, Clients: 1, step: fenced, Claims: true},
		{Name: "advisory-tx", Rows: 1, Clients: 1, step: advisoryTx},
		{Name: "advisory", Rows: 1, Clients: 2, step: holding(writeVersioned), Lock: Advisory},
		{Name: "lease-guard", Rows: 1, Clients: 2, step: holding(writeGuarded), Lock: Lease, Guarded: true},
		{Name: "lease-check", Rows: 1, Clients: 1, step: holding(writeChecked), Lock: Lease, Guarded: true},
		{Name: "lease-fence", Rows: 1, Clients: 1, step: holding(writeFenced), Lock: Lease, Claims: true},

		{Name: "apply", Rows: 4, Clients: 2, step: applyAndAudit, Bank: true},
		{Name: "upsert", Clients: 4, step: use, Grouped: true, Evidence: history.Counts},
		{Name: "grouped", Rows: 3, Clients: 6, step: anyWrite, Grouped: true},
		{Name: "checkout", Rows: 2, Clients: 5, step: checkout, Grouped: true, Evidence: history.Orders},

		{Name: "bucket", Rows: 2, Clients: 3, step: limiting(1), Evidence: history.Admissions},
		{Name: "window", Rows: 2, Clients: 3, step: limiting(0), Evidence: history.Admissions},
		{Name: "volatile", Rows: 2, Clients: 3, step: limiting(1), Evidence: history.Admissions, Volatile: true},
		{Name: "every", Rows: 1, Clients: 1, step: every, Lock: Lease, Evidence: history.Ticks},

		{Name: "late-row-lock", Rows: 2, Clients: 2, step: lateRowLock},
		{Name: "late-advisory-tx", Rows: 2, Clients: 2, step: lateAdvisoryTx, LeavesSerializable: true},
		{Name: "late-lease", Rows: 2, Clients: 2, step: lateLease, Guarded: true},
		{Name: "open-guard", Rows: 1, Clients: 1, step: holding(writeAndStall), Lock: Lease, Guarded: true, StallsInTx: true},
		{Name: "open-guard-wrapped", Rows: 1, Clients: 1, step: holding(writeAndStall), Lock: Lease, Guarded: true, StallsInTx: true, Wrapped: true},
		{Name: "own-lease", Rows: 1, Clients: 1, step: ownLease, Guarded: true},
		{Name: "nested", Rows: 6, Clients: 10, step: updateNested},
		{Name: "nested-coalesce", Rows: 4, Clients: 6, step: updateNested, Coalesces: true},
		{Name: "touchy-store", Rows: 2, Clients: 2, step: updateTouchy},
		{Name: "touchy-coalesce", Rows: 2, Clients: 4, step: updateTouchy, Coalesces: true},
		{Name: "touchy-write", Rows: 2, Clients: 2, step: writeTouchy},

		{Name: "no-version", Rows: 2, Clients: 2, step: updateUnguarded, Control: true},
		{Name: "no-status", Rows: 2, Clients: 2, step: transitionUnguarded, Control: true},
		{Name: "no-bound", Rows: 2, Clients: 2, step: addUnguarded, Control: true},
		{Name: "no-row-lock", Rows: 4, Clients: 1, step: transferUnlocked, Control: true, Bank: true},
		{Name: "no-key", Rows: 2, Clients: 1, step: repeatable, Control: true},
		{Name: "own-limit", Rows: 2, Clients: 1, step: limiting(1), Evidence: history.Admissions, Control: true},
		{Name: "advisory-alone", Rows: 1, Clients: 1, step: holding(writeUnguarded), Control: true, Lock: Advisory},
		{Name: "lease-alone", Rows: 1, Clients: 1, step: holding(writeUnguarded), Control: true, Lock: Lease},
		{Name: "redsync", Rows: 1, Clients: 1, step: holding(writeUnguarded), Control: true, Lock: Redis},
	} {
		all[w.Name] = w
	}
	return all
}()

// Table describes the workload's table, whose other columns are status, balance and trail.
func (w Workload) Table() rowlatch.Table {
	return rowlatch.Table{Name: "w_" + strings.ReplaceAll(w.Name, "-", "_"), Version: "version", Token: "token"}
}

// Machine is the cycle of statuses on the workload's table.
func (w Workload) Machine() (*statemachine.Machine[int64], error) {
	edges := map[int64][]int64{}
	for status := range int64(history.Statuses) {
		edges[history.Source(status)] = []int64{status}
	}
	return statemachine.New(statemachine.Config[int64]{Table: w.Table(), Column: "status", Transitions: edges, History: w.History})
}

type record struct {
	ID      int64
	Version int64
	Status  int64
	Balance int64
	Trail   string
}

// workload is what a workload's clients share within a process.
type workload struct {
	Workload
	table       rowlatch.Table
	store       *optimistic.Store[record]
	touchyStore *optimistic.Store[touchyRecord]
	machine     *statemachine.Machine[int64]
}

func open(spec Workload) (w *workload, err error) {
	w = &workload{Workload: spec, table: spec.Table()}
	if w.machine, err = spec.Machine(); err != nil {
		return nil, err
	}
	config := optimistic.Config{Coalesce: spec.Coalesces}
	if w.touchyStore, err = optimistic.NewStore[touchyRecord](w.table, config); err != nil {
		return nil, err
	}
	w.store, err = optimistic.NewStore[record](w.table, config)
	return w, err
}
