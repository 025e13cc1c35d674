package idempotency

import (
	"context"
	"errors"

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

// used is [prune.Table.Used], unless the caller has turned that off.
func (o options) used(ctx context.Context, h *conn.Handle) (after func()) {
	if o.noPrune {
		return func() {}
	}
	return o.keys().Used(ctx, h)
}
