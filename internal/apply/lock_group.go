package apply

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/group"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// lock takes the rows of the calls, and dismisses those calls that would have to wait.
func (g *runner) lock(ctx context.Context) error {
	r, d := g.round, g.round.tx.Dialect()
	var bound []conn.Statement
	if d.BoundWaits != "" {
		bound = []conn.Statement{{Query: stmt.New(d).Fill(d.BoundWaits, "", strconv.FormatInt(r.waitLimit.Milliseconds(), 10)).Query()}}
	}
	if name := g.batch.Key.row; name == (rowName{}) || len(r.calls) == 0 {
		r.ahead = bound
	} else {
		steps, start := r.calls[0].steps, time.Now()
		head := steps[slices.IndexFunc(steps, func(s step) bool { return s.name == name })].row
		if err := r.read(ctx, r.book, waitFor, func(each *row) bool { return each == head }, bound...); err != nil {
			if gaveUp(err) {
				g.waitErr = err
			}
			return err
		}
		g.gathered = g.gathered || time.Since(start) > patience // the transaction's clock would be too far behind them
	}
	g.gather()
	if err := r.read(ctx, r.book, skip, func(each *row) bool { return !each.asked }); err != nil {
		return err
	}
	return g.probe(ctx)
}

// probe tells the rows that are held from those that are missing, and looks for duplicates where that is worth it.
func (g *runner) probe(ctx context.Context) error {
	r := g.round
	unsettled := func(each *row) bool { return !each.settled }
	lacks := func(c *call) bool {
		return slices.ContainsFunc(c.steps, func(s step) bool { return s.row != nil && unsettled(s.row) })
	}
	var claims book
	claimed := map[*call][]*row{}
	for _, c := range r.calls {
		for i, s := range c.steps {
			// A repeat is not to wait for a row.
			if s.inserts() && (r.probing || i == 0 && c.keyed && lacks(c)) {
				for _, id := range write.UniqueKeys(s.plan) {
					claimed[c] = append(claimed[c], claims.row(s.plan, id, keyText(s.plan, id)))
				}
			}
		}
	}
	if err := r.read(ctx, slices.Concat(r.book, claims), look, unsettled); err != nil {
		return err
	}
	for _, c := range r.calls {
		if i := slices.IndexFunc(c.steps, func(s step) bool { return s.row != nil && s.row.seen && s.row.state == nil }); i >= 0 {
			c.dismiss = held{c.steps[i].name}
		}
		for i, claim := range claimed[c] {
			if claim.seen && i == 0 && c.keyed {
				c.dismiss = group.ErrEjected
			}
			if claim.seen || claim.claimed {
				c.doubtful = true
				g.repeated.set(time.Second)
			}
			claim.claimed = true
		}
	}
	return nil
}
