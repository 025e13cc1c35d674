package apply

import (
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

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

// targetsOf returns the [shape.Constraints.Targets] of the tables of calls.
func targetsOf(calls []*call) (targets [][2]string) {
	for _, c := range calls {
		for i := 0; c.judgeable && i < len(c.steps); i++ {
			for _, target := range c.steps[i].plan.Shape.Constraints.Targets {
				if !slices.Contains(targets, target) {
					targets = append(targets, target)
				}
			}
		}
	}
	return targets
}

// cascades reports whether c updates one of targets. MySQL lets a foreign key refer to a column that is not unique.
func (c *call) cascades(targets [][2]string) bool {
	return slices.ContainsFunc(targets, func(target [2]string) bool {
		return slices.ContainsFunc(c.steps, func(s step) bool {
			return !s.inserts() && strings.EqualFold(s.plan.Name, target[0]) && s.plan.Change(target[1]) != nil
		})
	})
}
