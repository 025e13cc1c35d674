package check

import (
	"cmp"
	"slices"

	"github.com/rowlatch/rowlatch/harness/faults/history"
)

// A trigger keeps rowlatch from merging writes, so some tables have none, and no journal.

// orders checks a row against the orders that were inserted along with its writes.
func (c *checker) orders(id int64) {
	row := c.Rows[id]
	balance := int64(history.Opening)
	var told []*history.Op
	for _, order := range row.Orders {
		op := c.byID[order]
		if op == nil || !op.Kind.Writes() || op.Row != id {
			c.violate(Phantom, "row %d has order %d, which nobody asked of it", id, order)
			continue
		}
		c.applied[order]++
		if balance += op.Amount; op.Outcome == history.OK && op.Version != 0 {
			told = append(told, op)
		}
	}
	if version := int64(1 + len(row.Orders)); row.Balance != balance || row.Version != version {
		c.violate(Torn, "row %d has balance %d at version %d, and its orders make %d at %d", id, row.Balance, row.Version, balance, version)
	}
	if row.Balance < 0 {
		c.violate(Nonlinear, "row %d ends at %d", id, row.Balance)
	}
	c.ranks(told, func(op *history.Op) int64 { return op.Version - 1 }, int64(len(row.Orders)))
	for _, op := range c.Ops {
		if op.Kind == history.Read && op.Row == id && op.Outcome == history.OK && op.Saw != 0 && c.applied[op.Saw] == 0 && !c.unsettled(op) {
			c.violate(Nonlinear, "%v saw write %d, which has no order", op, op.Saw)
		}
	}
}

// ranks checks the places, from 1 to last, that callers were told their writes had on one row. Each
// is given once, and none comes after that of a call which began later than it returned.
func (c *checker) ranks(ops []*history.Op, rank func(*history.Op) int64, last int64) {
	slices.SortFunc(ops, func(a, b *history.Op) int { return cmp.Compare(rank(a), rank(b)) })
	var previous int64
	var begun history.Time
	for _, op := range ops {
		if rank(op) <= previous || rank(op) > last {
			c.violate(WrongResult, "%v was told it made write %d of %d, after write %d", op, rank(op), last, previous)
		}
		if op.Return < begun {
			c.violate(Nonlinear, "%v returned before the call of an earlier write began", op)
		}
		previous, begun = rank(op), max(begun, op.Call)
	}
}

// counts checks each count against what the callers who tried to raise it were told. It cannot
// say which of the unknown outcomes were applied, only how many.
func (c *checker) counts() {
	uses := map[int64][]*history.Op{}
	for id := range c.Rows {
		uses[id] = nil
	}
	for _, op := range c.Ops {
		uses[op.Row] = append(uses[op.Row], op)
	}
	for id, ops := range uses {
		row, exists := c.Rows[id]
		told, unknown, undoable := c.tally(ops, func(op *history.Op) {
			if row.Balance < history.Quota && !c.unsettled(op) {
				c.violate(Nonlinear, "%v was refused, and the count ends at %d", op, row.Balance)
			}
		})
		switch sure := int64(len(told)); {
		case row.Balance > history.Quota:
			c.violate(Nonlinear, "row %d counts %d uses, and its quota is %d", id, row.Balance, history.Quota)
		case row.Balance < sure:
			c.violate(Missing, "row %d counts %d uses, and %d were acknowledged", id, row.Balance, sure)
		case row.Balance > sure+unknown+undoable:
			c.violate(Phantom, "row %d counts %d uses, and at most %d were made", id, row.Balance, sure+unknown+undoable)
		case exists && row.Balance == 0:
			c.violate(Torn, "row %d was made and not used", id)
		default:
			c.ranks(told, func(op *history.Op) int64 { return op.Amount }, row.Balance)
			c.UnknownApplied += int(max(row.Balance-sure-undoable, 0))
		}
		c.Writes += int(row.Balance)
		c.Unknown += int(unknown)
	}
}

// tally returns the calls whose success must last, and counts those that may or may not have taken effect. It passes each refusal to refused.
func (c *checker) tally(ops []*history.Op, refused func(*history.Op)) (told []*history.Op, unknown, undoable int64) {
	for _, op := range ops {
		switch {
		case op.Outcome.Open():
			unknown++
		case op.Outcome == history.OK && c.undoable(op):
			undoable++
		case op.Outcome == history.OK:
			told = append(told, op)
		case op.Outcome == history.Refused:
			refused(op)
		}
	}
	return told, unknown, undoable
}
