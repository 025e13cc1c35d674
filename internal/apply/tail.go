package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/group"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// A group's tail ends at these limits, and its other calls wait for the next group. They keep its rows from being
// held for long, and it within the 64 subtransactions of which PostgreSQL keeps track cheaply.
const (
	tailTime  = 100 * time.Millisecond
	tailCalls = 24
)

// errCulprit rolls back a round that one call has cost its transaction. That call has been dismissed.
var errCulprit = errors.New("rowlatch: a call has ended its group's transaction")

// tail has the server judge calls, one after another.
func (r *round) tail(ctx context.Context, calls []*call) error {
	if r.shared && r.passed > 0 && slices.ContainsFunc(calls, (*call).defers) { // or else the tail could make good what the book's calls lack
		if _, err := r.send(ctx, testDeferred, true); err != nil {
			return err
		}
	}
	var hopeful []order
	var careful []*call
	for _, c := range calls {
		if !r.hoping || !c.hopeful() {
			careful = append(careful, c)
			continue
		}
		for _, s := range c.steps {
			hopeful = append(hopeful, order{Statement: s.Statement(), least: 1, most: 1})
		}
		if r.passed++; r.shared && c.defers() {
			for _, s := range testDeferred {
				hopeful = append(hopeful, order{Statement: s, certain: true})
			}
		}
	}
	r.hoped = len(hopeful) > 0
	if err := r.execute(ctx, hopeful); err != nil {
		return err
	}
	start := time.Now()
	for i, c := range careful {
		var err error
		switch {
		case !r.shared:
			err = r.steps(ctx, c)
			r.passed++
		case r.stalled:
			c.dismiss = errStalled
		case i >= tailCalls && r.tx.Dialect().ErrorsAbort || time.Since(start) > tailTime:
			c.dismiss = errAgain
		default:
			err = r.apart(ctx, c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// hopeful reports whether each write of c is one statement that is likely to count its row.
func (c *call) hopeful() bool {
	return !c.doubtful && !slices.ContainsFunc(c.steps, func(s step) bool { return !s.Simple() || s.row != nil && s.row.asked && s.row.state == nil })
}

// defers reports whether c may leave a constraint to be tested at the commit, when later calls have had their turn.
func (c *call) defers() bool {
	return slices.ContainsFunc(c.steps, func(s step) bool {
		return s.plan.Shape.Deferral == shape.Testable && (s.inserts() || s.Creates || s.effects() != 0 || !s.contained())
	})
}

// testDeferred tests the deferred constraints now, and leaves them deferred.
var testDeferred = []conn.Statement{
	{Query: stmt.Text("SAVEPOINT rowlatch_deferred")}, {Query: stmt.Text("SET CONSTRAINTS ALL IMMEDIATE")},
	{Query: stmt.Text("ROLLBACK TO rowlatch_deferred")}, {Query: stmt.Text("RELEASE rowlatch_deferred")},
}

// steps runs the writes of c. A group keeps to the tables that its callers have found, since its session may lead to others.
func (r *round) steps(ctx context.Context, c *call) error {
	for i, s := range c.steps {
		run := func() error { return s.Step(ctx, r.tx) }
		s.Enclosed, s.Postponed = !r.shared, r.shared
		var err error
		switch {
		case r.shared:
			err = run()
		case s.given.Doubted: // so this error is its own
			if err = catalog.Use(ctx, r.tx, s.Plan(), catalog.WriteFirst, func() error { return nil }); err == nil {
				err = run()
			}
		default:
			err = catalog.Use(ctx, r.tx, s.Plan(), catalog.WriteFirst, run)
			s.given.Doubted = outdated(err)
		}
		if err != nil {
			return blame(ctx, i, err)
		}
	}
	if r.shared && c.defers() {
		_, err := r.tx.RunAll(ctx, testDeferred)
		return err // which is no failure of an op, so it is ejected to meet that at a commit of its own
	}
	return nil
}

// apart runs one call of a group, so that it fails without the others.
func (r *round) apart(ctx context.Context, c *call) error {
	err := r.bounded(ctx, len(c.steps), func(ctx context.Context) error {
		if len(c.steps) == 1 && c.steps[0].Recorded == nil && !r.tx.Dialect().ErrorsAbort {
			return r.steps(ctx, c)
		}
		return r.tx.Transact(ctx, conn.TxOptions{}, func(ctx context.Context, _ *conn.Handle) error { return r.steps(ctx, c) })
	})
	switch {
	case err == nil:
		r.passed++
	case conn.IsRetryable(err):
		return err
	case r.tx.Err() != nil || ctx.Err() != nil:
		c.dismiss = r.dismissal()
		return errCulprit
	case errs.Has[failure](err) && (errs.KindOf(err) != 0 || rejected(err)):
		c.verdict, r.refusals = err, true
	default:
		c.dismiss = r.dismissal()
	}
	return nil
}

// dismissal returns where a call goes that the round could not serve.
func (r *round) dismissal() error {
	if r.stalled {
		return errStalled
	}
	return group.ErrEjected
}

// rejected reports whether err is the server's last word on a write, such as that of a constraint or a trigger.
func rejected(err error) bool {
	return dialect.IsRefusal(err) && !dialect.CanPass(err) && !dialect.MayBeStale.Has(err) && !dialect.PreparedElsewhere.Has(err) && !dialect.Denied.Has(err)
}
