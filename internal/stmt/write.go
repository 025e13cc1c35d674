package stmt

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// Update is UPDATE t SET changes WHERE key AND scope AND guards.
func (p *Plan) Update(row *RowID) Query {
	return p.guarded(p.Where(p.update(p.verb("UPDATE ", false)), *row, p.Guards, p.External), row, shape.Update)
}

// UpdateAll updates the rows that pass the guards, up to the limit. returning, if not nil, appends a list of columns for it to return.
func (p *Plan) UpdateAll(returning func(*Builder)) Query {
	end := func(b *Builder) Query {
		if returning != nil {
			returning(b.SQL(" RETURNING "))
		}
		return p.guarded(b, p.namedRow(), shape.Update)
	}
	switch {
	case len(p.Guards) == 0 && !p.Scoped:
		return Query{Err: errors.New("UpdateAll needs a condition")}
	case !p.Picking():
		return end(p.OrderBy(p.Where(p.update(p.verb("UPDATE ", false)), RowID{}, p.Guards, p.External)))
	}
	// As a plain subquery the pick could run more than once, and pass the limit.
	columns, unique := p.Picks()
	b := p.From(p.New().SQL("WITH rowlatch_picked AS MATERIALIZED (SELECT ").Names(columns))
	p.OrderBy(p.Where(b, RowID{}, p.Guards, p.External)).SQL(p.Dialect.Locks[dialect.LockUpdate]).SQL(") UPDATE ")
	if p.Shape != nil {
		b.SQL(p.hint(false))
	}
	p.update(b).SQL(" WHERE (").Names(columns).SQL(") IN (SELECT * FROM rowlatch_picked)")
	if !unique {
		for _, s := range slices.Concat(p.Scope, p.Guards) {
			p.Condition(b.SQL(" AND "), s)
		}
	}
	return end(b)
}

// Picking reports whether [Plan.UpdateAll] picks its rows first, and then finds them by [Plan.Picks].
func (p *Plan) Picking() bool { return !p.Dialect.UpdateLimit && (p.Limit > 0 || len(p.Order) > 0) }

// namedRow returns the row whose whole key the guards give, or nil.
func (p *Plan) namedRow() *RowID {
	var key []any
	for _, column := range p.Key {
		i := slices.IndexFunc(p.Guards, func(s *Spec) bool { return s.Op == Equal && s.Column == column })
		if i < 0 {
			return nil
		}
		key = append(key, p.Guards[i].Value)
	}
	return &RowID{p.String(), p.Key, key}
}

// UpdateKeys makes the changes to the rows with the given keys, and tests no guard: it is
// for rows that passed the guards when the transaction locked them.
func (p *Plan) UpdateKeys(keys [][]any) Query {
	b := p.byKey().WhereKeys(p.set(p.Primary(p.table(p.verb("UPDATE ", false)))), keys)
	if p.Dialect.UpdateLimit && !p.Shape.View { // the order decides whether a unique key is hit on the way, but a join can have none
		p.sorted(b)
	}
	return b.Query()
}

// CountKeys has a row for each within the scope that has one of keys.
func (p *Plan) CountKeys(keys [][]any) Query {
	return p.WhereKeys(p.Primary(p.From(p.New().SQL("SELECT 1"))), keys).SQL(ReadLock(p.Dialect)).Query()
}

// byKey returns p without its scope, unless it takes that to tell rows apart.
func (p *Plan) byKey() *Plan {
	if p.Shape.Identifies(p.IsKey) {
		return p.Unscoped()
	}
	return p
}

// Delete is DELETE FROM t WHERE key AND scope AND guards.
func (p *Plan) Delete(row *RowID) Query {
	return p.guarded(p.Where(p.From(p.New().SQL("DELETE")), *row, p.Guards, p.External), row, shape.Delete)
}

// Insert adds a row, at version 1 unless [Plan.First] is set. If quiet, a duplicate affects no row and is no error.
func (p *Plan) Insert(quiet bool) Query {
	sets := p.Sets()
	if len(sets) == 0 {
		return Query{Err: errors.New("an Insert needs a Set clause")}
	}
	b := p.into(p.verb("INSERT ", quiet), sets)
	if len(p.External) == 0 && p.Dialect.BulkSelect {
		p.values(b.SQL(" VALUES ("), sets, true).SQL(")")
	} else {
		p.values(b.SQL(" SELECT "), sets, false).SQL(p.Dialect.Dual)
		b.loose = true // a column that is left out may need a value
		p.Unscoped().Where(b, RowID{}, p.External)
	}
	if quiet {
		b.SQL(" ON CONFLICT DO NOTHING")
	} else if p.Claims != "" {
		p.claim(b)
	}
	return p.guarded(b, nil, shape.Insert)
}

// Sets returns what an insert stores, with the version.
func (p *Plan) Sets() []*Spec {
	if p.Version == "" {
		return p.Changes
	}
	return append(slices.Clip(p.Changes), cmp.Or(p.First, &Spec{Role: RoleVersion, Value: int64(1)}))
}

// into appends the table of an insert, and the columns of sets.
func (p *Plan) into(b *Builder, sets []*Spec) *Builder {
	p.table(b.SQL("INTO ")).SQL(" (")
	for i, s := range sets {
		b.Sep(i, ", ").Name(p.column(s))
	}
	return b.SQL(")")
}

// values appends those of sets. If pin is set, one of them carries the pin.
func (p *Plan) values(b *Builder, sets []*Spec, pin bool) *Builder {
	carrier := -1
	for i := 0; pin && i < len(sets); i++ {
		if name := p.column(sets[i]); p.routes(name) {
			continue
		} else if c := p.Shape.Column(name); c != nil && c.Class == shape.Integer { // which carries it best, since it has no character set
			carrier = i
			break
		} else if carrier < 0 {
			carrier = i
		}
	}
	for i, s := range sets {
		if e, ok := s.Value.(Expr); ok && !e.now {
			b.Fail(fmt.Errorf("Set(%s): Col does not apply to Insert", errs.Show(s.Column)))
		}
		value := func() { b.value(b.column(p.column(s)), s.Value, shape.Store) }
		if b.Sep(i, ", "); i == carrier {
			p.pinned(b, b.column(p.column(s)), value)
		} else {
			value()
		}
	}
	return b
}

// ReadBack selects the Returning columns of a row within the scope, which this transaction has locked.
func (p *Plan) ReadBack(row RowID) Query {
	return p.Where(p.From(p.Returned(p.New().SQL("SELECT "))), row).SQL(ReadLock(p.Dialect)).Query()
}

// Returns reports whether a write of kind e can return columns.
func (p *Plan) Returns(e shape.Event) bool {
	if p.Shape == nil || !p.Dialect.Returning {
		return p.Dialect.Returning
	}
	const ruled = shape.Replaces | shape.Rewrites
	return !p.Shape.NoReturning && p.Effects(e)&ruled != ruled
}

// Returned appends the Returning columns.
func (p *Plan) Returned(b *Builder) *Builder {
	for i, s := range p.Returning {
		b.Sep(i, ", ").Selected(b.shape.Column(s.Column), s.Column, reflect.TypeOf(s.Value), s.Listed)
	}
	return b
}

// Targets returns where the Returning columns are scanned.
func (p *Plan) Targets() []any {
	targets := make([]any, len(p.Returning))
	for i, s := range p.Returning {
		targets[i] = p.Shape.Column(s.Column).Target(s.Value)
	}
	return targets
}

// guarded ends a write that has tested p's external guards.
func (p *Plan) guarded(b *Builder, row *RowID, e shape.Event) Query {
	for _, s := range p.Returning {
		b.Fail(p.Dialect.CheckName(s.Column))
		b.column(s.Column)
	}
	if len(p.Returning) > 0 && p.Returns(e) {
		p.Returned(b.SQL(" RETURNING "))
	}
	q := b.Query()
	q.Row, q.Guards = row, p.External
	return q
}

// Outcome appends the value that the change s gives its column.
func (p *Plan) Outcome(b *Builder, s *Spec) *Builder {
	c := b.column(p.column(s))
	if s.Kind != KindAdd {
		return b.value(c, s.Value, shape.Store)
	}
	return b.whole(c, func() { b.sum(c, Expr{column: s.Column, terms: []any{s.Value}}, shape.Add, true) })
}

// Changed returns the column that the change s is about.
func (p *Plan) Changed(s *Spec) string { return p.column(s) }

// update appends the table and SET changes.
func (p *Plan) update(b *Builder) *Builder { return p.set(p.table(b)) }

// set appends SET changes. The version goes last, so that on MySQL
// the other changes see its old value.
func (p *Plan) set(b *Builder) *Builder {
	if len(p.Changes) == 0 && p.Version == "" {
		b.Fail(errors.New("nothing to change: give Set or Add"))
	}
	for _, column := range p.Key {
		if p.Change(column) != nil {
			b.Fail(fmt.Errorf("key column %s cannot be changed", errs.ShowName(column)))
		}
	}
	changes, err := p.ordered()
	b.Fail(err)
	b.SQL(" SET ")
	for i, s := range changes {
		p.Outcome(b.Sep(i, ", ").Name(p.column(s)).SQL(" = "), s)
	}
	if p.Version != "" {
		c := b.column(p.Version)
		b.loose = b.loose || c == nil || c.Class != shape.Integer || c.Size < 64
		b.Sep(len(changes), ", ").Name(p.Version).SQL(" = COALESCE(").Name(p.Version).SQL(", 0) + ")
		if p.Bump != nil {
			b.Arg(p.Bump.Value)
		} else {
			b.SQL("1")
		}
	}
	return b
}

// ordered returns the changes in an order in which each sees the row as it
// was. Where the server assigns from left to right, a column's readers go before its
// writer.
func (p *Plan) ordered() ([]*Spec, error) {
	if !p.Dialect.AssignsInOrder || !slices.ContainsFunc(p.Changes, func(s *Spec) bool { return Is[Expr](s.Value) }) {
		return p.Changes, nil
	}
	left := slices.Clone(p.Changes)
	order := make([]*Spec, 0, len(left))
	for len(left) > 0 {
		i := slices.IndexFunc(left, func(writer *Spec) bool {
			return !slices.ContainsFunc(left, func(reader *Spec) bool {
				return reader != writer && reads(p.Dialect, reader.Value, p.column(writer))
			})
		})
		if i < 0 {
			return nil, errs.Unsupported("%s cannot set columns from each other in one statement; use optimistic.Store", p.Dialect.Name)
		}
		order = append(order, left[i])
		left = slices.Delete(left, i, i+1)
	}
	return order, nil
}
