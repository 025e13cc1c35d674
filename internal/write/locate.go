package write

import (
	"context"
	"errors"
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// readNew scans the Returning columns of the new row, if the write could not return them as they are now.
func (in *insertion) readNew(ctx context.Context, tx *conn.Handle, res result) error {
	if !in.readsBack() {
		return nil
	}
	err := in.locate(ctx, tx, res)
	if errors.Is(err, errors.ErrUnsupported) && in.plan.Returns(shape.Insert) {
		return nil // RETURNING had the last sight of it
	}
	return err
}

// guessed reports whether row has the server's number in a column of a view that may be another than the one that it numbers.
func (in *insertion) guessed(row stmt.RowID) bool {
	return slices.ContainsFunc(row.Columns, func(name string) bool {
		c := in.plan.Shape.Column(name)
		return c != nil && c.MaybeSerial && in.plan.Change(name) == nil
	})
}

// locate reads the new row by the first set of columns that finds one row.
func (in *insertion) locate(ctx context.Context, tx *conn.Handle, res result) error {
	for _, row := range append([]stmt.RowID{res.key}, in.candidates(res.InsertID)...) {
		if row.Values == nil {
			continue
		}
		// Failing that, it is the one that holds all that was written.
		for _, scope := range [][]*stmt.Spec{nil, stored(in.plan, in.plan.Changes)} {
			by := *in.plan
			if by.Key, by.Scope = row.Columns, scope; scope == nil && in.guessed(row) {
				continue
			}
			by.Scope = append(slices.Clip(by.Scope), in.route()...)
			if n, err := tx.Read(ctx, by.ReadBack(row), conn.Into(by.Targets()...)); err != nil || n == 1 {
				return row.Wrap(err)
			}
		}
	}
	return in.plan.Wrap(errs.Unsupported("on %s, Returning finds a new row by a unique key: "+
		"Set each column of one to the exact value, or make it AUTO_INCREMENT", in.plan.Dialect.Name))
}

// route returns the conditions that take a read to the new row's shard.
func (in *insertion) route() []*stmt.Spec {
	p := in.plan
	if p.Shape.ShardedBy == nil {
		return nil
	}
	return stored(p, slices.DeleteFunc(slices.Clone(p.Changes), func(s *stmt.Spec) bool {
		return !slices.ContainsFunc(p.Shape.ShardedBy, func(column string) bool { return p.Dialect.SameColumn(column, s.Column) })
	}))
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
		if _, err := tx.Aside().Read(ctx, stmt.Text("SELECT "+c.Default), conn.Into(&value)); err != nil {
			return p.Wrap(err)
		}
		in.plan = p.With(&stmt.Spec{Name: "Set", Kind: stmt.KindSet, Column: name, Value: stmt.Scanned(p.Dialect, value)})
	}
	in.Row = keyOf(in.plan, in.plan.Key, 0)
	return nil
}
