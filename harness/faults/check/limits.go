package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/harness/faults/history"
)

// A rate limit leaves no journal. Each decision was made between its call and its return, and that has to be enough.

// limits checks what the callers of each key were told.
func (c *checker) limits() {
	keys := map[int64][]*history.Op{}
	for _, op := range c.Ops {
		keys[op.Row] = append(keys[op.Row], op)
	}
	for _, ops := range keys {
		admitted, unknown, undoable := c.tally(ops, func(op *history.Op) { c.refusal(op, ops) })
		c.Writes, c.Unknown = c.Writes+len(admitted), c.Unknown+int(unknown)
		if len(admitted) == 0 {
			continue
		}
		c.stretches(admitted)
		switch limit, sure := admitted[0].Limit, int64(len(admitted)); {
		case limit.Period == history.Lasting:
			// Its calls take one unit each, so a forgotten one shows as a count that is told twice.
			c.ranks(admitted, func(op *history.Op) int64 { return op.Used }, sure+unknown+undoable)
			c.UnknownApplied += int(max(admitted[sure-1].Used-sure-undoable, 0))
		case limit.Rate == 0:
			c.windows(admitted)
		}
	}
}

// stretched returns the most that the database's clock can have moved in d. It is slewed, and the history's is not.
func stretched(d time.Duration) time.Duration { return d + d/500 + time.Millisecond }

// stretches checks every stretch of time from a call to a return against the calls that lie wholly within it.
func (c *checker) stretches(admitted []*history.Op) {
	slices.SortFunc(admitted, func(a, b *history.Op) int { return cmp.Compare(a.Return, b.Return) })
	for _, first := range admitted {
		var units int64
		for _, op := range admitted {
			if op.Call < first.Call {
				continue
			}
			units += op.Amount
			if d := op.Return.Sub(first.Call); units > op.Limit.Most(stretched(d)) {
				c.violate(OverAdmitted, "%d units in the %v from %v to %v, under %+v", units, d, first, op, op.Limit)
				return
			}
		}
	}
}

// windows checks that the calls which were told that they had begun a window are a period apart.
func (c *checker) windows(admitted []*history.Op) {
	firsts := slices.DeleteFunc(slices.Clone(admitted), func(op *history.Op) bool { return op.Used != op.Amount })
	for i, a := range firsts {
		for _, b := range firsts[:i] {
			if d := max(a.Return.Sub(b.Call), b.Return.Sub(a.Call)); stretched(d) < a.Limit.Period {
				c.violate(OverAdmitted, "%v and %v each began a window, within %v", a, b, d)
			}
		}
	}
}

// refusal checks that the key could have been exhausted, by units that had not had time to come back.
func (c *checker) refusal(refused *history.Op, ops []*history.Op) {
	units := refused.Amount
	for _, op := range ops {
		recent := op.Outcome == history.OK && refused.Call.Sub(op.Return) <= stretched(op.Limit.Refill())
		if op.Call <= refused.Return && (recent || op.Outcome.Open()) { // which may land at any time
			units += op.Amount
		}
	}
	if units <= refused.Limit.Burst {
		c.violate(Withheld, "%v, with at most %d of %d units in use", refused, units-refused.Amount, refused.Limit.Burst)
	}
}
