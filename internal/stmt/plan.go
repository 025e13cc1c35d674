package stmt

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// Plan is a table and the clauses of one call, checked and sorted by role.
type Plan struct {
	Table   // its Scope includes the call's own
	Dialect *dialect.Dialect
	Err     error // why the call is wrong; nothing else is then of use

	// Shape is the table as package catalog last saw it. Statements that are built without it only serve to find errors.
	Shape *shape.Table
	// Sure is set if the server has confirmed Shape during this call.
	Sure bool
	// Account, if set, is the one that the statements must run as.
	Account string
	// Wide is the plan that this one was narrowed from, if it was.
	Wide *Plan
	// Inserted is set if keys are the values that an insert was given.
	Inserted bool
	// Born is set for the insert of an upsert, whose key is to find one row afterwards.
	Born bool
	// Claims, if set, is a column that the account may update. An insert then locks a duplicate for that.
	Claims string
	// Dry is set while a statement is built only to find its errors.
	Dry bool
	// Shared is set if the write is likely to be made by a statement other than its own.
	Shared bool
	// Zoned is set if the statements are to test the session's time zone, whatever the clauses.
	Zoned bool
	// Alone is set if the call is in no transaction of its caller's, which an error could cost.
	Alone bool
	// Subject is the row that the call is about, if there is one, for its errors.
	Subject *RowID

	Changes   []*Spec // sets, adds and stamps
	Guards    []*Spec // guards and stamps, by rank
	External  []*Spec
	Returning []*Spec
	Initial   []*Spec
	Order     []*Spec
	Options   []*Spec
	Bump      *Spec // an add with RoleVersion, in place of the usual 1
	First     *Spec // the Set of the version in an insert
	Keys      *Spec // a KindKeys
	Limit     int   // 0 for none
	Scoped    bool  // the call has a scope of its own

	inserts bool
	clocked bool // a clause reads the server's clock
}

// NewPlan checks clauses for the operation op, which accepts the kinds in accept.
func NewPlan[C AnyClause](d *dialect.Dialect, t Table, op string, accept Kind, clauses []C) *Plan {
	p := &Plan{Table: t, Dialect: d, inserts: accept&(KindSet|KindAdd) == KindSet, clocked: slices.ContainsFunc(t.Scope, clocked)}
	p.Err = t.Wrap(checkCount(clauses))
	for i := 0; i < len(clauses) && p.Err == nil; i++ {
		if s := Open(clauses[i]); s.Err == nil && s.Kind&accept == 0 {
			p.Err = t.Wrap(fmt.Errorf("%s does not apply to %s", s.Name, op))
		} else {
			p.Err = p.Wrap(p.add(s))
		}
	}
	return p
}

// With returns a copy of p with further changes, guards or Returning clauses, which a mechanism adds to its caller's.
func (p *Plan) With(specs ...*Spec) *Plan {
	c := *p
	c.Changes, c.Guards, c.Returning = slices.Clip(p.Changes), slices.Clip(p.Guards), slices.Clip(p.Returning)
	for i := 0; i < len(specs) && c.Err == nil; i++ {
		c.Err = c.Wrap(c.add(specs[i]))
	}
	return &c
}

func (p *Plan) add(s *Spec) error {
	if err := p.checkClause(s); err != nil {
		return err
	}
	p.clocked = p.clocked || clocked(s)
	switch s.Kind {
	case KindSet, KindAdd:
		return p.addChange(s)
	case KindStamp:
		p.addGuard(s)
		return p.addChange(s)
	case KindGuard:
		p.addGuard(s)
	case KindExternal:
		p.External = append(p.External, s)
	case KindScope:
		p.Scope, p.Scoped = slices.Concat(p.Scope, s.Of), true
	case KindReturning:
		p.Returning = append(p.Returning, s)
	case KindInitial:
		if p.Initial = append(p.Initial, s); len(p.Initial) > MaxChanges {
			return fmt.Errorf("more than %d columns have an Initial", MaxChanges)
		}
	case KindOrder:
		p.Order = append(p.Order, s)
	case KindOption:
		p.Options = append(p.Options, s)
	case KindKeys:
		if p.Keys != nil {
			return fmt.Errorf("there are two %s clauses", s.Name)
		}
		p.Keys = s
	case KindLimit:
		if p.Limit != 0 {
			return errors.New("there are two Limit clauses")
		}
		p.Limit = s.Value.(int)
	}
	return nil
}

func (p *Plan) addGuard(s *Spec) {
	i := len(p.Guards)
	for i > 0 && p.Guards[i-1].Rank > s.Rank {
		i--
	}
	p.Guards = slices.Insert(p.Guards, i, s)
}

func (p *Plan) addChange(s *Spec) error {
	column := p.column(s)
	switch {
	case s.Role == RoleVersion:
		p.Bump = s
		return nil
	case p.Dialect.SameColumn(column, p.Version) && p.inserts && p.First == nil:
		p.First = s
		return nil
	case p.Dialect.SameColumn(column, p.Version) && p.inserts:
		return fmt.Errorf("column %s is changed twice", errs.ShowName(column))
	case p.Dialect.SameColumn(column, p.Version):
		return fmt.Errorf("%s(%s): rowlatch sets the version column itself", s.Name, errs.Show(column))
	case s.Role != RoleToken && p.Dialect.SameColumn(column, p.Token):
		return fmt.Errorf("%s(%s): the token column is set by fencedwrite", s.Name, errs.Show(column))
	case len(p.Changes) == MaxChanges:
		return fmt.Errorf("more than %d columns are changed", MaxChanges)
	case p.Change(column) != nil:
		return fmt.Errorf("column %s is changed twice", errs.ShowName(column))
	}
	p.Changes = append(p.Changes, s)
	return nil
}

// Change returns the clause that changes column, or nil.
func (p *Plan) Change(column string) *Spec {
	for _, s := range p.Changes {
		if p.Dialect.SameColumn(p.column(s), column) {
			return s
		}
	}
	return nil
}

// Ready asks each external guard whether a statement may still be sent.
func (p *Plan) Ready() error {
	for _, s := range p.External {
		if err := s.External.Ready(); err != nil {
			return err
		}
	}
	return nil
}

// From appends " FROM " and the table.
func (p *Plan) From(b *Builder) *Builder { return p.table(b.SQL(" FROM ")) }

func (p *Plan) table(b *Builder) *Builder {
	if p.Shape != nil && p.Shape.Schema != "" {
		return b.Table(p.Shape.Schema, p.Name)
	}
	return b.Table(p.Schema, p.Name)
}

// Unscoped returns p without its scope.
func (p Plan) Unscoped() *Plan {
	p.Scope = nil
	return &p
}

// Where appends " WHERE ", the key of row unless that is the zero RowID, the
// scope, each group of guards, and what p assumes of the session.
func (p *Plan) Where(b *Builder, row RowID, groups ...[]*Spec) *Builder {
	and := " WHERE "
	for i, v := range row.Values {
		if stored, ok := p.asStored(i, v); ok {
			b.SQL(and).Name(p.Key[i]).SQL(" = ").bound(stored)
		} else {
			b.SQL(and).compare(p.Key[i], Equal, v)
		}
		and = " AND "
	}
	test := func(guards []*Spec) {
		for _, s := range guards {
			p.Condition(b.SQL(and), s)
			and = " AND "
		}
	}
	test(p.Scope)
	for _, guards := range groups {
		test(guards)
	}
	p.pin(b, and)
	return b
}

// asStored binds part i of a key as an insert has stored it, where the column rounds. Any time stands for its date.
func (p *Plan) asStored(i int, v any) (shape.Bound, bool) {
	if c := p.Shape.Column(p.Key[i]); c != nil && (p.Inserted || c.Class == shape.Date && !isZeroTime(v)) {
		return c.AsStored(v)
	}
	return shape.Bound{}, false
}

// WhereKeys is [Plan.Where] for the rows with the given keys, of which there is at least one.
func (p *Plan) WhereKeys(b *Builder, keys [][]any) *Builder {
	return p.andScope(b.SQL(" WHERE ").KeyIn(p.Key, keys))
}

// andScope continues a WHERE with the scope, and what p assumes of the session.
func (p *Plan) andScope(b *Builder) *Builder {
	for _, s := range p.Scope {
		p.Condition(b.SQL(" AND "), s)
	}
	p.pin(b, " AND ")
	return b
}

// OrderBy appends the ORDER BY and LIMIT that the clauses ask for, if any.
func (p *Plan) OrderBy(b *Builder) *Builder {
	if p.sorted(b); p.Limit > 0 {
		b.SQL(" LIMIT ").Arg(int64(p.Limit))
	}
	return b
}

func (p *Plan) sorted(b *Builder) {
	sep := " ORDER BY "
	for _, s := range p.Order {
		b.SQL(sep).Name(s.Column)
		if s.Desc {
			b.SQL(" DESC")
		}
		sep = ", "
	}
}
