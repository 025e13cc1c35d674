package apply

import (
	"reflect"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// schedule arranges entries in few statements. The inserts go first, since the book lets
// no update pass that an insert could depend on. Layer n has the nth write to each row.
type schedule struct {
	inserts []*insertion
	layers  [][]*entry
}

// insertion is the rows of one INSERT.
type insertion struct {
	plans []*stmt.Plan
	own   *step        // set if it is for one row whose columns are returned
	proof func() order // of one of its rows, which all have the same defaults
}

// update is the entry that has taken in those that follow it.
type update = entry

// maxRows is the most rows in one statement.
const maxRows = 128

// add appends the entries of one call.
func (s *schedule) add(entries []entry) {
	from := 0 // a call's inserts keep their order
	for i := range entries {
		e := &entries[i]
		if e.insert != nil {
			from = s.insert(e, from)
			continue
		}
		r := e.state
		if r.open == nil || !r.open.absorb(e) {
			if r.layers == len(s.layers) {
				s.layers = append(s.layers, nil)
			}
			s.layers[r.layers], r.open = append(s.layers[r.layers], e), e
			r.layers++
		}
		if !e.quiet || e.returns {
			r.open = nil
		}
	}
}

// insert puts e in a statement at or after from, and returns the first that the call's next insert may be in.
func (s *schedule) insert(e *entry, from int) int {
	p := e.insert
	if len(p.Returning) > 0 {
		s.inserts = append(s.inserts, &insertion{plans: []*stmt.Plan{p}, own: e.step})
		return len(s.inserts)
	}
	at := from + slices.IndexFunc(s.inserts[from:], func(in *insertion) bool { return in.takes(p) })
	if at < from {
		at, s.inserts = len(s.inserts), append(s.inserts, new(insertion))
	}
	if e.proof != nil {
		s.inserts[at].proof = e.proof
	}
	if s.inserts[at].plans = append(s.inserts[at].plans, p); refersTo(p, p) {
		return at + 1
	}
	return at
}

func (in *insertion) takes(p *stmt.Plan) bool {
	first := in.plans[0]
	return in.own == nil && first.Shape == p.Shape && first.Version == p.Version && first.NeedsZone() == p.NeedsZone() &&
		len(in.plans) < maxRows && (len(in.plans)+1)*(len(p.Changes)+1) < stmt.MaxArgs/2 &&
		slices.EqualFunc(first.Changes, p.Changes, func(a, b *stmt.Spec) bool { return first.Changed(a) == p.Changed(b) })
}

// absorb makes u do what next does too, if it can.
func (u *update) absorb(next *entry) bool {
	changes := slices.Clone(u.changes)
	for _, ch := range next.changes {
		switch i := slices.IndexFunc(changes, func(old change) bool { return old.column == ch.column }); {
		case i < 0:
			changes = append(changes, ch)
		case ch.kind == stmt.KindSet:
			changes[i] = ch
		case !changes[i].summed || !ch.summed:
			return false
		default:
			changes[i].delta = changes[i].delta.plus(ch.delta)
			changes[i].value = changes[i].delta.value()
			if text, ok := changes[i].value.(string); ok && ch.column.Scale == shape.Unscaled && strings.HasSuffix(text, "0") {
				return false // 0.5 and 0.5 leave a digit after the point, and 1 does not
			}
		}
	}
	touched := slices.ContainsFunc(u.step.plan.Shape.Columns, func(c *shape.Column) bool { return c.Touched })
	if touched && !slices.ContainsFunc(changes, change.differs) { // ON UPDATE would miss two that cancel out
		return false
	}
	u.changes, u.step, u.returns = changes, next.step, next.returns
	return true
}

// order is a statement, and the counts that show that it has done its work. If own is set, that runs in its place.
type order struct {
	conn.Statement
	least, most int64
	certain     bool // it fails unless it has
	own         *step
}

// orders returns the statements of s.
func (s *schedule) orders() (list []order) {
	for _, in := range s.inserts {
		list = append(list, in.orders()...)
	}
	for _, layer := range s.layers {
		const many = 8 // equal updates, which are worth a statement without a CASE
		var varied []*update
		for _, updates := range buckets(layer, (*update).equal) {
			if len(updates) < many {
				varied = append(varied, updates...)
			} else {
				list = append(list, updateOrder(updates))
			}
		}
		for _, updates := range buckets(varied, (*update).alike) {
			list = append(list, updateOrder(updates))
		}
		returning := slices.DeleteFunc(slices.Clone(layer), func(u *update) bool { return !u.returns })
		for _, updates := range buckets(returning, (*update).returnsAlike) {
			list = append(list, readOrder(updates))
		}
	}
	return list
}

func (in *insertion) orders() (list []order) {
	if in.own != nil && !in.own.Simple() {
		return []order{{own: in.own}}
	} else if in.own != nil {
		return []order{{Statement: in.own.Statement(), least: 1, most: 1}}
	}
	const round = 16 // a server that keeps each statement gets few lengths
	p, n := in.plans[0], len(in.plans)
	if n > round && p.Dialect.NumberedArgs {
		n -= n % round
	}
	for plans := range slices.Chunk(in.plans, n) {
		list = append(list, writeOrder(p, stmt.InsertMany(plans), len(plans), len(plans)))
	}
	if in.proof != nil {
		list = append(list, in.proof())
	}
	return list
}

// proofOrder finds a row that has just been inserted, if it passes guards.
func proofOrder(p *stmt.Plan, row stmt.RowID, guards []*stmt.Spec) order {
	selection, certain := "SELECT 1", p.Dialect.WritesInWith
	if certain {
		selection += " / count(*)"
	}
	q := p.Where(p.From(p.New().SQL(selection)), row, guards).SQL(stmt.ReadLock(p.Dialect)).Query()
	return order{Statement: conn.Statement{Query: q, Each: conn.Into(new(int64))}, least: 1, most: 1, certain: certain}
}

func writeOrder(p *stmt.Plan, q stmt.Query, least, most int) order {
	if p.Dialect.WritesInWith {
		return order{Statement: conn.Statement{Query: p.Counted(q, most), Stores: true}, least: 1, most: 1, certain: true}
	}
	return order{Statement: conn.Statement{Query: q, Stores: true}, least: int64(least), most: int64(most)}
}

// buckets sorts updates into those that can share a statement.
func buckets(updates []*update, alike func(a, b *update) bool) (all [][]*update) {
	for _, u := range updates {
		i := slices.IndexFunc(all, func(b []*update) bool {
			return b[0].state.sheet == u.state.sheet && len(b) < maxRows && 2*(len(b)+1)*(len(u.changes)+1)*(len(u.state.key)+1) < stmt.MaxArgs && alike(b[0], u)
		})
		if i < 0 {
			i, all = len(all), append(all, nil)
		}
		all[i] = append(all[i], u)
	}
	return all
}

// chosen has the classes whose values pass through a CASE unchanged.
var chosen = []shape.Class{shape.Integer, shape.Decimal, shape.Bool, shape.Text, shape.UUID, shape.Timestamp, shape.Instant}

func (u *update) equal(other *update) bool {
	return slices.EqualFunc(u.changes, other.changes, func(a, b change) bool {
		return a.column == b.column && a.kind == b.kind && stmt.Same(a.value, b.value)
	})
}

func (u *update) alike(other *update) bool {
	return slices.EqualFunc(u.changes, other.changes, func(a, b change) bool {
		if a.column != b.column || a.kind != b.kind {
			return false
		}
		return stmt.Same(a.value, b.value) || slices.Contains(chosen, a.column.Class) && !a.column.Document && !stmt.Is[stmt.Expr](a.value) &&
			reflect.TypeOf(stmt.Plain(a.value)) == reflect.TypeOf(stmt.Plain(b.value))
	})
}

func (u *update) returnsAlike(other *update) bool {
	return slices.EqualFunc(u.step.plan.Returning, other.step.plan.Returning, func(a, b *stmt.Spec) bool {
		return a.Column == b.Column && a.Listed == b.Listed && reflect.TypeOf(a.Value) == reflect.TypeOf(b.Value)
	})
}

func updateOrder(updates []*update) order {
	p, changed := updates[0].state.sheet.plan, 0
	keys, changes := make([][]any, len(updates)), make([][]stmt.Change, len(updates))
	for i, u := range updates {
		keys[i], changes[i] = u.state.key, make([]stmt.Change, len(u.changes))
		for j, ch := range u.changes {
			changes[i][j] = stmt.Change{Kind: ch.kind, Column: ch.column.Name, Value: ch.value}
		}
		if slices.ContainsFunc(u.changes, change.differs) {
			changed++
		}
	}
	return writeOrder(p, p.UpdateMany(keys, changes), changed, len(updates))
}

// readOrder scans the Returning columns of rows that have just been updated.
func readOrder(updates []*update) order {
	p, first := updates[0].state.sheet.plan, updates[0].step.plan
	keys, byText := make([][]any, len(updates)), make(map[string]*update, len(updates))
	for i, u := range updates {
		keys[i], byText[u.state.text] = u.state.key, u
	}
	s := byKey(p, first.Returned(p.New().SQL("SELECT ")), len(first.Returning), keys, stmt.ReadLock(p.Dialect), func(text string, row conn.Row) error {
		if byText[text] == nil {
			return errMiscounted
		}
		return row.Scan(byText[text].step.plan.Targets()...)
	})
	return order{Statement: s, least: int64(len(updates)), most: int64(len(updates))}
}
