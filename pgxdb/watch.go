package pgxdb

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// watchedTx is what [Unwrap] gives for a transaction of ours. It passes on the errors of the user's
// statements, so that a function which hides a deadlock, as an HTTP handler must, is still run again.
type watchedTx struct {
	pgx.Tx
	of *conn.Transaction
}

func (w watchedTx) Begin(ctx context.Context) (pgx.Tx, error) {
	inner, err := w.Tx.Begin(ctx)
	if err != nil {
		return nil, err
	}
	return watchedTx{inner, w.of}, nil
}

func (w watchedTx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	tag, err := w.Tx.Exec(ctx, sql, args...)
	return tag, w.of.Saw(err)
}

func (w watchedTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	rows, err := w.Tx.Query(ctx, sql, args...)
	return watchedRows{rows, w.of}, w.of.Saw(err)
}

func (w watchedTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return watchedRow{w.Tx.QueryRow(ctx, sql, args...), w.of}
}

func (w watchedTx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	return watchedBatch{w.Tx.SendBatch(ctx, b), w.of}
}

func (w watchedTx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	n, err := w.Tx.CopyFrom(ctx, table, columns, rows)
	return n, w.of.Saw(err)
}

type watchedRows struct {
	pgx.Rows
	of *conn.Transaction
}

func (w watchedRows) Err() error { return w.of.Saw(w.Rows.Err()) }

func (w watchedRows) Close() {
	w.Rows.Close()
	_ = w.Err()
}

type watchedRow struct {
	pgx.Row
	of *conn.Transaction
}

func (w watchedRow) Scan(into ...any) error { return w.of.Saw(w.Row.Scan(into...)) }

// watchedBatch needs to watch only Close, which must be called and repeats the first error.
type watchedBatch struct {
	pgx.BatchResults
	of *conn.Transaction
}

func (w watchedBatch) Close() error { return w.of.Saw(w.BatchResults.Close()) }
