package conn

import (
	"cmp"
	"context"

	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Batcher is a [Tx] that sends several statements in one round trip.
type Batcher interface {
	// RunAll stops at the first error. With commit it also ends the transaction, as Commit does.
	RunAll(ctx context.Context, list []Statement, commit bool) ([]Result, error)
}

// BatchingPool is a [Pool] that can begin a [Batcher].
type BatchingPool interface {
	// Batching returns the pool with transactions that are Batchers, and whose BEGIN travels
	// with their first statement. Users cannot unwrap them.
	Batching() Beginner
}

// InBatches runs a function that runs none of a user's SQL, in a transaction that is a [Batcher] if the pool has those.
func InBatches(ctx context.Context, h *Handle, opts TxOptions, fn TxFunc) error {
	pool, ok := h.driver.(BatchingPool)
	if !ok || h.hook != nil {
		return h.prepared().Transact(ctx, opts, fn)
	}
	return h.inLine(ctx, opts, func(opts TxOptions) error { return h.on(pool.Batching(), nil).Transact(ctx, opts, fn) })
}

// Batches reports whether [InBatches] on h, or [Handle.RunAll] in the transaction h, saves round trips.
func (h *Handle) Batches() bool {
	_, pool := h.driver.(BatchingPool)
	_, tx := h.driver.(Batcher)
	return (pool || tx) && h.hook == nil
}

// RunAll runs statements in the transaction h, in as few round trips as it can, and stops at the first error.
func (h *Handle) RunAll(ctx context.Context, list []Statement) (results []Result, err error) {
	if h.Batches() && len(list) > 1 {
		if err := cmp.Or(unbuilt(list), h.Err()); err != nil {
			return nil, NotSent(err)
		}
		if results, err = h.driver.(Batcher).RunAll(ctx, list, false); err != nil {
			err = annotate(ctx, err)
			h.tx.Failed(ctx, err)
		}
		return results, err
	}
	results = make([]Result, len(list))
	for i := 0; i < len(list) && err == nil; i++ {
		if s := list[i]; s.Stores || s.Each == nil {
			results[i], err = h.Write(ctx, s.Query, s.Each)
		} else {
			results[i].Rows, err = h.Read(ctx, s.Query, s.Each)
		}
	}
	return results, err
}

// RunLast is [Handle.RunAll] for the last statements of a transaction, which must fail unless they
// do what is wanted. If it can, it leaves them to travel with the COMMIT, which then reports their error.
func (h *Handle) RunLast(ctx context.Context, list []Statement) error {
	if !h.Batches() || unbuilt(list) != nil {
		_, err := h.RunAll(ctx, list)
		return err
	}
	h.tx.last = list
	return nil
}

func unbuilt(list []Statement) error {
	for _, s := range list {
		if s.Err != nil {
			return s.Err
		}
	}
	return nil
}

// commit ends the transaction h.
func (h *Handle) commit(ctx context.Context) error {
	_, err := h.send(ctx, StepCommit, stmt.Query{}, func() (Result, error) {
		if h.tx.last == nil {
			return Result{}, h.tx.driver.Commit(ctx)
		}
		if tx, ok := h.driver.(BriskTx); ok {
			return Result{}, tx.CommitAfter(ctx, h.tx.last[0])
		}
		_, err := h.driver.(Batcher).RunAll(ctx, h.tx.last, true)
		return Result{}, err
	})
	return err
}
