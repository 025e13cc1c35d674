package optimistic

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/group"
	"github.com/rowlatch/rowlatch/internal/rowmap"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// request is one call's row and plan. Its methods are the statements that a
// Store sends.
type request struct {
	*model
	db   *conn.Handle // as the caller gave it
	plan *stmt.Plan
	row  stmt.RowID
}

func (r *request) find(key any) (err error) {
	r.row, err = r.plan.Row(key)
	return err
}

// findVersionOf aims r at the key and the version that row holds.
func (r *request) findVersionOf(row reflect.Value) error {
	key, err := r.keyOf(row, r.plan.Dialect)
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
	sources, err := r.readOnce(ctx, h, dst, lock, lock == dialect.NoLock)
	if errors.Is(err, group.ErrEjected) {
		dst.SetZero()
		return r.readOnce(ctx, h, dst, lock, false)
	}
	return sources, err
}

func (r *request) readOnce(ctx context.Context, h *conn.Handle, dst reflect.Value, lock dialect.LockMode, shared bool) (sourceList, error) {
	p := r.plan
	b := stmt.New(p.Dialect).SQL(r.selects[p.Dialect])
	sources, targets := r.typeTargets()
	if sources == nil && r.mayDrop {
		sources = make(sourceList, len(r.columns))
	}
	first := len(targets)
	for _, c := range r.columns {
		b.Fail(p.Dialect.CheckName(c.Name))
		var source *rowmap.Source
		if sources != nil {
			source = &sources[c.position]
		}
		targets = append(targets, c.Target(dst, source))
	}
	var guards *stmt.Explainer
	if len(p.Guards) > 0 {
		guards = p.NewExplainer()
		guards.Columns(b)
		targets = guards.Targets(targets...)
	}
	q := p.Where(p.From(b), r.row).SQL(p.Dialect.Locks[lock]).Query()
	q.Lookup = shared
	n, err := h.Read(ctx, q, conn.Into(targets...))
	if err != nil {
		return nil, r.row.Wrap(err)
	}
	if refusal := r.verdict(n, guards); refusal != nil {
		if err := write.CheckExternal(ctx, h, p); err != nil {
			return nil, err
		}
		return nil, refusal
	}
	for i, c := range r.columns {
		c.Finish(dst, targets[first+i])
	}
	return sources, nil
}

// typeTargets returns where the types at the start of a select list are scanned.
func (r *request) typeTargets() (sourceList, []any) {
	targets := make([]any, 0, len(r.typed)+len(r.columns))
	if !r.plan.Dialect.Arrays || len(r.typed) == 0 {
		return nil, targets
	}
	sources := make(sourceList, len(r.columns))
	for _, c := range r.typed {
		targets = append(targets, &sources[c.position].Type)
	}
	return sources, targets
}

func (r *request) verdict(rows int64, guards *stmt.Explainer) error {
	switch {
	case rows == 0:
		return write.NotFound(r.row)
	case rows > 1:
		return r.row.Wrap(errNotUnique)
	case guards != nil:
		return guards.Verdict(r.row)
	}
	return nil
}

// overlay makes dst the stored row with the fields that Save takes from given.
func (r *request) overlay(dst, stored, given reflect.Value) {
	for _, c := range r.columns {
		if s := r.plan.Change(c.Name); c.identity || c.NoUpdate || s != nil && s.Kind == stmt.KindSet {
			c.Assign(dst, stored)
		} else {
			c.Assign(dst, given)
		}
	}
}
