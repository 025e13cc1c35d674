package optimistic

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

var errNotUnique = errors.New("several rows have this key: Table.Key is not unique, or the key's type is not its column's")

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
	var back []*column
	for _, c := range r.columns {
		if !c.identity && (c.NoUpdate && c.NoInsert && c.Name != r.resolved.Token || r.plan.Change(c.Name) != nil || rounded(c, changes)) {
			back = append(back, c)
		}
	}
	return r.send(ctx, h, dst, back, specs, func(p *stmt.Plan) *write.Op { return write.Update(p, r.row.Values) })
}

func rounded(c *column, changes []change) bool {
	return slices.ContainsFunc(changes, func(ch change) bool { return ch.column == c && c.Rounds(ch.value) })
}

// sets returns a Set for each change.
func sets(changes []change) []*stmt.Spec {
	specs := make([]*stmt.Spec, len(changes), len(changes)+2)
	for i, c := range changes {
		specs[i] = stmt.Open(rowlatch.Set(c.Name, c.value))
	}
	return specs
}

// send runs the write that build makes of the caller's plan and specs, and reads
// the columns in back into dst as the write left them. A PostgreSQL array cannot
// come back through RETURNING, so it takes a read in the same transaction.
func (r *request) send(ctx context.Context, h *conn.Handle, dst reflect.Value, back []*column, specs []*stmt.Spec, build func(*stmt.Plan) *write.Op) error {
	if !r.plan.Dialect.Arrays || !slices.ContainsFunc(back, (*column).MayBeArray) {
		return r.sendReturning(ctx, h, dst, back, specs, build)
	}
	return h.Transact(ctx, conn.TxOptions{}, func(ctx context.Context, tx *conn.Handle) error {
		written := reflect.New(dst.Type()).Elem()
		if err := r.sendReturning(ctx, tx, written, r.key, specs, build); err != nil {
			return err
		}
		// The write may have moved the row out of the scope.
		reread := request{model: r.model, plan: stmt.Plan{Table: r.resolved, Dialect: h.Dialect()}.Unscoped()}
		key, err := r.keyOf(written, h.Dialect())
		if err == nil {
			err = reread.find(key)
		}
		if err == nil {
			_, err = reread.read(ctx, tx, written, dialect.NoLock)
		}
		for _, c := range back {
			c.Assign(dst, written)
		}
		return err
	})
}

// sendReturning scans into a fresh struct, since dst may share maps and pointers
// with the caller's row, which a failed write must leave alone.
func (r *request) sendReturning(ctx context.Context, h *conn.Handle, dst reflect.Value, back []*column, specs []*stmt.Spec, build func(*stmt.Plan) *write.Op) error {
	var fresh reflect.Value
	if len(back) > 0 {
		fresh = reflect.New(dst.Type()).Elem()
	}
	for _, c := range back {
		specs = append(specs, &stmt.Spec{Name: "Returning", Kind: stmt.KindReturning, Column: c.Name, Value: c.Target(fresh, nil)})
	}
	if err := build(r.plan.With(specs...)).Run(ctx, h); err != nil {
		return err
	}
	for i, c := range back {
		c.Finish(fresh, specs[len(specs)-len(back)+i].Value)
		c.Assign(dst, fresh)
	}
	return nil
}
