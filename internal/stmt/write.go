package stmt

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// Update is UPDATE t SET changes WHERE key AND scope AND guards.
func (p *Plan) Update(row *RowID) Query {
	return p.guarded(p.Where(p.update(New(p.Dialect)), *row, p.Guards, p.External), row)
}

// UpdateAll updates the rows that pass the guards, up to the limit.
func (p *Plan) UpdateAll() Query {
	b := New(p.Dialect)
	switch {
	case len(p.Guards) == 0 && !p.Scoped:
		return Query{Err: errors.New("UpdateAll needs a condition")}
	case p.Dialect.UpdateLimit, p.Limit == 0 && len(p.Order) == 0:
		return p.guarded(p.OrderBy(p.Where(p.update(b), RowID{}, p.Guards, p.External)), p.namedRow())
	}
	// As a plain subquery the pick could run more than once, and pass the limit.
	p.From(b.SQL("WITH rowlatch_picked AS MATERIALIZED (SELECT ").Names(p.Key))
	p.OrderBy(p.Where(b, RowID{}, p.Guards, p.External)).SQL(p.Dialect.Locks[dialect.LockUpdate]).SQL(") ")
	return p.guarded(p.update(b).SQL(" WHERE (").Names(p.Key).SQL(") IN (SELECT * FROM rowlatch_picked)"), p.namedRow())
}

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

// UpdateKeys makes the changes to the rows with the given keys, and tests nothing:
// it is for rows that passed the tests when the transaction locked them.
func (p *Plan) UpdateKeys(keys [][]any) Query {
	return p.update(New(p.Dialect)).SQL(" WHERE ").KeyIn(p.Key, keys).Query()
}

// Delete is DELETE FROM t WHERE key AND scope AND guards.
func (p *Plan) Delete(row *RowID) Query {
	return p.guarded(p.Where(p.From(New(p.Dialect).SQL("DELETE")), *row, p.Guards, p.External), row)
}

// Insert adds a row at version 1. A duplicate affects no row or, without ON
// CONFLICT, is an error that spares the transaction.
func (p *Plan) Insert() Query {
	if len(p.Changes) == 0 && p.Version == "" {
		return Query{Err: errors.New("an Insert needs a Set clause")}
	}
	b := New(p.Dialect).SQL("INSERT INTO ").Table(p.Schema, p.Name).SQL(" (")
	for i, s := range p.Changes {
		b.Sep(i, ", ").Name(p.column(s))
	}
	if p.Version != "" {
		b.Sep(len(p.Changes), ", ").Name(p.Version)
	}
	before, after := ") VALUES (", ")"
	if len(p.External) > 0 {
		before, after = ") SELECT ", p.Dialect.Dual
	}
	b.SQL(before)
	for i, s := range p.Changes {
		if e, ok := s.Value.(Expr); ok && !e.now {
			b.Fail(fmt.Errorf("Set(%s): Col does not apply to Insert", errs.Show(s.Column)))
		}
		b.Sep(i, ", ").Value(s.Value)
	}
	if p.Version != "" {
		b.Sep(len(p.Changes), ", ").SQL("1")
	}
	p.Unscoped().Where(b.SQL(after), RowID{}, p.External)
	if p.Dialect.OnConflict {
		b.SQL(" ON CONFLICT DO NOTHING")
	}
	return p.guarded(b, nil)
}

// ReadBack selects the Returning columns of a row that this transaction has
// locked, where a write cannot return them. The write may have moved the row out of the scope.
func (p *Plan) ReadBack(row RowID) Query {
	b := p.From(New(p.Dialect).SQL("SELECT ").Names(p.Returning))
	return p.Unscoped().Where(b, row).SQL(p.Dialect.Locks[dialect.LockUpdate]).Query()
}

// guarded ends a write that has tested p's external guards.
func (p *Plan) guarded(b *Builder, row *RowID) Query {
	for _, column := range p.Returning {
		b.Fail(p.Dialect.CheckName(column))
	}
	if len(p.Returning) > 0 && p.Dialect.Returning {
		b.SQL(" RETURNING ").Names(p.Returning)
	}
	q := b.Query()
	q.Row, q.Guards = row, p.External
	return q
}

// update appends UPDATE t SET changes. The version goes last, so that on MySQL
// the other changes see its old value.
func (p *Plan) update(b *Builder) *Builder {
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
	b.SQL("UPDATE ").Table(p.Schema, p.Name).SQL(" SET ")
	for i, s := range changes {
		b.Sep(i, ", ").Name(p.column(s)).SQL(" = ")
		if s.Kind == KindAdd {
			b.summand(Col(s.Column)).SQL(" + ").summand(s.Value)
		} else {
			b.Value(s.Value)
		}
	}
	if p.Version != "" {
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
