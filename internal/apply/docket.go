package apply

import (
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// docket is what comes of judging a round's calls. Its serial order is the calls that pass, the
// refusals that need a trial, the loud calls and the tail. Any other refusal stays where it was heard.
type docket struct {
	plain, loud schedule
	loudest     *step // the first loud call's
	passed      int
	// A call that is refused at one step would first have made the writes before it, and the server
	// might have rejected one of those. So they are tried, and undone. Inserts share the first trial.
	trials []schedule
	tail   []*call
}

// judge sorts calls into a docket, and gives those that are refused their verdicts.
func judge(calls []*call) (d docket) {
	var tried []*call
	kin, targets := newKinship(calls), targetsOf(calls)
	for _, c := range slices.DeleteFunc(slices.Clone(calls), refusedAtOnce) {
		if !c.judgeable || c.doubtful || !d.admits(c) || c.cascades(targets) {
			d.tail = append(d.tail, c)
			continue
		}
		h, ok := hear(c)
		switch {
		case !ok || h.refusal == nil && !kin.admit(h.entries):
			h.retract()
			d.tail = append(d.tail, c)
		case h.refusal != nil:
			if h.retract(); slices.ContainsFunc(h.entries, fallible) {
				tried = append(tried, c)
			} else {
				c.verdict = h.refusal
			}
		case c.loud:
			d.loudest = &c.steps[0]
			d.loud.add(h.entries)
			d.passed++
		default:
			d.plain.add(h.entries)
			d.passed++
		}
	}
	d.try(tried)
	return d
}

// refusedAtOnce gives a call of the tail its verdict, if the row as it was read refuses its first write.
// It then goes before all the others, which spares a sold-out item any statement.
func refusedAtOnce(c *call) bool {
	if s := &c.steps[0]; !c.judgeable && c.refusable && s.row.state != nil {
		if refusal, _ := verdict(s); refusal != nil {
			c.verdict = failure{0, refusal}
		}
	}
	return c.verdict != nil
}

// admits reports false of a loud call whose triggers could change the rows of another.
func (d *docket) admits(c *call) bool {
	return !c.loud || d.loudest == nil || d.loudest.plan.Shape == c.steps[0].plan.Shape
}

func fallible(e entry) bool { return e.insert != nil || !e.quiet || e.returns }

// try hears calls again after all that have passed, and arranges the trials of those that are still refused.
func (d *docket) try(calls []*call) {
	kin := newKinship(calls)
	for _, c := range calls {
		h, ok := hear(c)
		if h.retract(); !ok || h.refusal == nil {
			d.tail = append(d.tail, c)
			continue
		}
		if c.verdict = h.refusal; len(d.trials) == 0 {
			d.trials = []schedule{{}}
		}
		inserts := slices.DeleteFunc(slices.Clone(h.entries), func(e entry) bool { return !fallible(e) })
		if !slices.ContainsFunc(inserts, func(e entry) bool { return e.insert == nil }) && kin.admit(inserts) {
			d.trials[0].add(inserts)
			continue
		}
		for _, e := range h.entries {
			if e.state != nil {
				e.state.open, e.state.layers = nil, 0
			}
		}
		d.trials = append(d.trials, schedule{})
		d.trials[len(d.trials)-1].add(h.entries)
	}
}

// orders returns all of d's statements.
func (d *docket) orders() []order {
	command := func(text string) order {
		return order{Statement: conn.Statement{Query: stmt.Text(text)}, certain: true}
	}
	list := d.plain.orders()
	if len(d.trials) > 0 {
		list = append(list, command("SAVEPOINT rowlatch_trial"))
		for _, trial := range d.trials {
			if orders := trial.orders(); len(orders) > 0 {
				list = append(append(list, orders...), command("ROLLBACK TO rowlatch_trial"))
			}
		}
	}
	return append(list, d.loud.orders()...)
}
