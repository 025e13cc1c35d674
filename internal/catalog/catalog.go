// Package catalog learns from the server what a table is: its columns, keys, triggers and engine.
//
// [Use] runs a call with the description that its pool keeps, and [Read] makes a new one.
// Neither needs a grant beyond those on the table, or waits for a lock that its users hold.
package catalog

import (
	"cmp"
	"context"
	"errors"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// ErrNoTable means that the catalog shows no such table.
var ErrNoTable = errors.New("the table does not exist, or this account may not see it")

// name is a table as a caller names it.
type name struct {
	dialect       *dialect.Dialect
	schema, table string
}

// place is the table that a name has led to in one session.
type place struct {
	// id differs between places that need different descriptions.
	id      string
	account string // the session's, if the server has accounts
	// describe reads the catalog. It gives the same table in any session of that database. If it
	// cannot avoid beginning a transaction's snapshot, it first calls early, unless that is nil.
	describe func(ctx context.Context, h *conn.Handle, early func() error) (*shape.Table, error)
}

// locate asks, in one cheap query, which table n means now.
func (n name) locate(ctx context.Context, h *conn.Handle) (place, error) {
	if err := stmt.New(n.dialect).Table(n.schema, n.table).Query().Err; err != nil {
		return place{}, err
	}
	return dialect.Pick(n.dialect, locatePostgres, locateMySQL, locateSQLite)(ctx, h, n)
}

// Read describes a table as it is now, or returns [ErrNoTable].
func Read(ctx context.Context, h *conn.Handle, schema, table string) (*shape.Table, error) {
	if err := h.Check(ctx, dialect.Server.CheckWrites); err != nil {
		return nil, err
	}
	at, err := name{h.Dialect(), schema, table}.locate(ctx, h)
	if err != nil {
		return nil, hidden(err)
	}
	t, err := at.describe(ctx, h, nil)
	return t, hidden(err)
}

func hidden(err error) error {
	if dialect.IsMissingTable(err) || dialect.Hidden.Has(err) {
		return ErrNoTable
	}
	return err
}

// maxViews bounds the views that are followed down to their tables.
const maxViews = 8

// underlie gives view what it gets from a table that it reads. source returns the column of
// base that a column of the view shows as it is, or nil.
func underlie(view, base *shape.Table, source func(*shape.Column) *shape.Column) {
	shown := map[string]string{}
	for _, c := range view.Columns {
		if s := source(c); s != nil {
			shown[s.Name] = cmp.Or(shown[s.Name], c.Name)
			c.Generated, c.Touched, c.Nullable, c.MaybeSerial = s.Generated, s.Touched, s.Nullable, s.MaybeSerial
			if !c.HasDefault || !c.Dialect.TypedArgs { // a PostgreSQL view can have defaults of its own
				c.HasDefault, c.Default, c.Serial, c.Fresh, c.Clocked = s.HasDefault, s.Default, s.Serial, s.Fresh, s.Clocked
			}
		}
	}
	for _, g := range base.Triggers {
		g.Own = false
		view.Triggers = append(view.Triggers, g)
	}
	for _, x := range base.Indexes {
		view.Indexes = append(view.Indexes, shape.Index{Name: x.Name, Partial: true, Deferred: x.Deferred})
	}
	for _, b := range base.Bases {
		view.Bases = append(view.Bases, b.Under(shown))
	}
	view.Policies = append(view.Policies, base.Policies...)
	view.RowSecurity = view.RowSecurity || base.RowSecurity
	view.Unlockable, view.Subqueries = view.Unlockable || base.Unlockable, view.Subqueries || base.Subqueries
	view.Unseen, view.Engine = max(view.Unseen, base.Unseen), max(view.Engine, base.Engine)
}
