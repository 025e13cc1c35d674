package conn

import (
	"context"
	"time"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// Operation is the underlying type of rowlatch.Operation.
type Operation struct {
	Name  string
	Table string
	Lock  string
}

// Outcome is the underlying type of rowlatch.Outcome. Guard is filled in from Err, if that is a refusal.
type Outcome struct {
	Err       error
	Guard     string
	Attempts  int
	Conflicts int
	Wait      time.Duration
	Hold      time.Duration
	Group     int
}

// Observer starts an operation, and returns its context and the function that ends it.
type Observer func(context.Context, Operation) (context.Context, func(Outcome))

// WithObserver returns a handle like h that reports to o, or to nobody if o is nil.
func WithObserver(h *Handle, o Observer) *Handle {
	if h == nil {
		return nil
	}
	c := *h
	c.observer = o
	return &c
}

// Start tells h's observer that op begins. Call end exactly once. It is for an
// operation that outlives a call: for any other, use [Handle.Report].
func Start(ctx context.Context, h *Handle, op Operation) (_ context.Context, end func(Outcome)) {
	if h == nil || h.observer == nil {
		return ctx, func(Outcome) {}
	}
	return h.observer(ctx, op)
}

// Report runs fn as one operation for h's observer, which is told the end even
// if fn panics. fn may fill in out as it goes. A nil out stands for one attempt.
func (h *Handle) Report(ctx context.Context, op Operation, out *Outcome, fn func(context.Context) error) error {
	if out == nil {
		out = &Outcome{Attempts: 1}
	}
	ctx, end := Start(ctx, h, op)
	out.Err = errs.ErrPanicked
	defer func() { end(*out) }()
	if out.Err = fn(ctx); h != nil && h.tx != nil {
		return h.tx.Saw(out.Err)
	}
	return out.Err
}
