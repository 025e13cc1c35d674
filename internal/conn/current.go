package conn

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// enclosing is a transaction or a savepoint that a context is inside.
type enclosing struct {
	tx    *Handle
	pool  *budget // stands for the pool that its connection is from, through either adapter, or is nil if that is not known
	outer *enclosing

	joined atomic.Bool // [Current] has returned it
	undone atomic.Bool // its function has failed
}

type enclosingKey struct{}

// innermost returns what ctx is inside, or nil.
func innermost(ctx context.Context) *enclosing {
	in, _ := ctx.Value(enclosingKey{}).(*enclosing)
	return in
}

// running reports whether a user's function is running in the transaction of in, which may be nil.
func (in *enclosing) running() bool { return in != nil && in.tx.tx.functions.Load() > 0 }

var errUndone = errors.New("rowlatch: the transaction has ended, and the writes of this context were undone")

// Enclose calls a user's function that runs in the transaction tx, and whose writes the caller undoes unless it returns nil.
func Enclose(ctx context.Context, tx *Handle, fn func(context.Context) error) error {
	in := &enclosing{tx: tx, outer: innermost(ctx)}
	if owner := tx.Owner(); owner != nil {
		in.pool = owner.budget
	}
	err := errUndone
	tx.tx.functions.Add(1)
	defer func() {
		in.undone.Store(err != nil)
		tx.tx.functions.Add(-1)
	}()
	err = fn(context.WithValue(ctx, enclosingKey{}, in))
	return err
}

// Current returns the innermost transaction around ctx that is on the pool or the connection h, or else h.
// One that has committed no longer counts. One whose function has failed does, so that its stragglers fail too.
func Current(ctx context.Context, h *Handle) *Handle {
	if h == nil || h.InTx() {
		return h
	}
	var found *Handle
	for in := innermost(ctx); in != nil; in = in.outer {
		switch on, known := in.on(h); {
		case !known && found == nil && !in.tx.tx.committed.Load():
			return in.tx.spent(errHidden)
		case !on, found != nil && found.tx != in.tx.tx:
		case in.undone.Load():
			return in.tx.spent(errUndone)
		case !in.tx.tx.settle(ctx):
			return in.tx.spent(Cancelled(ctx))
		case found == nil && !in.tx.tx.committed.Load():
			in.joined.Store(true)
			found = in.tx
		}
	}
	return cmp.Or(found, h)
}

var errHidden = errs.Unsupported("the context is in a transaction that does not show which pool it is from, so Current cannot tell whether to join it: " +
	"begin it with InTx on the pool, pass its handle on, or leave it with WithoutTx")

// Lender is a [Pool] that can say something of a connection or a transaction whose own pool is not known.
type Lender interface {
	// Lent reports whether d runs on one of the pool's connections.
	Lent(d Driver) (lent, known bool)
}

// on reports whether in is on the pool or the connection h.
func (in *enclosing) on(h *Handle) (on, known bool) {
	switch {
	case h.Pool() == nil:
		return h.busy != nil && in.tx.busy == h.busy, true
	case in.pool != nil || in.tx.dialect != h.dialect:
		return in.pool == h.budget, true
	}
	if pool, ok := h.driver.(Lender); ok {
		on, known = pool.Lent(in.tx.driver)
	}
	return on, on || known && in.running() // the pool may have closed the connection since
}

func (h *Handle) spent(why error) *Handle {
	c := *h
	c.err = why
	return &c
}

// Spent reports whether h is a handle that [Current] has given in place of one that would work.
func (h *Handle) Spent() bool { return h != nil && h.tx != nil && h.err != nil }

// settle waits for the end of t if that is all that remains of it, so that a goroutine which its
// function has left behind does not share the connection with the COMMIT. It reports false if ctx ends first.
func (t *Transaction) settle(ctx context.Context) bool {
	if !t.owned || t.functions.Load() > 0 {
		return true
	}
	select {
	case <-t.ended:
	case <-ctx.Done():
	}
	return ctx.Err() == nil || t.committed.Load()
}

// Inside reports whether ctx is in a transaction on the pool h whose function is running.
func Inside(ctx context.Context, h *Handle) bool {
	in := innermost(ctx)
	return in.running() && in.pool == h.budget
}

// Outside returns a context like ctx that is in no transaction.
func Outside(ctx context.Context) context.Context {
	return context.WithValue(ctx, enclosingKey{}, (*enclosing)(nil))
}

// Joined reports whether [Current] has returned the transaction of the function that was given ctx.
func Joined(ctx context.Context) bool {
	in := innermost(ctx)
	return in != nil && in.joined.Load()
}
