package apply

import (
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/shape"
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
	kin := newKinship(calls)
	for _, c := range slices.DeleteFunc(slices.Clone(calls), refusedAtOnce) {
		if !c.judgeable || c.doubtful || !d.admits(c) {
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

// kinship keeps one call's new row out of the schedule if another's refers to it, or it to another's.
// The schedule could swap the two, and a foreign key that is tested late would not notice.
type kinship struct {
	parents    []string // the tables that calls both insert into and refer to
	keys, refs map[[2]string]bool
}

func newKinship(calls []*call) *kinship {
	var inserts []*stmt.Plan
	for _, c := range calls {
		for _, s := range c.steps {
			if c.judgeable && (s.inserts() || s.Creates) && !slices.ContainsFunc(inserts, func(p *stmt.Plan) bool { return p.Shape == s.plan.Shape }) {
				inserts = append(inserts, s.plan)
			}
		}
	}
	k := new(kinship)
	for _, parent := range inserts {
		if slices.ContainsFunc(inserts, func(child *stmt.Plan) bool { return refersTo(child, parent) }) {
			k.parents, k.keys, k.refs = append(k.parents, strings.ToLower(parent.Name)), map[[2]string]bool{}, map[[2]string]bool{}
		}
	}
	return k
}

// refersTo reports whether child's table may have a foreign key to parent's.
func refersTo(child, parent *stmt.Plan) bool {
	for _, tables := range child.Shape.Constraints.Refers {
		if slices.ContainsFunc(tables, func(name string) bool { return strings.EqualFold(name, parent.Name) }) {
			return true
		}
	}
	return false
}

// admit takes note of one call's entries, unless they are akin to an earlier call's.
func (k *kinship) admit(entries []entry) bool {
	var keys, refs [][2]string
	for _, e := range entries {
		if e.insert != nil && len(k.parents) > 0 {
			keys, refs = k.mentions(e.insert, keys, refs)
		}
	}
	if slices.ContainsFunc(keys, func(key [2]string) bool { return k.refs[key] }) || slices.ContainsFunc(refs, func(ref [2]string) bool { return k.keys[ref] }) {
		return false
	}
	for _, key := range keys {
		k.keys[key] = true
	}
	for _, ref := range refs {
		k.refs[ref] = true
	}
	return true
}

// mentions appends the values by which p's row can be referred to, and those by which it refers to others.
func (k *kinship) mentions(p *stmt.Plan, keys, refs [][2]string) (_, _ [][2]string) {
	constraints, own := p.Shape.Constraints, strings.ToLower(p.Name)
	for _, set := range p.Changes {
		c := p.Shape.Column(p.Changed(set))
		if !constraints.Linked[c.Name] {
			continue
		}
		bound, _ := c.Bind(set.Value, shape.Compare) // one that does not fit fails its statement
		text := strings.ToLower(strings.TrimSpace(rowkey.Part(bound.Value)))
		if slices.Contains(k.parents, own) {
			keys = append(keys, [2]string{own, text})
		}
		for _, table := range constraints.Refers[c.Name] {
			refs = append(refs, [2]string{strings.ToLower(table), text})
		}
	}
	return keys, refs
}
