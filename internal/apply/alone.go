package apply

import (
	"context"
	"errors"
	"slices"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// alone stores all of l or none, by itself.
func (l List) alone(ctx context.Context, h *conn.Handle, out *conn.Outcome) error {
	err := l.attempt(ctx, h, out, false)
	if h.InTx() && h.Err() == nil && outdated(err) { // the savepoint has saved the transaction
		return l.attempt(ctx, h, out, false)
	}
	return write.AtCommit(ctx, h, err, l...)
}

// outdated reports whether err is one that a newer description of a table may do away with.
func outdated(err error) bool { return conn.IsRetryable(err) && dialect.Unsuited.Has(err) }

// attempt is one try at [List.alone]. If undone is set, h is a transaction that its caller rolls back after an error.
func (l List) attempt(ctx context.Context, h *conn.Handle, out *conn.Outcome, undone bool) error {
	if len(l) == 0 {
		return nil
	}
	// Any error could cost such a transaction, even one in looking for a table. So could a column that cannot be scanned.
	fragile := h.InTx() && !undone && (h.Dialect().ErrorsAbort || len(l) == 1 && len(l[0].Plan().Returning) > 0)
	if fragile && (len(l) == 1 || slices.ContainsFunc(l, func(o *write.Op) bool { return o.Plan().Shape == nil })) {
		return h.Transact(ctx, conn.TxOptions{}, func(ctx context.Context, tx *conn.Handle) error { return l.attempt(ctx, tx, out, true) })
	}
	if len(l) == 1 {
		deliver := l[0].Plan().Stage()
		o := l[0].On(l[0].Plan(), l[0].Row)
		o.Enclosed = undone
		if err := o.Alone(ctx, h, out); err != nil {
			return blame(ctx, 0, err)
		}
		return write.AbortAfter(ctx, h, l[0].Plan().Wrap(deliver()))
	}
	for i, o := range l {
		if err := o.Plan().Ready(); err != nil {
			return failure{i, err}
		}
	}
	if err := l.Announce(ctx, h); err != nil {
		return err
	}
	locking := l.needsLocks(h)
	// Locks that are asked for on the wrong table are not taken. Where the pool is not known, that is likely.
	for confirm := h.Home() == nil && locking; ; confirm = true {
		if _, err := describe(ctx, h, l, catalog.WriteFirst, confirm); err != nil {
			return err
		}
		if done, err := l.chain(ctx, h, out); done {
			return err
		}
		c := &call{steps: make([]step, 0, len(l)), confirmed: confirm}
		for _, o := range l {
			c.add(o, o.Plan().With(), o.Row)
		}
		switch err := c.transact(ctx, h, out, locking, undone); {
		case err == nil:
			return write.AbortAfter(ctx, h, c.deliver())
		case confirm || !errors.Is(err, catalog.ErrMoved) || errs.Has[failure](err):
			return l.resolved(ctx, h, err)
		}
	}
}

// resolved makes the error of a guard that the book has found to fail, or of a duplicate that a group has met.
func (l List) resolved(ctx context.Context, h *conn.Handle, err error) error {
	f, ok := errors.AsType[failure](err)
	if !ok {
		return err
	}
	if late, ok := errors.AsType[*stmt.Late](f.err); ok {
		return failure{f.at, late.Resolve(l[f.at].Row)}
	}
	return failure{f.at, write.Settle(ctx, h, f.err)}
}

// transact plays rounds of c alone, until one succeeds or its failure is c's own.
func (c *call) transact(ctx context.Context, h *conn.Handle, out *conn.Outcome, locking, undone bool) error {
	if locking {
		server, err := h.Server(ctx)
		if err != nil {
			return err
		}
		locking = server.CheckLocks() == nil
	}
	if undone && !locking {
		return (&round{tx: h}).steps(ctx, c)
	}
	m, begin := manner{judging: locking && c.suitsBook(h), hoping: h.Batches() && !h.InTx()}, conn.InBatches
	if pool, ok := h.Driver().(conn.Pipeliner); ok && !pool.Pipelines() { // a tracer is to see each statement
		m.hoping, begin = false, conn.Privately
	}
	opts := TxOptions(h, 0, out)
	opts.Yields = true
	for {
		r, locked := &round{manner: m}, false
		err := begin(ctx, h, opts, func(ctx context.Context, tx *conn.Handle) error {
			r, locked = &round{manner: m, tx: tx, owned: !h.InTx()}, !locking
			if r.enter(c); locking {
				if err := r.lockInOrder(ctx, c); err != nil {
					return err
				}
			}
			locked = true
			return r.play(ctx, r.calls)
		})
		next, again := r.retreat(ctx, err)
		switch {
		case r.metEarlyRow(err) && h.Err() == nil:
			m.inTurn = true
		case errors.Is(err, errNothing) && h.Err() == nil:
			return c.verdict
		case r.tx == nil || h.Err() != nil || locked && !r.judged && !r.hoped || errors.Is(err, catalog.ErrMoved) && !locked:
			return err
		case err != nil && ctx.Err() != nil && !errs.IsUnknown(err) && !errs.Has[failure](err): // a shortcut's error is no verdict
			return conn.Cancelled(ctx)
		case again:
			m = next
		case !locked && !dialect.CanPass(err) && ctx.Err() == nil:
			locking = false // the write that it is about is to meet the error, unless only the lock was denied
		default:
			return err
		}
	}
}

// needsLocks reports whether the writes of l, in their own order, could deadlock with another call's.
func (l List) needsLocks(h *conn.Handle) bool {
	d, names := h.Dialect(), func(o *write.Op) bool { return o.Event() != shape.Insert }
	first := slices.IndexFunc(l, names)
	if !d.RowLocks || first < 0 {
		return false
	}
	return first > 0 && !passesForeignKeys(d, l[first].Lock()) || slices.ContainsFunc(l[first+1:], names)
}

// suitsBook reports whether the book is to judge c alone. In a caller's transaction,
// package write has more to look at if that may have a snapshot, or lock a gap.
func (c *call) suitsBook(h *conn.Handle) bool {
	return c.judgeable && !h.Hooked() && !h.MayHaveRead() && (!h.InTx() || !slices.ContainsFunc(c.steps, func(s step) bool { return s.Creates }))
}
