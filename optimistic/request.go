package optimistic

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/rowlatch/rowlatch/internal/apply"
	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/group"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// request is one call's row and plan. Its methods are the statements that a
// Store sends.
type request struct {
	*model   // within [request.use], over the table
	declared *model
	last     *atomic.Pointer[model]

	db   *conn.Handle // as the caller gave it
	plan *stmt.Plan
	row  stmt.RowID
	out  *conn.Outcome
	// writes is set if the call as a rule goes on to update the row that it reads.
	writes bool
}

// final carries an error that is the call's result whatever it wraps, such as that of the caller's function.
type final struct{ error }

// use calls fn with r set up for the table as it is, and again if that turns out to have changed.
func (r *request) use(ctx context.Context, purpose catalog.Purpose, fn func() error) error {
	var result final
	err := catalog.Use(ctx, r.db, r.plan, purpose, func() error {
		r.fit()
		err := fn()
		if result, _ = errors.AsType[final](err); result.error != nil {
			return nil
		}
		return err
	})
	return cmp.Or(err, result.error)
}

// fit gives r the model for the table that its plan has now.
func (r *request) fit() {
	if r.model = r.last.Load(); r.model == nil || r.table != r.plan.Shape {
		r.model = r.declared.over(r.plan.Shape)
		r.last.Store(r.model)
	}
}

func (r *request) find(key any) (err error) {
	r.row, err = r.plan.Row(key)
	r.plan.Subject = &r.row
	return err
}

// findVersionOf aims r at the key and the version that row holds.
func (r *request) findVersionOf(row reflect.Value) error {
	key, err := r.keyOf(row)
	if err != nil {
		return err
	}
	r.plan = r.plan.With(stmt.Open(Version(r.versionOf(row))))
	return r.find(key)
}

// pinned reports whether the plan has a [Version] guard.
func (r *request) pinned() bool {
	return slices.ContainsFunc(r.plan.Guards, func(s *stmt.Spec) bool { return s.Role == stmt.RoleVersion })
}

// read fills dst from the row. The same statement evaluates the guards, so that
// a function never sees a row that they refuse.
func (r *request) read(ctx context.Context, h *conn.Handle, dst reflect.Value, lock dialect.LockMode) (sourceList, error) {
	shared := lock == dialect.NoLock
	lock, err := write.Hold(ctx, h, r.plan, r.row, lock)
	if err != nil {
		return nil, err
	}
	sources, err := r.readOnce(ctx, h, dst, lock, shared)
	if errors.Is(err, group.ErrEjected) {
		return r.readOnce(ctx, h, dst, lock, false)
	}
	return sources, err
}

func (r *request) readOnce(ctx context.Context, h *conn.Handle, dst reflect.Value, lock dialect.LockMode, shared bool) (sourceList, error) {
	p := r.plan.Narrowed()
	b := p.New().SQL(r.selects.SQL)
	b.Fail(r.selects.Err)
	var sources sourceList
	if r.mayDrop {
		sources = make(sourceList, len(r.columns))
	}
	dst.SetZero()
	own, targets := r.targets(dst, sources)
	var guards *stmt.Explainer
	if len(p.Guards) > 0 {
		guards = p.NewExplainer()
		guards.Columns(b)
		targets = guards.Targets(targets...)
	}
	alone := func() (int64, error) {
		q := p.Where(p.From(b), r.row).SQL(p.Dialect.Locks[lock]).Query()
		q.Lookup = shared
		return h.Read(ctx, q, conn.Into(targets...))
	}
	var rows int64
	var err error
	if shared && guards == nil && r.selects.Err == nil && h.IsGrouped() {
		rows, err = apply.Lookup{Plan: p, Row: r.row, Select: r.selects.SQL, Width: len(own), Each: conn.Into(targets...), Leads: r.writes}.Run(ctx, h, r.out, alone)
	} else {
		rows, err = alone()
	}
	if err != nil {
		return nil, r.row.Wrap(err)
	}
	if refusal := r.verdict(ctx, h, lock, rows, guards); refusal != nil {
		if errs.KindOf(refusal) == 0 {
			return nil, refusal
		}
		if err := write.CheckExternal(ctx, h, p); err != nil {
			return nil, err
		}
		return nil, refusal
	}
	r.finish(dst, own)
	return sources, nil
}

func (r *request) verdict(ctx context.Context, h *conn.Handle, lock dialect.LockMode, rows int64, guards *stmt.Explainer) error {
	switch {
	case rows == 0:
		return write.Missing(ctx, h, r.plan.Narrowed(), r.row, lock)
	case rows > 1:
		return r.row.Wrap(write.ErrNotUnique)
	case guards != nil:
		return guards.Verdict(r.row)
	}
	return nil
}

// overlay makes dst the stored row with the fields that Save takes from given.
func (r *request) overlay(dst, stored, given reflect.Value) {
	dst.SetZero()
	for _, c := range r.columns {
		if s := r.plan.Change(c.Name); c.identity || c.NoUpdate || c.computed || s != nil && s.Kind == stmt.KindSet {
			c.Assign(dst, stored)
		} else {
			c.Assign(dst, given)
		}
	}
}
