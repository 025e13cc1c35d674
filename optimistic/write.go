package optimistic

import (
	"context"
	"reflect"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/apply"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// store writes what differs between before and after, and brings after up to
// date. Unless forced, it skips a write that would only advance the version.
func (r *request) store(ctx context.Context, h *conn.Handle, before, after reflect.Value, sources sourceList, force bool) error {
	changes, err := r.changes(before, after, sources)
	if err != nil {
		return r.row.Wrap(err)
	}
	if len(changes) == 0 && !force && len(r.plan.Changes) == 0 && len(r.plan.Returning) == 0 {
		return write.CheckExternal(ctx, h, r.plan) // the read has checked the other guards
	}
	version := r.versionOf(before)
	if err := r.version.SetInt(after, version+1); err != nil {
		return r.row.Wrap(err)
	}
	return r.update(ctx, h, after, changes, version, 1)
}

// update stores changes if the row is still at version, and advances that by
// steps. It then reads into dst the columns that the server had a hand in.
//
// The guard stays in the write under the row lock too: on a multi-primary
// cluster, that lock does not hold off the other nodes.
func (r *request) update(ctx context.Context, h *conn.Handle, dst reflect.Value, changes []change, version, steps int64) error {
	specs := sets(changes)
	if !r.pinned() { // or else the read has shown that the caller's guard is this one
		specs = append(specs, stmt.Open(Version(version)))
	}
	if steps > 1 {
		specs = append(specs, &stmt.Spec{Name: "Coalesce", Kind: stmt.KindAdd, Role: stmt.RoleVersion, Value: steps})
	}
	back := r.columns
	if !r.alters(shape.Update) {
		back = nil
		for _, c := range r.columns {
			if c.computed || r.plan.Change(c.Name) != nil || inexact(c, changes) {
				back = append(back, c)
			}
		}
	}
	return r.send(ctx, h, dst, back, r.plan.With(specs...), func(p *stmt.Plan) *write.Op { return write.Update(p, r.row.Values) })
}

// alters reports whether a write of kind e may leave any column other than it was told to.
func (r *request) alters(e shape.Event) bool {
	return r.plan.Effects(e)&(shape.Alters|shape.Follows|shape.Replaces) != 0
}

// sets returns a Set for each change.
func sets(changes []change) []*stmt.Spec {
	specs := make([]*stmt.Spec, len(changes), len(changes)+2)
	for i, c := range changes {
		specs[i] = stmt.Open(rowlatch.Set(c.Name, c.value))
	}
	return specs
}

// send runs the write that build makes of p, and reads the columns in back into dst as the
// write left them. It scans into a fresh struct, since dst may share maps and pointers
// with the caller's row, which a failed write must leave alone.
func (r *request) send(ctx context.Context, h *conn.Handle, dst reflect.Value, back []*column, p *stmt.Plan, build func(*stmt.Plan) *write.Op) error {
	var fresh reflect.Value
	specs := make([]*stmt.Spec, len(back))
	if len(back) > 0 {
		fresh = reflect.New(dst.Type()).Elem()
		for i, c := range back {
			specs[i] = &stmt.Spec{Name: "Returning", Kind: stmt.KindReturning, Column: c.Name, Value: c.Target(fresh, nil), Listed: c.Listed()}
		}
		p = p.With(specs...)
	}
	op := build(p)
	op.Internal = len(r.plan.Returning) == 0
	if err := apply.Run(ctx, h, op, r.out); err != nil || op.Vanished {
		return err
	}
	for i, c := range back {
		c.Finish(fresh, specs[i].Value)
	}
	for _, c := range back {
		if len(back) == len(r.columns) {
			c.Prune(dst, fresh)
		}
		c.Assign(dst, fresh)
	}
	return nil
}
