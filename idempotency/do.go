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
// or panics they all roll back and the key stays free. To undo the writes
// and yet have an answer replayed, return [Refuse]. [rowlatch.Current] finds tx in fn's context.
//
// As in [rowlatch.InTx], fn runs again after a deadlock or a serialization failure, so it
// should have no effects outside the database. Store an event in a table through tx, and publish it from there.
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
		stored, err := e.acquire(ctx, h, conn.TxOptions{Isolation: e.isolation, Count: out, Holder: true, Marked: conn.MayUndo[T]()}, func(ctx context.Context, tx *conn.Handle) error {
			last = lastStore{}
			value, err := run(ctx, tx, fn)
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

// run calls the user's function, and undoes its writes if it refuses. The key stays locked
// meanwhile, so no duplicate can do the work in between.
func run[T any](ctx context.Context, tx *conn.Handle, fn func(context.Context, *rowlatch.DB) (T, error)) (value T, err error) {
	call := func() error {
		return conn.Enclose(ctx, tx, func(ctx context.Context) (err error) {
			value, err = fn(ctx, (*rowlatch.DB)(tx))
			return err
		})
	}
	if !conn.MayUndo[T]() {
		err = call()
		return value, err
	}
	err = tx.Undoable(ctx, func(undo func() error) error {
		err := call()
		if r := refused[T](err); r != nil {
			value = r.result
			return undo()
		}
		return err
	})
	return value, err
}

// complete stores value under e's claim, and returns it as a replay will see it.
func complete[T any](ctx context.Context, h *conn.Handle, e *entry, value T) (T, error) {
	encoded, value, err := encode(value)
	if err == nil {
		err = e.store(ctx, h, encoded)
	}
	return value, e.wrap(err)
}
