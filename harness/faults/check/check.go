// Package check decides whether the history of one workload kept the library's promises.
//
// A trigger journals every committed write. The journal settles each unknown outcome, shows
// whether acknowledged writes are there and failed ones are not, and gives the order of each
// row's writes. Porcupine then checks that calls, answers and that order fit a sequential row.
// A table without a trigger is checked against its orders or its counts instead, and a rate limit
// against the times of its answers.
package check

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/harness/faults/history"
)

// Input is one workload's part of a run.
type Input struct {
	Ops    []*history.Op
	Rows   map[int64]history.Row
	Faults []history.Fault
	// Evidence says what Rows holds.
	Evidence history.Evidence

	// Bank says that the rows' balances must keep their sum.
	Bank bool
	// Guarded says that writes carry a lease's guard, which must refuse a holder whose
	// acquisition a failover lost.
	Guarded bool
	// StaleReads allows reads and refusals to reflect an earlier state of the row.
	StaleReads bool
	// Finishes says that no fault keeps an unhurried call waiting until its deadline.
	Finishes bool
	// Overlap lists the effects under which a holder's context may outlive its lock, and Notice
	// is for how long after the fault it may do so.
	Overlap history.Effect
	Notice  time.Duration
	// Timeout bounds the search for a linearization. To run out of it is a violation.
	Timeout time.Duration
}

// Rule names a promise.
type Rule string

// The promises.
const (
	Missing       Rule = "acknowledged write missing"
	Phantom       Rule = "write stored despite an error"
	Repeated      Rule = "write applied twice"
	Torn          Rule = "transaction applied in part"
	LostUpdate    Rule = "lost update"
	Nonlinear     Rule = "not linearizable"
	Undecided     Rule = "checker timed out"
	Total         Rule = "total not conserved"
	WrongResult   Rule = "wrong result"
	TokenFell     Rule = "token did not rise"
	TwoHolders    Rule = "two live holders"
	LostLeaseUsed Rule = "write under a lost acquisition"
	Abandoned     Rule = "write landed after its caller gave up"
	UnsafeGrant   Rule = "lock granted when it could not be safe"
	Outstayed     Rule = "lock kept on a read-only server"
	Starved       Rule = "call never finished"
	OverAdmitted  Rule = "more admitted than the limit"
	Withheld      Rule = "refused within the limit"
)

// Violation is a broken promise.
type Violation struct {
	Rule   Rule
	Detail string
}

func (v Violation) String() string { return string(v.Rule) + ": " + v.Detail }

// Result is the verdict, with counts of what the guarantees allow but users should know of.
type Result struct {
	Violations []Violation

	Writes         int           // committed
	Unknown        int           // writes with no answer
	UnknownApplied int           // those of them that committed
	Shared         int           // acknowledged writes that shared their commit
	Thwarted       int           // calls that failed on a blocked row, a read-only server or an absent standby
	Stale          int           // reads and refusals allowed by StaleReads
	Lost           int           // acknowledged writes undone by an asynchronous failover
	Carried        int           // writes after such a failover that were computed from what it undid
	LostHolders    int           // writes tried after it under an acquisition that it undid
	Overlaps       int           // holds that outlived their lock, within Overlap and Notice
	LongestOverlap time.Duration // of those, not counting paused holders
}

type checker struct {
	Input
	Result
	byID    map[history.ID]*history.Op
	applied map[history.ID]int // on how many rows
}

// Run applies every check.
func Run(in Input) Result {
	c := &checker{Input: in, byID: map[history.ID]*history.Op{}, applied: map[history.ID]int{}}
	for _, op := range in.Ops {
		c.byID[op.ID] = op
		if op.Wrote() && op.Group > 1 {
			c.Shared++
		}
	}
	rows := slices.Sorted(maps.Keys(in.Rows))
	switch in.Evidence {
	case history.Journal:
		for _, row := range rows {
			c.journal(row)
		}
		c.outcomes()
		for _, row := range rows {
			c.linearizable(row)
		}
	case history.Orders:
		for _, row := range rows {
			c.orders(row)
		}
		c.outcomes()
	case history.Counts:
		c.counts()
	case history.Admissions:
		c.limits()
	case history.Ticks:
		c.ticks()
	}
	c.total()
	c.keys()
	c.tokens()
	c.holders()
	c.lostAcquisitions()
	c.grants()
	c.waits()
	return c.Result
}

func (c *checker) violate(rule Rule, format string, args ...any) {
	c.Violations = append(c.Violations, Violation{rule, fmt.Sprintf(format, args...)})
}

// undoable reports whether op ran while the server was accepting commits that it then lost.
func (c *checker) undoable(op *history.Op) bool { return c.beforeFailover(history.LosesCommits, op) }

// unsettled reports whether op ran while the server was showing commits that it then lost.
func (c *checker) unsettled(op *history.Op) bool {
	return c.beforeFailover(history.LosesCommits|history.StallsCommits, op)
}

func (c *checker) beforeFailover(effects history.Effect, op *history.Op) bool {
	return slices.ContainsFunc(c.Faults, func(f history.Fault) bool {
		return f.Effect&effects != 0 && op.Call <= f.Killed && (op.Return == 0 || op.Return >= f.Start)
	})
}
