package idempotency

import (
	"context"
	"errors"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
)

// Do runs fn in a transaction unless req has been done before, and returns the
// result. replayed reports that the result is an earlier call's, and that
// nothing was written now.
//
// fn's writes through tx, the key and the result commit together. If fn fails
// or panics they all roll back and the key stays free, so to have a refusal
// replayed, return it in the result. As in [rowlatch.InTx], fn runs again after
// a deadlock or a serialization failure, and should leave effects outside the
// database to [rowlatch.AfterCommit].
//
// The result is stored as JSON, and the first caller too gets it decoded from
// that, so every caller gets the same. One that would lose data on the way, or
// is larger than [MaxResult], is an error and rolls back.
//
// If db is a transaction, Do is a savepoint within it, and the key commits with
// that transaction. Above READ COMMITTED, and on MySQL, a simultaneous duplicate
// can then fail in a way that [rowlatch.IsRetryable] reports; InTx runs the
// transaction again, and Do replays.
func Do[T any](ctx context.Context, db *rowlatch.DB, req Request, fn func(ctx context.Context, tx *rowlatch.DB) (T, error), opts ...Option) (result T, replayed bool, err error) {
	if fn == nil {
		return result, false, errors.New("rowlatch: idempotency.Do was given a nil function")
	}
	h := (*conn.Handle)(db)
	e, err := newEntry(h, req, opts)
	if err != nil {
		return result, false, err
	}
	after := e.used(ctx, h)
	defer func() { after(err == nil && !replayed) }()
	var fresh T
	err = e.report(ctx, h, "do", func(ctx context.Context, out *conn.Outcome) error {
		var last lastStore
		stored, err := e.acquire(ctx, h, conn.TxOptions{Isolation: e.isolation, Count: out, Holder: true}, func(ctx context.Context, tx *conn.Handle) error {
			last = lastStore{}
			value, err := fn(ctx, (*rowlatch.DB)(tx))
			if err != nil {
				return err
			}
			if h.InTx() || !tx.IsBrisk() {
				fresh, err = complete(ctx, tx, e, value)
				return err
			}
			var encoded []byte
			if encoded, fresh, err = encode(value); err == nil {
				last.send(e, tx, encoded)
			}
			return e.wrap(err)
		})
		if replayed = stored != nil; replayed {
			fresh, err = decode[T](stored)
			return e.wrap(err)
		}
		return last.explain(e, err)
	})
	if err != nil {
		return result, false, err
	}
	return fresh, replayed, nil
}

// complete stores value under e's claim, and returns it as a replay will see it.
func complete[T any](ctx context.Context, h *conn.Handle, e *entry, value T) (T, error) {
	encoded, value, err := encode(value)
	if err == nil {
		err = e.store(ctx, h, encoded)
	}
	return value, e.wrap(err)
}
