package conn

import (
	"context"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// A write that is given the pool's last connection may turn out to wait for the row of a holder whose
// function needs that connection. So it waits for a second at most, and then joins the line again.

// yields reports whether s is a seat whose waits are to be bounded.
func (h *Handle) yields(s seat) bool { return s.last && h.dialect.BoundTx != "" }

// aloof returns the role of a call that waits for no holder's row, or not for long. Without row locks, any write waits for a holder.
func (h *Handle) aloof() role {
	if h.dialect.RowLocks {
		return bystander
	}
	return passer
}

type aheadKey struct{}

// Ahead returns a context whose writes pass the line, and yield as if they had the last
// connection. It is for a write that records work which has been done, and must not be done again.
func Ahead(ctx context.Context) context.Context { return context.WithValue(ctx, aheadKey{}, true) }

// ranOut reports whether err is the end of such a wait, in an attempt that began at start. A trigger's NOWAIT has the same code.
func ranOut(err error, start time.Time) bool {
	return dialect.LockTimeout.Has(err) && time.Since(start) > standstill/2
}

// inLine calls try with a seat, as often as it takes if opts has [TxOptions.Yields].
func (h *Handle) inLine(ctx context.Context, opts TxOptions, try func(TxOptions) error) error {
	r := passer
	if opts.Bounded {
		r = h.aloof()
	}
	for {
		s, err := h.sitOr(ctx, r, nil, opts.Queued)
		if err != nil {
			return errs.Wrap("begin", err)
		}
		yields, start, these := opts.Yields && h.yields(s), time.Now(), opts
		these.Bounded, these.seated = opts.Bounded || yields, true
		func() {
			defer s.leave()
			err = try(these)
		}()
		if !yields || !ranOut(err, start) {
			return err
		}
	}
}

// writeYielding runs s on the last connection, and leaves its seat.
func (h *Handle) writeYielding(ctx context.Context, last seat, s Statement) (res Result, err error) {
	start, reached := time.Now(), false
	func() {
		defer last.leave()
		_, err = h.attempt(ctx, TxOptions{Bounded: true}, func(ctx context.Context, tx *Handle) (err error) {
			reached = true
			res, err = tx.run(ctx, StepWrite, s)
			return err
		})
	}()
	switch {
	case !reached:
		return res, NotSent(err)
	case !ranOut(err, start):
		return res, err
	case res.Rows > 0: // it was the commit that waited, and the caller has been given rows
		return Result{}, Outdated(err)
	}
	return h.run(ctx, StepWrite, s)
}
