package conn

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// Pipeliner is a [Pool] whose driver can send several statements in one round trip.
type Pipeliner interface {
	// Pipelines reports whether Pipeline may be used.
	Pipelines() bool
	// Pipeline borrows a connection. Its first statement begins a READ COMMITTED
	// transaction and its first write commits that, each in one round trip. From
	// then on it is a plain connection. end rolls back what is open, and gives the
	// connection back.
	Pipeline(ctx context.Context) (_ Beginner, end func(context.Context), _ error)
}

// Preparer is a [Pool] that may keep statements prepared on its connections.
type Preparer interface {
	// Prepared returns the pool with transactions that use those statements too.
	// It suits only transactions that run none of a user's SQL: a prepared
	// statement keeps to the database that it was prepared in, whatever USE says.
	Prepared() Beginner
}

// ReadThenWrite runs fn, which reads with a row lock and then makes at most one
// write. The lock lasts until that write has committed, or fn has returned.
//
// On a [Pipeliner], COMMIT travels with the write, so the lock is held for one
// round trip and not two. fn's handle is then no transaction: like any write
// outside one, its write is final, or has an unknown outcome.
func ReadThenWrite(ctx context.Context, h *Handle, fn TxFunc) error {
	pool, ok := h.driver.(Pipeliner)
	if !ok || !pool.Pipelines() {
		if p, ok := h.driver.(Preparer); ok {
			h = h.on(p.Prepared(), nil)
		}
		return h.Transact(ctx, TxOptions{ReadCommitted: true, Attempts: 1}, fn)
	}
	d, end, err := pool.Pipeline(ctx)
	if err != nil {
		return errs.Wrap("begin", annotate(ctx, err))
	}
	defer end(ctx)
	on := h.on(d, nil)
	on.pipelined = true
	return fn(ctx, on)
}
