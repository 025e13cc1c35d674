package apply

import (
	"context"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// call is one caller's writes, as a round sees them.
type call struct {
	steps []step
	keyed bool // see [List.Keyed]
	// confirmed is set if the server has said that the descriptions are those of its tables.
	confirmed bool
	// judgeable is set if the book may be able to judge it, and loud if its one write may then fire triggers.
	judgeable, loud bool
	// refusable is set if the book may be able to refuse its first write, whatever that and the others would set off.
	refusable bool

	// Each round sets these anew.
	doubtful bool  // it is likely to be refused, or to need more than its own statements
	verdict  error // nil, or a [failure]
	dismiss  error // if set, the round has done nothing for it, and this says where it goes next
	company  int   // how many calls shared its commit
}

// step is one write of a call.
type step struct {
	*write.Op
	given   *write.Op  // as the caller has it
	plan    *stmt.Plan // for an insert, with its first version
	id      stmt.RowID // the row that it names, by a unique key if it can; zero for an insert
	name    rowName
	deliver func() error
	row     *row // in the round's book
}

// rowName stands for a row. Equal names mean one row, which may have other names too.
type rowName struct{ schema, table, columns, text string }

func nameOf(p *stmt.Plan, row stmt.RowID) rowName {
	return rowName{p.Schema, p.Name, strings.Join(row.Columns, "\x00"), keyText(p, row)}
}

// describe gives each op the description of its table, and returns the account that they are tied to, if any.
// Unless it is to confirm them, they are as a rule those that the names led to last time.
func describe(ctx context.Context, h *conn.Handle, ops List, purpose catalog.Purpose, confirm bool) (account string, _ error) {
	var known []*stmt.Plan
	for i, o := range ops {
		p := o.Plan()
		check := func() error {
			if !confirm || p.Sure {
				return nil
			}
			return catalog.Confirm(ctx, h, p.By(p.Key))
		}
		if at := slices.IndexFunc(known, func(k *stmt.Plan) bool { return k.Name == p.Name && k.Schema == p.Schema }); at >= 0 {
			p.Shape, p.Account = known[at].Shape, known[at].Account
		} else if err := catalog.Use(ctx, h, p, purpose, check); err != nil {
			return "", blame(ctx, i, err)
		} else {
			known, account = append(known, p), p.Account
		}
	}
	return account, nil
}

// add appends o to c, to run as p on row in a transaction. p is a copy of its plan, and has been described.
func (c *call) add(o *write.Op, p *stmt.Plan, row stmt.RowID) {
	p.Alone, p.Sure = false, false
	s := step{given: o, deliver: p.Stage(), Op: o.On(p, row), plan: p}
	if o.Event() == shape.Insert {
		s.plan = write.Versioned(p)
	} else {
		s.id = p.Identity(row)
		s.name = nameOf(p, s.id)
	}
	c.judgeable = (c.judgeable || len(c.steps) == 0) && o.Fits() && s.judgeable()
	if len(c.steps) == 0 {
		c.refusable = !s.inserts() && o.Fits() && p.Unique() && len(p.External) == 0 && s.effects()&shape.Replaces == 0 && testable(p, p.Scope) && testable(p, p.Guards)
	}
	c.loud = c.loud || s.effects() != 0
	c.steps = append(c.steps, s)
	// Where a trigger cannot write to its own table, it cannot change what the book has of that table's other rows.
	c.judgeable = c.judgeable && (!c.loud || len(c.steps) == 1 && !p.Dialect.TriggersSkip)
}

func keyText(p *stmt.Plan, row stmt.RowID) string {
	by := stmt.Plan{Table: stmt.Table{Key: row.Columns}, Shape: p.Shape}
	return rowkey.Text(by.Bound(row))
}

// deliver hands over the Returning columns of a call that has succeeded.
func (c *call) deliver() error {
	for _, s := range c.steps {
		if err := s.deliver(); err != nil {
			return s.plan.Wrap(err)
		}
	}
	return nil
}
