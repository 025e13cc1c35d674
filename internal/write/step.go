package write

import (
	"context"
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// This file has what package apply needs of an [Op] that is one of several in a transaction.

// Plan returns the plan that o runs.
func (o *Op) Plan() *stmt.Plan { return o.plan }

// Event returns the kind of write that o is. An upsert is an update.
func (o *Op) Event() shape.Event { return o.event }

// On returns an Op like o that has p, a copy of its plan, and row.
func (o *Op) On(p *stmt.Plan, row stmt.RowID) *Op {
	c := *o
	c.plan, c.Row, c.builtFor = p, row, nil
	if p.Subject != nil {
		p.Subject = &c.Row
	}
	return &c
}

// Step runs o, and what goes with it, in a transaction that is rolled back if that fails.
func (o *Op) Step(ctx context.Context, tx *conn.Handle) error {
	if o.Recorded != nil {
		return o.Recorded(ctx, tx, o)
	}
	return o.Run(ctx, tx)
}

// Idle returns an Op that only stands for a row of p's table, and cannot be run.
func Idle(p *stmt.Plan, row stmt.RowID) *Op { return &Op{plan: p, Row: row} }

// Fits reports whether o can be built for the table that its plan has now.
func (o *Op) Fits() bool {
	if o.builtFor != o.plan.Shape {
		o.compose(true)
	}
	return o.query.Err == nil
}

// Sole reports whether an index sees to it that o's key is that of one row.
func (o *Op) Sole() bool {
	return o.plan.Unique() || o.event == shape.Insert && (keyOf(o.plan, o.plan.Key, 0).Values == nil || !needsSoleCheck(o.plan))
}

// Simple reports whether o has done all of its work if its [Op.Statement] counts one row.
func (o *Op) Simple() bool {
	p := o.plan
	return o.Recorded == nil && len(p.External) == 0 && p.Effects(o.event)&(shape.Replaces|shape.Rewrites) == 0 && !o.readsBack() && o.Sole()
}

// Statement returns the first statement of o.
func (o *Op) Statement() conn.Statement {
	if o.event == shape.Insert {
		return conn.Statement{Query: Versioned(o.plan).Insert(false), Each: o.returned(), Stores: true}
	}
	return conn.Statement{Query: o.build(o), Each: o.returned(), Stores: true}
}

// Explain returns the error of the guard that refuses o's row now, or nil. It takes no lock.
func (o *Op) Explain(ctx context.Context, h *conn.Handle) error {
	return o.explain(ctx, h, dialect.NoLock)
}

// Versioned returns a copy of the insert p that has its first version.
func Versioned(p *stmt.Plan) *stmt.Plan {
	p = p.With()
	if p.Inserted = true; p.Version != "" && p.First == nil {
		p.First = FirstVersion(p, MaxFirst)
	}
	return p
}

// UniqueKeys returns the row that the insert p makes, by each unique key whose values it gives.
func UniqueKeys(p *stmt.Plan) (rows []stmt.RowID) {
	for _, x := range p.Shape.Indexes {
		if len(x.Columns) > 0 && !x.Partial && !slices.Contains(x.Columns, "") {
			if row := keyOf(p, x.Columns, 0); row.Values != nil {
				rows = append(rows, row)
			}
		}
	}
	return rows
}
