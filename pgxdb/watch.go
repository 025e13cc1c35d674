package pgxdb

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// watchedTx is what [Unwrap] gives for a transaction of ours. It passes on the errors of the user's
// statements, so that a function which hides a deadlock, as an HTTP handler must, is still run again.
// It passes on savepoints too, so that a rollback to one drops the hooks that were registered in it.
type watchedTx struct {
	pgx.Tx
	h         *conn.Handle
	savepoint string // what rowlatch knows a nested one by
}

func (w watchedTx) saw(err error) error { return w.h.Tx().Saw(stoppedIn(w.Tx, err)) }

var nestedTxs atomic.Uint64

func (w watchedTx) Begin(ctx context.Context) (pgx.Tx, error) {
	inner, err := w.Tx.Begin(ctx)
	if err != nil {
		return nil, err
	}
	savepoint := "SAVEPOINT pgx." + strconv.FormatUint(nestedTxs.Add(1), 10)
	return watchedTx{inner, w.h, savepoint}, w.h.UserRan(ctx, savepoint)
}

func (w watchedTx) Commit(ctx context.Context) error {
	return w.ended(ctx, "RELEASE ", w.Tx.Commit(ctx))
}

func (w watchedTx) Rollback(ctx context.Context) error {
	return w.ended(ctx, "ROLLBACK TO ", w.Tx.Rollback(ctx))
}

func (w watchedTx) ended(ctx context.Context, how string, err error) error {
	if err != nil || w.savepoint == "" {
		return err
	}
	return w.h.UserRan(ctx, how+w.savepoint)
}

func (w watchedTx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	tag, err := w.Tx.Exec(ctx, sql, args...)
	if err != nil {
		return tag, w.saw(err)
	}
	return tag, w.h.UserRan(ctx, sql)
}

func (w watchedTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	rows, err := w.Tx.Query(ctx, sql, args...)
	return watchedRows{rows, w}, w.saw(err)
}

func (w watchedTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return watchedRow{w.Tx.QueryRow(ctx, sql, args...), w}
}

func (w watchedTx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	queued := b.QueuedQueries
	return watchedBatch{w.Tx.SendBatch(ctx, b), w, sync.OnceValue(func() (err error) {
		for i := 0; i < len(queued) && err == nil; i++ {
			err = w.h.UserRan(ctx, queued[i].SQL)
		}
		return err
	})}
}

func (w watchedTx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	n, err := w.Tx.CopyFrom(ctx, table, columns, rows)
	return n, w.saw(err)
}

type watchedRows struct {
	pgx.Rows
	of watchedTx
}

func (w watchedRows) Err() error { return w.of.saw(w.Rows.Err()) }

func (w watchedRows) Close() {
	w.Rows.Close()
	_ = w.Err()
}

type watchedRow struct {
	pgx.Row
	of watchedTx
}

func (w watchedRow) Scan(into ...any) error { return w.of.saw(w.Row.Scan(into...)) }

// watchedBatch needs to watch only Close, which must be called and repeats the first error.
type watchedBatch struct {
	pgx.BatchResults
	of  watchedTx
	ran func() error
}

func (w watchedBatch) Close() error {
	if err := w.BatchResults.Close(); err != nil {
		return w.of.saw(err)
	}
	return w.ran()
}
