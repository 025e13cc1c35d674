// Package write runs a plan and explains a refusal, for the root package and for
// every mechanism that writes to a user's table.
//
// [Update], [Delete], [Insert] and [UpdateAll] each build an [Op], and send
// nothing. An Op is one statement unless the server refuses it, or cannot return
// columns from a write.
package write

import (
	"cmp"
	"context"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// NotFound and Exists make the root package's errors of those names. That package
// sets them, since it imports this one and users read the types' documentation there.
var (
	NotFound func(stmt.RowID) error
	Exists   func(stmt.RowID) error
)

// Plan checks a rowlatch.Table, the handle, and the clauses for the operation op,
// which accepts the kinds in accept.
func Plan[T stmt.Definition[C], C stmt.AnyClause](h *conn.Handle, table T, op string, accept stmt.Kind, clauses []C) *stmt.Plan {
	t, err := stmt.Resolve(table)
	if err = cmp.Or(err, h.Err()); err != nil {
		return &stmt.Plan{Err: err}
	}
	return stmt.NewPlan(h.Dialect(), t, op, accept, clauses)
}

// Op is a write that has been built and not sent.
type Op struct {
	Err  error      // why it could not be built, which running it returns
	Row  stmt.RowID // of an [Update] or a [Delete]
	Rows int64      // how many rows an [UpdateAll] changed, once it has run

	plan    *stmt.Plan
	query   stmt.Query
	deletes bool
	attempt func(*Op, context.Context, *conn.Handle) error
}

// build makes o's statement, unless its plan or its key is wrong.
func (o *Op) build(query func() stmt.Query) *Op {
	if o.Err = cmp.Or(o.plan.Err, o.Err); o.Err == nil {
		o.query = query()
		o.Err = o.plan.Wrap(o.query.Err)
	}
	return o
}

// Do runs o, and reports it to h's observer as the operation name.
func (o *Op) Do(ctx context.Context, h *conn.Handle, name string) error {
	if o.Err != nil {
		return o.Err
	}
	var out conn.Outcome
	return h.Report(ctx, conn.Operation{Name: name, Table: o.plan.String()}, &out, func(ctx context.Context) error {
		return o.run(ctx, h, &out)
	})
}

// Run runs o as a step of an operation that its caller reports.
func (o *Op) Run(ctx context.Context, h *conn.Handle) error {
	if err := cmp.Or(o.Err, h.Err()); err != nil {
		return err
	}
	return o.run(ctx, h, nil)
}

func (o *Op) run(ctx context.Context, h *conn.Handle, out *conn.Outcome) error {
	return conn.Retry(ctx, h, out, func() error {
		if err := o.plan.Ready(); err != nil {
			return err
		}
		return o.attempt(o, ctx, h)
	})
}

// UpdateAll changes the rows that pass the guards of p.
func UpdateAll(p *stmt.Plan) *Op { return (&Op{plan: p, attempt: (*Op).updateAll}).build(p.UpdateAll) }

func (o *Op) updateAll(ctx context.Context, h *conn.Handle) error {
	res, err := h.Write(ctx, o.query, nil)
	if o.Rows = res.Rows; err != nil || res.Rows > 0 {
		return o.plan.Wrap(err)
	}
	return CheckExternal(ctx, h, o.plan)
}

// CheckExternal returns the refusal of the first external guard of p that does
// not pass, or nil.
func CheckExternal(ctx context.Context, h *conn.Handle, p *stmt.Plan) error {
	if err := p.Ready(); err != nil {
		return err
	}
	for _, s := range p.External {
		var passed int64
		if _, err := h.Read(ctx, stmt.Passes(p.Dialect, s), conn.Into(&passed)); err != nil {
			return p.Wrap(err)
		}
		if passed == 0 {
			return s.External.Refuse()
		}
	}
	return nil
}

// together runs several statements so that they take effect together or not
// at all: in a transaction, which [Op.run] retries, or else in a savepoint.
func together(ctx context.Context, h *conn.Handle, fn conn.TxFunc) error {
	return h.Transact(ctx, conn.TxOptions{Attempts: 1}, fn)
}

// undone keeps the promise that an error means no write, for an error that
// arose after the server had written rows. A transaction is given up. Outside
// one it is too late, and the error says so.
func undone(ctx context.Context, h *conn.Handle, res conn.Result, err error) error {
	switch {
	case err == nil || res.Rows == 0 || dialect.CodeOf(err) != dialect.Code{} || errs.IsUnknown(err):
		return err
	case h.InTx():
		h.Tx().Abort(ctx, err)
		return err
	}
	return errs.Unknown(err)
}
