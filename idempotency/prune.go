package idempotency

import (
	"context"
	"errors"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/prune"
	"github.com/rowlatch/rowlatch/internal/schema"
)

// Prune deletes the keys whose [Retention] is over, and returns how many it
// deleted, also if it fails partway. It only frees space: such a key counts as
// new whether or not it has been pruned.
//
// [Do], [Apply] and [Begin] prune by themselves, so Prune is needed only with [NoPrune],
// or where they are given nothing that leads to a pool, such as a lone *pgx.Conn.
//
// It deletes 500 keys at a time and skips keys that are in use, so
// any number of instances can call it at any time. db must not be a transaction.
func Prune(ctx context.Context, db *rowlatch.DB, opts ...Option) (int64, error) {
	h := (*conn.Handle)(db)
	o, err := configure(h, opts)
	if err != nil {
		return 0, err
	}
	if h.InTx() {
		return 0, errors.New("rowlatch: idempotency.Prune commits in batches: give it a pool or a connection, not a transaction")
	}
	var total int64
	err = o.report(ctx, h, "prune", func(ctx context.Context, _ *conn.Outcome) error {
		total, err = o.keys().Prune(ctx, h)
		return errs.Wrap("idempotency.Prune", err)
	})
	return total, err
}

func (o options) keys() prune.Table {
	return prune.Table{Schema: o.schema, Name: schema.IdempotencyTable, Key: keyColumns}
}

// used is [prune.Table.Used], unless the caller has turned that off. A call that has
// only read, as a replay may, is not held up afterwards, so after is told whether it has written.
func (o options) used(ctx context.Context, h *conn.Handle) (after func(wrote bool)) {
	if o.noPrune {
		return func(bool) {}
	}
	finish := o.keys().Used(ctx, h)
	return func(wrote bool) {
		if wrote {
			finish()
		}
	}
}

// pruneWatch keeps a call that will hardly wait from taking the deletion of its expired key for a call in progress.
type pruneWatch struct {
	until   time.Time
	missing bool // the key has been seen to have no row
}

// overtime returns how much longer a call that has found its key busy is to try, though its [Wait] is over.
// A row that is expired may be about to go, and one that is missing may have just gone.
func (w *pruneWatch) overtime(ctx context.Context, h *conn.Handle, e *entry) time.Duration {
	left := time.Until(w.until)
	if h.InTx() { // whose own read could begin its snapshot
		h, left = h.Owner(), min(left, prune.Linger)
	}
	if left <= 0 || w.missing || h == nil || !h.Dialect().RowLocks {
		return 0
	}
	if h.Pool() != nil { // which may have no connection to give
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, left)
		defer cancel()
	}
	r, err := e.read(ctx, h.Unhooked(), "")
	if err != nil || r != nil && !r.expired {
		return 0
	}
	w.missing = r == nil
	return left
}
