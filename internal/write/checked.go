package write

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// checked updates or deletes a row without relying on the server's count. The lock comes
// first, since what runs in place of a write does not test its guards again after a wait.
func (o *Op) checked(ctx context.Context, tx *conn.Handle) error {
	p, effects := o.plan, o.plan.Effects(o.event)
	lock := o.Lock()
	if o.event == shape.Delete && p.Shape.RowSecurity && effects == 0 && !o.readsBack() {
		lock = dialect.NoLock // which would need a policy for updates, and here the count is true
	}
	if err := o.explain(ctx, tx, lock); err != nil {
		return err
	}
	var proof []*stmt.Spec
	var before []sql.NullString
	var err error
	switch {
	case o.event == shape.Delete && o.readsBack():
		_, err = tx.Read(ctx, p.ReadBack(o.Row), conn.Into(p.Targets()...))
	case o.event == shape.Update && effects&shape.Skips != 0:
		if proof, err = o.expect(ctx, tx); err == nil {
			before, err = o.texts(ctx, tx)
		}
	}
	if err != nil {
		return o.Row.Wrap(err)
	}
	res, err := tx.Write(ctx, o.query, o.returned())
	switch {
	case err != nil:
		return o.Row.Wrap(err)
	case effects&shape.Replaces != 0, res.Rows == 0 && effects&shape.Skips != 0:
		return o.diverted(ctx, tx, proof, before, res.Rows)
	case res.Rows > 1:
		return o.Row.Wrap(ErrNotUnique)
	case res.Rows == 0:
		if err := o.uncounted(ctx, tx); err != nil {
			return err
		}
	}
	return o.readBack(ctx, tx)
}

// diverted judges a write that a trigger or a rule has taken over by what has become of the row.
func (o *Op) diverted(ctx context.Context, tx *conn.Handle, proof []*stmt.Spec, before []sql.NullString, counted int64) error {
	if err := CheckExternal(ctx, tx, o.plan); err != nil {
		return err
	}
	// With no count, either the row shows that it was written, or it is known to hold all that was asked.
	shown := counted > 0 || o.plan.Version != "" || len(proof) == len(o.plan.Changes)
	if o.event == shape.Update {
		after, err := o.texts(ctx, tx)
		if err != nil {
			return o.Row.Wrap(err)
		}
		for i, s := range o.plan.Changes {
			if before[i] != after[i] { // perhaps as a trigger has amended it
				shown, proof = true, slices.DeleteFunc(proof, func(g *stmt.Spec) bool { return o.plan.Dialect.SameColumn(g.Column, o.plan.Changed(s)) })
			}
		}
	}
	err := o.landed(ctx, tx, proof)
	switch gone := errors.Is(err, errGone); {
	case o.event == shape.Delete && err == nil:
		err = errors.New("the row is still there")
	case o.event == shape.Delete && gone, gone && counted > 0 && len(o.plan.Returning) == 0:
		err = nil
	case gone && counted > 0 && o.Internal:
		o.Vanished = true
		return nil
	case err == nil && !shown:
		err = errors.New("nothing shows that the row was written")
	}
	switch {
	case err != nil:
		return o.Row.Wrap(o.astray(err))
	case len(o.plan.Returning) == 0 || counted > 0 && o.plan.Returns(o.event) && !o.readsBack() || o.event == shape.Delete && o.readsBack():
		return nil
	case o.event == shape.Delete:
		return o.Row.Wrap(o.astray(errors.New("the row's columns were not returned")))
	}
	n, err := tx.Read(ctx, o.plan.Lasting().ReadBack(o.Row), conn.Into(o.plan.Targets()...))
	if err == nil && n != 1 {
		err = o.astray(errGone)
	}
	return o.Row.Wrap(err)
}

// astray returns the error for a write that did not turn out as asked.
func (o *Op) astray(err error) error {
	if conn.IsRetryable(err) {
		return err
	}
	return fmt.Errorf("the write was undone, since after %s had run, %w", o.plan.Shape.Culprits(o.event), err)
}

var errGone = errors.New("the row is not to be found by its key")

// expect returns guards that the row passes once it has been updated.
func (o *Op) expect(ctx context.Context, h *conn.Handle) ([]*stmt.Spec, error) {
	p := o.plan
	var sums []*stmt.Spec
	b := p.New().SQL("SELECT ")
	if p.Version != "" {
		b.Fill("COALESCE({c}, 0)", p.Version)
	} else {
		b.SQL("0")
	}
	var version int64
	targets := []any{&version}
	for _, s := range p.Changes {
		if c := p.Shape.Column(p.Changed(s)); c != nil && c.Numeric() && (s.Kind == stmt.KindAdd || stmt.Is[stmt.Expr](s.Value)) {
			p.Outcome(b.SQL(", "), s)
			sum := &stmt.Spec{Kind: stmt.KindSet, Column: c.Name}
			sums, targets = append(sums, sum), append(targets, &sum.Value)
		}
	}
	if _, err := h.Read(ctx, p.Where(p.From(b), o.Row).Query(), conn.Into(targets...)); err != nil {
		return nil, err
	}
	proof := stored(p, append(sums, p.Changes...))
	if p.Version != "" {
		proof = append(proof, &stmt.Spec{Kind: stmt.KindGuard, Op: stmt.NotEqual, Role: stmt.RoleVersion, Value: version, Refuse: differs})
	}
	return proof, nil
}

// texts reads the columns that are to change, as text, which any type can be compared as.
func (o *Op) texts(ctx context.Context, tx *conn.Handle) ([]sql.NullString, error) {
	p := o.afterwards()
	texts := make([]sql.NullString, len(p.Changes))
	b, targets := p.New().SQL("SELECT 1"), []any{new(int64)}
	for i, s := range p.Changes {
		b.Fill(", CAST({c} AS TEXT)", p.Changed(s))
		targets = append(targets, &texts[i])
	}
	_, err := tx.Read(ctx, p.Where(p.From(b), o.Row).Query(), conn.Into(targets...))
	return texts, err
}

// afterwards returns a copy of the plan, without guards, that finds the row once it has been written.
func (o *Op) afterwards() *stmt.Plan {
	p := o.plan.With()
	if p.Guards = nil; o.event == shape.Update {
		return p.Lasting()
	}
	return p
}

// stored returns a guard for each of changes whose value its column keeps as it is.
func stored(p *stmt.Plan, changes []*stmt.Spec) (proof []*stmt.Spec) {
	for _, s := range changes {
		column := p.Changed(s)
		if s.Kind == stmt.KindAdd || stmt.Is[stmt.Expr](s.Value) {
			continue
		}
		if b, err := p.Shape.Column(column).Bind(s.Value, shape.Store); err == nil && b.Fit != shape.Unsure {
			proof = append(proof, &stmt.Spec{Kind: stmt.KindGuard, Op: stmt.Equal, Column: column, Value: s.Value, Refuse: differs})
		}
	}
	return proof
}

func differs(r stmt.Refusal) error {
	return fmt.Errorf("column %s does not hold what was written", errs.ShowName(r.Column))
}

// landed returns nil if one row has the key, and passes proof.
func (o *Op) landed(ctx context.Context, h *conn.Handle, proof []*stmt.Spec) error {
	p := o.afterwards()
	p.Guards = proof
	switch n, verdict, err := judge(ctx, h, p, o.Row, dialect.NoLock); {
	case err != nil:
		return err
	case n == 0:
		return errGone
	case n > 1:
		return ErrNotUnique
	default:
		return verdict
	}
}
