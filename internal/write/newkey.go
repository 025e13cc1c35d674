package write

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// MaxFirst bounds first versions, so that a row has a billion updates to go in 32 bits.
const MaxFirst = 1 << 30

// FirstVersion returns the Set of the version for the row that p inserts. If its key can have
// been another row's, that is random and below limit, so that no version of that row matches.
func FirstVersion(p *stmt.Plan, limit int64) *stmt.Spec {
	s := &stmt.Spec{Name: "Set", Kind: stmt.KindSet, Column: p.Version, Value: int64(1)}
	if slices.ContainsFunc(p.Key, func(name string) bool { c := p.Shape.Column(name); return c != nil && c.Fresh && leftToServer(p, c) }) &&
		p.Shape.Engine == "" {
		return s
	}
	if c := p.Shape.Column(p.Version); c != nil {
		limit = c.Counts(2*limit) / 2
	}
	least := limit/64 + 2 // clear of the rows that start at 1
	s.Value = least + rand.Int64N(max(limit-least, 1))
	return s
}

// leftToServer reports whether p gives c no value, or one that stands for none.
func leftToServer(p *stmt.Plan, c *shape.Column) bool {
	s := p.Change(c.Name)
	if s == nil || !c.Serial || p.Dialect.TypedArgs {
		return s == nil
	}
	v := stmt.Plain(s.Value)
	return v == nil || v == int64(0) && !p.Dialect.Untyped && !p.Shape.KeepsZero
}

// keyOf returns the new row by its values in columns, or without values if one is not known.
// generated is the number that MySQL has given it, if any.
func keyOf(p *stmt.Plan, columns []string, generated int64) stmt.RowID {
	values := make([]any, len(columns))
	for i, name := range columns {
		switch c := p.Shape.Column(name); {
		case c != nil && leftToServer(p, c):
			if (c.Serial || c.MaybeSerial) && generated != 0 {
				if values[i] = generated; c.Unsigned {
					values[i] = uint64(generated)
				}
			}
		case p.Change(name) != nil:
			values[i] = p.Change(name).Value
		}
	}
	if slices.ContainsFunc(values, func(v any) bool { return stmt.IsNil(v) || stmt.Is[stmt.Expr](v) }) {
		return stmt.RowID{Table: p.String()}
	}
	return stmt.RowID{Table: p.String(), Columns: columns, Values: values}
}

// candidates returns the ways to find the new row, the surest first. A trigger can replace any value but the server's number.
func (in *insertion) candidates(generated int64) (rows []stmt.RowID) {
	p := in.plan
	for _, c := range p.Shape.Columns {
		if c.Serial && leftToServer(p, c) && (!p.Shape.View || p.IsKey(c.Name)) {
			rows = append(rows, keyOf(p, []string{c.Name}, generated))
		}
	}
	rows = append(rows, keyOf(p, p.Key, generated))
	for _, x := range p.Shape.Indexes {
		if p.Shape.Covers(x, func(string) bool { return true }) {
			rows = append(rows, keyOf(p, x.Columns, generated))
		}
	}
	return rows
}

// locatable reports whether the new row could be found again without knowing more.
func (in *insertion) locatable() bool {
	return in.plan.Returns(shape.Insert) || slices.ContainsFunc(in.candidates(1), func(row stmt.RowID) bool { return row.Values != nil })
}

// drawKey has the server evaluate the defaults of the key beforehand, so that the row can be looked for.
func (in *insertion) drawKey(ctx context.Context, tx *conn.Handle) error {
	for _, name := range in.plan.Key {
		p := in.plan
		c := p.Shape.Column(name)
		if c == nil || c.Default == "" || p.Change(name) != nil {
			continue
		}
		var value any
		if _, err := tx.Read(ctx, stmt.Text("SELECT "+c.Default), conn.Into(&value)); err != nil {
			return p.Wrap(err)
		}
		in.plan = p.With(&stmt.Spec{Name: "Set", Kind: stmt.KindSet, Column: name, Value: stmt.Scanned(p.Dialect, value)})
	}
	in.Row = keyOf(in.plan, in.plan.Key, 0)
	return nil
}

// needsSoleCheck reports whether the table would take a second row with the same key. An index
// that has further columns, like a tenant's, decides for itself, unless the key is a number
// that the server makes, and so meant to be unique alone.
func needsSoleCheck(p *stmt.Plan) bool {
	if p.Unique() {
		return false
	}
	if slices.ContainsFunc(p.Key, func(name string) bool { c := p.Shape.Column(name); return c != nil && c.Timed }) {
		return true // the index takes each spelling of an instant for another
	}
	generated := slices.ContainsFunc(p.Key, func(name string) bool { c := p.Shape.Column(name); return c != nil && c.Serial })
	return !slices.ContainsFunc(p.Shape.Indexes, func(x shape.Index) bool {
		whole := x // which rows it leaves out is the table's choice
		whole.Partial = len(x.Columns) == 0
		return p.Shape.Covers(whole, p.IsKey) || !generated && len(x.Columns) > len(p.Key) && p.Shape.Covers(x, func(string) bool { return true }) &&
			!slices.ContainsFunc(p.Key, func(key string) bool {
				return !slices.ContainsFunc(x.Columns, func(name string) bool { return p.Dialect.SameColumn(name, key) })
			})
	})
}

// ownDuplicate reports whether a duplicate is the new row's, and not that of a row that a trigger has written elsewhere.
func (in *insertion) ownDuplicate(ctx context.Context, h *conn.Handle, err error) bool {
	p := in.plan
	if in.effects == 0 || len(p.Shape.Indexes) == 0 || p.Shape.View && !p.Dialect.TypedArgs {
		return true
	}
	text := dialect.ServerText(err)
	for _, x := range p.Shape.Indexes {
		switch {
		case strings.Contains(text, `"`+x.Name+`"`) && p.Dialect.TypedArgs, strings.Contains(text, "'"+x.Table+"."+x.Name+"'"),
			p.Dialect.Untyped && (strings.Contains(strings.ToLower(text), " "+strings.ToLower(x.Table)+".") || strings.Contains(text, "'"+x.Name+"'")):
			return true
		case !strings.Contains(text, "'"+x.Name+"'"):
			continue
		}
		// MariaDB names only the index, and another table may have one of that name.
		by, row := *p, keyOf(p, x.Columns, 0)
		if by.Key, by.Scope = x.Columns, nil; row.Values == nil || x.Prefix {
			return x.Name != "PRIMARY" || !slices.ContainsFunc(x.Columns, func(name string) bool { return p.Shape.Column(name).Serial })
		}
		n, err := count(ctx, h, &by, row, p.Dialect.Locks[dialect.LockShared])
		return n > 0 || err != nil || x.Name != "PRIMARY" && len(p.Shape.Triggers) == 0
	}
	return false
}
