package idempotency

import (
	"context"
	"errors"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
)

// Claim is what [Begin] returns: the right to do a request's work, or else the
// result of an earlier call. It holds no connection, and is safe for concurrent use.
type Claim[T any] struct {
	entry    *entry
	result   T
	replayed bool
}

// Begin claims req's key for work that cannot run in a transaction, such as a
// call to a payment provider. Check [Claim.Replayed] first. If it is false, do
// the work, and then call [Claim.Complete] or [Claim.Release].
//
// The claim holds off duplicates for its [TTL]. After that, one with the same
// fingerprint takes it over and does the work again, so give the other system
// the key too. Begin and [Do] share their keys.
//
// If db is a transaction, the claim takes effect when that commits. After
// [rowlatch.ErrUnknownOutcome] the key may be claimed until the TTL ends.
func Begin[T any](ctx context.Context, db *rowlatch.DB, req Request, opts ...Option) (*Claim[T], error) {
	h := (*conn.Handle)(db)
	e, err := newEntry(h, req, opts)
	if err != nil {
		return nil, err
	}
	after := e.used(ctx, h)
	c, unknown := &Claim[T]{entry: e}, false
	defer func() {
		if unknown { // the observer has panicked, so the caller never gets the claim
			ctx, cancel := conn.Cleanup(ctx)
			defer cancel()
			_ = e.release(ctx, h) // or else it lapses
		}
	}()
	err = e.report(ctx, h, "begin", func(ctx context.Context, out *conn.Outcome) error {
		stored, err := e.acquire(ctx, h, conn.TxOptions{ReadCommitted: true, Count: out}, func(ctx context.Context, tx *conn.Handle) error {
			return e.wrap(e.hold(ctx, tx))
		})
		if c.replayed = stored != nil; c.replayed {
			c.result, err = decode[T](stored)
			return e.wrap(err)
		}
		unknown = err == nil
		return err
	})
	if unknown = false; err != nil {
		return nil, err
	}
	after(!c.replayed)
	return c, nil
}

// Replayed returns the result of an earlier call, if there was one. The work
// must then not be done, and there is nothing to complete.
func (c *Claim[T]) Replayed() (result T, ok bool) { return c.result, c.replayed }

// Complete stores the result of the work, and returns it as a replay will see
// it. The result is encoded as by [Do]. To commit writes of your own with it,
// pass the transaction that makes them, and roll back if Complete fails.
//
// It fails with [ErrClaimLost] if another call has taken the key over, or if the
// claim was completed or released before; [Begin] then finds how things stand.
// A claim that is past its TTL, but that nobody has taken, still completes until its
// [Retention] is over too.
func (c *Claim[T]) Complete(ctx context.Context, db *rowlatch.DB, result T) (T, error) {
	var stored, zero T
	err := c.end(ctx, db, "complete", func(ctx context.Context, h *conn.Handle) (err error) {
		stored, err = complete(ctx, h, c.entry, result)
		return err
	})
	if err != nil {
		return zero, err
	}
	return stored, nil
}

// Release gives the claim up, so that the key is free at once, for any
// fingerprint. Call it only if the work did not take effect; when in doubt, let
// the claim lapse. It does nothing if the claim is no longer held, and goes on
// for up to five seconds if ctx has ended.
func (c *Claim[T]) Release(ctx context.Context, db *rowlatch.DB) error {
	if c != nil && c.replayed {
		return nil
	}
	ctx, cancel := conn.Cleanup(ctx)
	defer cancel()
	return c.end(ctx, db, "release", func(ctx context.Context, h *conn.Handle) error {
		if err := c.entry.release(ctx, h); !errors.Is(err, ErrClaimLost) {
			return c.entry.wrap(err)
		}
		return nil
	})
}

// end runs the one statement that ends a claim.
func (c *Claim[T]) end(ctx context.Context, db *rowlatch.DB, name string, write conn.TxFunc) error {
	h := (*conn.Handle)(db)
	if err := h.Err(); err != nil {
		return err
	}
	if c == nil || c.entry == nil {
		return errors.New("rowlatch: the Claim is nil or zero: get one from idempotency.Begin")
	}
	return c.entry.report(conn.Ahead(ctx), h, name, func(ctx context.Context, out *conn.Outcome) error {
		return conn.Retry(ctx, h, out, func() error { return write(ctx, h) })
	})
}
