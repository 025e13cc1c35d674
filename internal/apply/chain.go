package apply

import (
	"context"
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/keyqueue"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// maxChain is the most writes in a chain.
const maxChain = 8

// rowQueue is a part of a pool's state. It lets two chains at a time go to a row: one to have it, and
// one to be next. More would only fill the pool, and all be woken by each commit.
type rowQueue = keyqueue.Queue[rowName, struct{}]

// chain runs one update and some inserts as one statement, where it can. It reports false if it has written nothing, and has no verdict.
func (l List) chain(ctx context.Context, h *conn.Handle, out *conn.Outcome) (done bool, _ error) {
	if h.InTx() || h.Hooked() || !h.Dialect().WritesInWith || len(l) > maxChain {
		return false, nil
	}
	var update *write.Op
	var inserts []*stmt.Plan
	for _, o := range l {
		s := step{Op: o, plan: o.Plan()}
		switch {
		case !o.Fits() || !s.contained() || s.effects() != 0 || len(s.plan.Returning) > 0 || !s.inserts() && update != nil:
			return false, nil
		case !s.inserts():
			update = o
		case slices.ContainsFunc(inserts, func(earlier *stmt.Plan) bool { return refersTo(earlier, s.plan) }):
			return false, nil // foreign keys are tested once the whole statement has run
		default:
			inserts = append(inserts, write.Versioned(s.plan))
		}
	}
	if update == nil {
		return false, nil
	}
	if h.Pool() != nil && !h.Awaited(ctx) {
		place, err := conn.Part[rowQueue](h.Pool().State()).Enter(ctx, nameOf(update.Plan(), update.Row), keyqueue.Options{Slots: 2, Patience: patience})
		if err != nil {
			return true, err
		}
		defer place.Leave()
	}
	var res conn.Result
	q := update.Plan().Chain(update.Row, inserts)
	q.Row = &update.Row
	err := conn.Retry(ctx, h, out, func() (err error) {
		res, err = h.Write(ctx, q, nil)
		return err
	})
	switch {
	case err != nil:
		return errs.IsUnknown(err) || dialect.CanPass(err), err
	case res.Rows > 1: // its index has just been dropped
		return true, errs.Unknown(update.Row.Wrap(write.ErrNotUnique))
	case res.Rows == 1:
		return true, nil
	case update == l[0] && !update.Creates:
		if refusal := update.Explain(ctx, h); errs.KindOf(refusal) != 0 {
			return true, failure{0, refusal}
		}
	}
	return false, nil
}
