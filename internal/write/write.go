// Package write runs a plan and explains a refusal, for the root package and for
// every mechanism that writes to a user's table.
//
// [Update], [Upsert], [Delete], [Insert] and [UpdateAll] each build an [Op], and send
// nothing. On a plain table an Op is one statement, unless the server refuses it or
// cannot return columns from a write. Where the table's row count cannot be trusted,
// the write runs in a transaction or a savepoint, is checked, and is undone unless it
// is what was asked.
package write

import (
	"cmp"
	"context"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// NotFound and Exists make the root package's errors of those names. That package
// sets them, since it imports this one and users read the types' documentation there.
var (
	NotFound func(stmt.RowID) error
	Exists   func(stmt.RowID, shape.Key) error
)

// Plan checks a rowlatch.Table, the handle, and the clauses for the operation op,
// which accepts the kinds in accept.
func Plan[T stmt.Definition[C], C stmt.AnyClause](h *conn.Handle, table T, op string, accept stmt.Kind, clauses []C) *stmt.Plan {
	t, err := stmt.Resolve(table)
	if err = cmp.Or(err, h.Err()); err != nil {
		return &stmt.Plan{Err: err}
	}
	return NewPlan(h, t, op, accept, clauses)
}

// NewPlan is [Plan] for a table and a handle that have been checked.
func NewPlan[C stmt.AnyClause](h *conn.Handle, t stmt.Table, op string, accept stmt.Kind, clauses []C) *stmt.Plan {
	p := stmt.NewPlan(h.Dialect(), t, op, accept, clauses)
	p.Alone, p.Shared = !h.InTx(), h.IsGrouped()
	p.Shape = catalog.Known(h, p) // most likely the statement is then built only once
	return p
}

// Op is a write that has been built and not sent.
type Op struct {
	Err  error      // why it cannot be built for any table, which running it returns
	Row  stmt.RowID // of an [Update] or a [Delete]
	Rows int64      // how many rows an [UpdateAll] changed, once it has run

	// Internal is set if only a mechanism has asked for the Returning columns. To fail to
	// read them may then cost a transaction of the caller's, which saves a savepoint.
	Internal bool
	// Vanished is set if an Internal update has moved its row out of a view, and so read no columns.
	Vanished bool
	// Creates is set for an [Upsert].
	Creates bool
	// Made is set once [Op.Create] has made its row, and Found once the transaction has locked one that was there.
	Made, Found bool
	// Enclosed is set if its caller rolls back to a savepoint, or further, after any error.
	Enclosed bool
	// Unnamed is set if its caller need not know which key a duplicate is in, which can save statements and an error in the server's log.
	Unnamed bool
	// Postponed is set if it is one of a group, whose other calls are not to wait while a duplicate is looked into. Where an
	// error aborts the transaction, its caller rolls back to a savepoint. Its own caller passes the error to [Settle].
	Postponed bool
	// Doubted is set once it has failed, and had its table looked at again for that.
	Doubted bool
	// Recorded, if set, runs an Op like this one together with writes of a mechanism's own. See [Op.Step].
	Recorded func(ctx context.Context, tx *conn.Handle, o *Op) error

	plan     *stmt.Plan
	event    shape.Event
	build    func(*Op) stmt.Query
	query    stmt.Query
	builtFor *shape.Table
	dry      bool // query has only its Err
	attempt  func(*Op, context.Context, *conn.Handle) error
}

// check builds o's statement, unless its plan or its key is wrong.
func (o *Op) check() *Op {
	if o.Err = cmp.Or(o.plan.Err, o.Err); o.Err == nil {
		if o.compose(o.plan.Shared); !errs.Has[shape.Misfit](o.query.Err) {
			o.Err = o.plan.Wrap(o.query.Err)
		}
	}
	return o
}

// compose builds o's statement, or if dry is set, only finds its error.
func (o *Op) compose(dry bool) {
	p := o.plan
	p.Dry = dry
	defer func() { p.Dry = false }()
	o.query, o.builtFor, o.dry = o.build(o), p.Shape, dry
}

// Do runs o, and reports it to h's observer as the operation name.
func (o *Op) Do(ctx context.Context, h *conn.Handle, name string) error {
	if o.Err != nil {
		return o.Err
	}
	var out conn.Outcome
	return h.Report(ctx, conn.Operation{Name: name, Table: o.plan.String()}, &out, func(ctx context.Context) error { return o.Alone(ctx, h, &out) })
}

// Alone runs o as all of an operation that its caller reports.
func (o *Op) Alone(ctx context.Context, h *conn.Handle, out *conn.Outcome) error {
	return conn.Retry(ctx, h, out, func() error {
		if err := o.plan.Ready(); err != nil {
			return err
		}
		return catalog.Use(ctx, h, o.plan, catalog.WriteFirst, func() error {
			if o.Recorded == nil {
				return o.run(ctx, h)
			}
			if err := Undoable(o.plan); err != nil {
				return err
			}
			return AtCommit(ctx, h, h.Transact(ctx, conn.TxOptions{ReadCommitted: true, Attempts: 1, Yields: true}, o.Step), o)
		})
	})
}

// Run runs o as a step of an operation that its caller reports, within [catalog.Use].
func (o *Op) Run(ctx context.Context, h *conn.Handle) error {
	if err := cmp.Or(o.Err, h.Err()); err != nil {
		return err
	}
	return conn.Retry(ctx, h, nil, func() error { return o.run(ctx, h) })
}

func (o *Op) run(ctx context.Context, h *conn.Handle) error {
	p := o.plan
	if err := p.Ready(); err != nil {
		return err
	}
	if o.dry || o.builtFor != p.Shape {
		o.compose(false)
	}
	if o.query.Err != nil {
		return p.Wrap(o.query.Err)
	}
	// Without transactions, only one statement on one row is all or nothing, and a read that follows may show a later write.
	if p.Shape.Engine != "" && (h.InTx() || len(p.Returning) > 0 && (!o.Internal && o.event != shape.Insert || p.Shape.Unseen != 0) || len(p.External) > 0 ||
		p.Shape.Known(o.event, p.Version != "") != 0 || !p.Shape.Stores()) {
		return Undoable(p)
	}
	// Outside a transaction of ours, a gateway may take one statement to several shards and commit them one by one.
	if !h.InTx() && (p.Shape.Routed && len(p.External) > 0 || p.Shape.ShardedBy != nil && o.Row.Values == nil && o.event != shape.Insert) {
		return o.together(ctx, h, o.run)
	}
	if err := o.checkSnapshot(ctx, h); err != nil {
		return err
	}
	if err := o.attempt(o, ctx, h); err != nil {
		return o.duplicate(ctx, h, err)
	}
	return nil
}

// CheckExternal returns the refusal of the first external guard of p that does
// not pass, or nil.
func CheckExternal(ctx context.Context, h *conn.Handle, p *stmt.Plan) error {
	if err := p.Ready(); err != nil {
		return err
	}
	if err := enter(ctx, h, p); err != nil {
		return err
	}
	for _, s := range p.External {
		var passed int64
		if _, err := h.Read(ctx, stmt.Passes(p.Dialect, s), conn.Into(&passed)); err != nil {
			return p.Wrap(err)
		}
		if passed == 0 {
			return refuse(ctx, h, s.External)
		}
	}
	return nil
}

// together runs several statements so that they take effect together or not
// at all: in a transaction, which [Op.Do] retries, or else in a savepoint.
func (o *Op) together(ctx context.Context, h *conn.Handle, fn conn.TxFunc) error {
	if err := Undoable(o.plan); err != nil {
		return err
	}
	return conn.Privately(ctx, h, conn.TxOptions{Attempts: 1}, fn)
}

// undone keeps the promise that an error means no write, for one that arose after the server had written rows.
func (o *Op) undone(ctx context.Context, h *conn.Handle, res conn.Result, err error) error {
	if res.Rows == 0 || o.Enclosed || dialect.CodeOf(err) != (dialect.Code{}) || errs.IsUnknown(err) {
		return err
	}
	return AbortAfter(ctx, h, err)
}
