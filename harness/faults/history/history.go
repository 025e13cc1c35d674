// Package history is the record of a fault run: what the workers asked for and were told, what
// was done to them, and what the database kept.
package history

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// Time is a reading of CLOCK_MONOTONIC, which every process on a machine shares.
type Time int64

// Now reads the clock.
func Now() Time {
	var ts unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts); err != nil {
		panic(err)
	}
	return Time(ts.Nano())
}

// Sub returns the time from u to t.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// ID identifies an operation within a run. A write stores its ID, so no value is written twice.
// Zero is the value that a row starts with.
type ID int64

// Kind says what an operation does.
type Kind string

// The kinds of operation.
const (
	Read     Kind = "read"     // returns Saw, the last write to Row
	Append   Kind = "append"   // reads Row and writes it back, and returns Saw
	Move     Kind = "move"     // moves Row to Status from the status before it
	Add      Kind = "add"      // adds Amount to Row's balance, unless that would go below zero
	Transfer Kind = "transfer" // moves Amount from Row to To, if Row has that much
	Audit    Kind = "audit"    // returns the sum of all balances as Amount
	Once     Kind = "once"     // writes Row unless Key was used, and returns as Saw the write that used it
	Use      Kind = "use"      // makes Row or adds 1 to its balance, unless that is Quota, and returns it as Amount
	Hold     Kind = "hold"     // takes Row's lock, or with a Key one that nobody else wants
	Admit    Kind = "admit"    // takes Amount from the key Row under Limit, and returns Used
	Tick     Kind = "tick"     // runs a job for the tick Key, and is OK if its success was recorded
)

// Writes reports whether an operation of this kind can change a row.
func (k Kind) Writes() bool { return k != Read && k != Audit && k != Hold }

// Outcome is what the caller was told.
type Outcome string

// The outcomes. Refused, Failed and Unsupported promise that nothing was written.
const (
	Pending     Outcome = ""            // no answer yet, or the worker was killed
	OK          Outcome = "ok"          // acknowledged
	Refused     Outcome = "refused"     // the row's status or balance forbade it
	Failed      Outcome = "failed"      // any other error
	Unsupported Outcome = "unsupported" // errors.ErrUnsupported
	Unknown     Outcome = "unknown"     // rowlatch.ErrUnknownOutcome
)

// Open reports whether the operation may have gone either way.
func (o Outcome) Open() bool { return o == Pending || o == Unknown }

// Every row starts at status 0 with this balance. The statuses form a cycle.
const (
	Opening  = 100
	Statuses = 3
)

// Quota is how many uses a row allows.
const Quota = 3

// Evidence is what a workload's table keeps of the writes to it.
type Evidence uint8

// Stored reports whether the workload uses the rows of its table.
func (e Evidence) Stored() bool { return e < Admissions }

// The kinds of evidence.
const (
	Journal    Evidence = iota // a trigger records each write
	Orders                     // each write inserts an order in another table
	Counts                     // each row counts its uses
	Admissions                 // nothing: a rate limit is judged by its answers
	Ticks                      // nothing: a scheduled job is judged by its runs
)

// Source is the only status from which a row may move to the given one.
func Source(status int64) int64 { return (status + Statuses - 1) % Statuses }

// Op is one call to the library. A worker reports it before the call and again after.
type Op struct {
	ID       ID
	Worker   int
	Workload string
	Kind     Kind
	Row      int64
	To       int64 `json:",omitzero"`
	Amount   int64 `json:",omitzero"`
	Status   int64 `json:",omitzero"`
	Key      int64 `json:",omitzero"`
	Token    int64 `json:",omitzero"` // that a hold was given, or that a write was made under
	Limit    Limit `json:",omitzero"`

	Call    Time
	Return  Time    `json:",omitzero"`
	Outcome Outcome `json:",omitzero"`
	Err     string  `json:",omitzero"`
	Expired bool    `json:",omitzero"` // it failed after all the time that an unhurried call is given
	Saw     ID      `json:",omitzero"`
	Version int64   `json:",omitzero"` // the version that a write was told it made, if it was told
	Group   int     `json:",omitzero"` // how many calls shared its commit
	Used    int64   `json:",omitzero"` // the units of Limit that were in use after it
	Until   Time    `json:",omitzero"` // the last moment at which a hold's context was seen live
}

// Wrote reports whether the caller was told that this very call changed a row.
func (op *Op) Wrote() bool {
	return op.Outcome == OK && op.Kind.Writes() && (op.Kind != Once || op.Saw == op.ID)
}

// Decided reports whether op is a write that the database accepted or refused, and said so. A
// limit's refusal does not count, since it may come from memory.
func (op *Op) Decided() bool {
	return op.Kind.Writes() && (op.Outcome == OK || op.Outcome == Refused && op.Kind != Admit)
}

func (op *Op) String() string {
	text := fmt.Sprintf("%s %d by worker %d on row %d", op.Kind, op.ID, op.Worker, op.Row)
	if op.Err != "" {
		text += " (" + op.Err + ")"
	}
	return text
}

// Entry is a committed write, as a trigger recorded it in the writer's own transaction.
type Entry struct {
	Op      ID
	Saw     ID // the write before it, according to the value that it stored
	Version int64
	Balance int64
}

// Row is what the database holds at the end of a run.
type Row struct {
	Last    ID
	Balance int64
	Version int64
	Journal []Entry // in order of version
	Orders  []ID
}

// Everyone is the Worker of a fault that is not aimed at one.
const Everyone = -1

// Fault is one injected fault.
type Fault struct {
	Name   string
	Worker int
	Effect Effect
	// The fault lasts from Start to Healed. By Recovered every worker has written again.
	Start, Healed, Recovered Time
	// Severed is, for a failover, the time from which nothing reached the standby, and
	// Killed that by which the old primary was gone.
	Severed, Killed Time `json:",omitzero"`
	// From and Until bound a time in which BlocksRow, StallsCommits or Demotes was surely in force.
	From, Until Time `json:",omitzero"`
}

// Effect is the set of things that a fault does which bear on the guarantees.
type Effect uint8

// The effects.
const (
	Pauses        Effect = 1 << iota // the worker runs no code, not even its timers
	EndsSessions                     // the server drops sessions before their clients know
	LosesCommits                     // commits since Start may be undone
	StallsCommits                    // no commit can be made safe; one whose wait is cancelled can be read, and is then undone
	BlocksRow                        // another session has locked each table's last row
	Demotes                          // the server is read-only
)

// Spans reports whether op began and returned while one of the effects was surely in force.
func (f *Fault) Spans(effects Effect, op *Op) bool {
	return f.Effect&effects != 0 && op.Call > f.From && op.Return != 0 && op.Return < f.Until
}

// Touches reports whether the fault was in force, for op's worker, at some time in [from, to].
func (f *Fault) Touches(op *Op, from, to Time) bool {
	return (f.Worker == Everyone || f.Worker == op.Worker) && from <= f.Healed && to >= f.Start
}
