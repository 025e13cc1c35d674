package applytest_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// This file is the sequential model of the property test: what a list of ops does when nothing else runs.

// The model's tables have the same columns, and keys from 0. Each child may name a parent.
const (
	parents, children = 0, 1
	modelKeys         = 5
	modelRequests     = 3
)

var tableNames = [2]string{"parents", "children"}

// number is an integer that may be NULL.
type number struct {
	n     int64
	valid bool
}

func some(n int64) number { return number{n, true} }

func (n number) String() string {
	if !n.valid {
		return "NULL"
	}
	return fmt.Sprint(n.n)
}

// anyVersion is that of a row which an upsert has made.
const anyVersion = -1

type modelRow struct {
	present         bool
	n, code, parent number
	price, version  int64 // the price is in thousandths, and the column keeps hundredths
	label           string
}

// world is all that is stored.
type world struct {
	rows     [2][modelKeys]modelRow
	requests [modelRequests]usedKey
}

func (w world) String() (text string) {
	for table, rows := range w.rows {
		for key, r := range rows {
			if r.present {
				text += fmt.Sprintf("%s %d: n %v, price %d, label %s, code %v, parent %v, version %d\n", tableNames[table], key, r.n, r.price, r.label, r.code, r.parent, r.version)
			}
		}
	}
	return text + fmt.Sprint("idempotency keys: ", w.requests)
}

type usedKey struct {
	by          int64 // the call whose result is stored, or 0
	fingerprint byte
}

// rules say what the tables enforce, and how their server compares.
type rules struct {
	keys       bool // code is unique, and a child's parent must exist
	checks     bool // n is not negative, and a trigger rejects the label "bad"
	ignoreCase bool
}

type opKind string

const (
	updateOp opKind = "update"
	upsertOp opKind = "upsert"
	insertOp opKind = "insert"
	deleteOp opKind = "delete"
)

// term is one clause: a change or a guard, by its name in the API.
type term struct {
	name, column string
	value        number
	text         string
}

func (c term) String() string {
	return fmt.Sprintf("%s(%s, %s)", c.name, c.column, cmp.Or(c.text, c.value.String()))
}

type modelOp struct {
	kind                      opKind
	table, key                int
	initials, changes, guards []term
	returning                 bool
}

// returned is what Returning gives.
type returned struct {
	n     number
	price int64
	label string
}

func (r returned) String() string { return fmt.Sprintf("(%v %d %s)", r.n, r.price, r.label) }

// modelCall is a list of ops, with an idempotency key if request is not negative.
type modelCall struct {
	id          int64
	ops         []modelOp
	request     int
	fingerprint byte
}

func (c modelCall) String() string {
	text := fmt.Sprint("call ", c.id)
	if c.request >= 0 {
		text += fmt.Sprintf(", key %d, fingerprint %d", c.request, c.fingerprint)
	}
	for _, op := range c.ops {
		text += fmt.Sprintf("\n\t%s %s %d %v", op.kind, tableNames[op.table], op.key, slices.Concat(op.initials, op.changes, op.guards))
	}
	return text
}

// verdict is what a caller was told, or may be.
type verdict struct {
	kind     string // "ok", "replayed", "mismatch", "rejected", or the label of a guard
	index    int    // of the op that failed
	result   int64  // of an idempotent call
	returned string
}

func (r *modelRow) number(column string) *number {
	return map[string]*number{"n": &r.n, "code": &r.code, "parent": &r.parent}[column]
}

func (r *modelRow) change(c term) {
	switch {
	case c.column == "label":
		r.label = c.text
	case c.column == "price":
		if c.name != "Add" {
			r.price = 0
		}
		r.price += c.value.n
		r.price = (r.price + 5*int64(cmp.Compare(r.price, 0))) / 10 * 10 // halves round away from zero
	case c.name == "Add":
		r.n = some(r.n.n + c.value.n)
	default:
		*r.number(c.column) = c.value
	}
}

func (ru rules) passes(r modelRow, c term) bool {
	var order int
	switch c.column {
	case "label":
		if ru.ignoreCase {
			c.text = strings.ToLower(c.text)
		}
		order = strings.Compare(r.label, c.text)
	case "price":
		order = cmp.Compare(r.price, c.value.n)
	case "version":
		order = cmp.Compare(r.version, c.value.n)
	default:
		if !r.n.valid {
			return c.name == "NotEqual"
		}
		order = cmp.Compare(r.n.n, c.value.n)
	}
	switch c.name {
	case "AtLeast":
		return order >= 0
	case "Less":
		return order < 0
	case "NotEqual":
		return order != 0
	}
	return order == 0
}

// objections lists what the server may say against storing r. Which comes first is its own affair.
func (ru rules) objections(w *world, op modelOp, r modelRow) (kinds []string) {
	for key, other := range w.rows[op.table] {
		if ru.keys && key != op.key && other.present && r.code.valid && other.code == r.code {
			kinds = append(kinds, "exists")
		}
	}
	orphan := r.parent.valid && !w.rows[parents][r.parent.n].present
	if ru.keys && orphan || ru.checks && (r.n.n < 0 || r.label == "bad") {
		kinds = append(kinds, "rejected")
	}
	return kinds
}

// run applies op to w and returns the row that Returning sees, or else the ways in which it may fail.
func (ru rules) run(w *world, op modelOp) (r modelRow, failures []string) {
	r = w.rows[op.table][op.key]
	made := op.kind == insertOp || op.kind == upsertOp && !r.present
	if made {
		if r.present {
			failures = []string{"exists"}
		}
		r = modelRow{present: true, price: 1000, label: "new", version: 1}
		if op.kind == upsertOp {
			r.version = anyVersion
			r.n.valid = slices.ContainsFunc(op.changes, func(c term) bool { return c.name == "Add" && c.column == "n" })
		}
		for _, c := range op.initials {
			r.change(c)
		}
	}
	if !r.present {
		return r, []string{"missing"}
	}
	for _, guard := range []string{"version", "condition"} {
		if slices.ContainsFunc(op.guards, func(c term) bool { return (c.column == "version") == (guard == "version") && !ru.passes(r, c) }) {
			return r, []string{guard}
		}
	}
	if op.kind == deleteOp {
		isChild := func(c modelRow) bool { return c.present && c.parent == some(int64(op.key)) }
		if ru.keys && op.table == parents && slices.ContainsFunc(w.rows[children][:], isChild) {
			return r, []string{"rejected"}
		}
		w.rows[op.table][op.key] = modelRow{}
		return r, nil
	}
	for _, c := range op.changes {
		r.change(c)
	}
	if !made && r.version != anyVersion {
		r.version++
	}
	w.rows[op.table][op.key] = r
	return r, append(failures, ru.objections(w, op, r)...)
}

// call returns the world after c, and the verdicts that c may get.
func (ru rules) call(before world, c modelCall) (world, []verdict) {
	w, ok := before, verdict{kind: "ok"}
	if c.request >= 0 {
		switch used := w.requests[c.request]; {
		case used.by == 0:
			w.requests[c.request], ok.result = usedKey{c.id, c.fingerprint}, c.id
		case used.fingerprint != c.fingerprint:
			return before, []verdict{{kind: "mismatch"}}
		default:
			return before, []verdict{{kind: "replayed", result: used.by}}
		}
	}
	for i, op := range c.ops {
		r, failures := ru.run(&w, op)
		if len(failures) > 0 {
			return before, times(len(failures), func(j int64) verdict { return verdict{kind: failures[j], index: i} })
		}
		if op.returning {
			ok.returned += returned{r.n, r.price, r.label}.String()
		}
	}
	return w, []verdict{ok}
}

// told is a call that took its place in the order, and what its caller heard.
type told struct {
	modelCall
	verdict
}

// unheard is the verdict of a call that was stored after its caller had left.
var unheard = verdict{kind: "unheard"}

func (w world) matches(stored world) bool {
	for table := range w.rows {
		for key := range w.rows[table] {
			if r := &w.rows[table][key]; r.version == anyVersion {
				r.version = stored.rows[table][key].version
			}
		}
	}
	return w == stored
}

// explains reports whether some order of the calls gives their verdicts, and leads from one world to the other.
func (ru rules) explains(from world, calls []told, to world) bool {
	type position struct {
		world
		done uint64
	}
	tried := map[position]bool{}
	var search func(at position) bool
	search = func(at position) bool {
		var next []position
		for i, c := range calls {
			if at.done&(1<<i) != 0 {
				continue
			}
			after, verdicts := ru.call(at.world, c.modelCall)
			switch {
			case c.verdict == unheard && verdicts[0].kind == "ok", c.kind == "ok" && verdicts[0] == c.verdict:
				next = append(next, position{after, at.done | 1<<i})
			case slices.Contains(verdicts, c.verdict): // it changes nothing, so here is as good as anywhere
				at.done |= 1 << i
				return search(at)
			}
		}
		if at.done == 1<<len(calls)-1 {
			return at.matches(to)
		}
		return slices.ContainsFunc(next, func(p position) bool {
			first := !tried[p]
			tried[p] = true
			return first && search(p)
		})
	}
	return search(position{world: from})
}

func TestTheModelCatchesWhatNoOrderGives(t *testing.T) {
	stock := func(n, version int64) (w world) {
		w.rows[parents][0] = modelRow{present: true, n: some(n), version: version}
		return w
	}
	takeOne := modelCall{request: -1, ops: []modelOp{{
		kind: updateOp, changes: []term{{"Add", "n", some(-1), ""}}, guards: []term{{"AtLeast", "n", some(1), ""}},
	}}}
	sold, refused := told{takeOne, verdict{kind: "ok"}}, told{takeOne, verdict{kind: "condition"}}
	for name, tt := range map[string]struct {
		calls []told
		to    world
		legal bool
	}{
		"a serial order":     {[]told{refused, sold, {takeOne, unheard}}, stock(0, 3), true},
		"a unit sold twice":  {[]told{sold, sold, sold}, stock(0, 3), false},
		"a lost write":       {[]told{sold, sold}, stock(1, 2), false},
		"a needless refusal": {[]told{sold, refused}, stock(1, 2), false},
		"a wrong index":      {[]told{sold, sold, {takeOne, verdict{kind: "condition", index: 1}}}, stock(0, 3), false},
	} {
		same(t, name, rules{}.explains(stock(2, 1), tt.calls, tt.to), tt.legal)
	}
}
