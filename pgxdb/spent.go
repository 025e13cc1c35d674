package pgxdb

import (
	"context"
	"reflect"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// spentTx is what [Unwrap] gives for a handle that refuses every call. It has no connection, since another goroutine may be using that.
type spentTx struct{ err error }

func (s spentTx) Begin(context.Context) (pgx.Tx, error) { return nil, s.err }
func (s spentTx) Commit(context.Context) error          { return s.err }
func (s spentTx) Rollback(context.Context) error        { return s.err }
func (spentTx) Conn() *pgx.Conn                         { return nil }

func (s spentTx) Prepare(context.Context, string, string) (*pgconn.StatementDescription, error) {
	return nil, s.err
}

func (s spentTx) Exec(context.Context, string, ...any) (pgconn.CommandTag, error) {
	return pgconn.CommandTag{}, s.err
}

func (s spentTx) Query(ctx context.Context, _ string, _ ...any) (pgx.Rows, error) {
	return s.SendBatch(ctx, new(pgx.Batch)).Query()
}

func (s spentTx) QueryRow(ctx context.Context, _ string, _ ...any) pgx.Row {
	return s.SendBatch(ctx, new(pgx.Batch)).QueryRow()
}

func (s spentTx) SendBatch(_ context.Context, b *pgx.Batch) pgx.BatchResults {
	return pgx.FailedBatchResults(b, s.err)
}

func (s spentTx) CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error) {
	return 0, s.err
}

// LargeObjects sets a private field, since pgx has no constructor, and its zero value panics.
func (s spentTx) LargeObjects() (objects pgx.LargeObjects) {
	if f := member(reflect.ValueOf(&objects), "tx"); f.IsValid() && f.Type() == reflect.TypeFor[pgx.Tx]() {
		*(*pgx.Tx)(f.Addr().UnsafePointer()) = s
	}
	return objects
}
