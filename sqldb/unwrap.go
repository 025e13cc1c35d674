package sqldb

import (
	"context"
	"database/sql"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
)

// Querier is what database/sql's pools, connections and transactions have in
// common. It satisfies sqlc's DBTX and GORM's ConnPool.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// Unwrap returns what db runs on, for your own SQL. It returns nil if db did
// not come from this package, or wraps an ORM transaction that is no Querier.
//
// In a transaction the result watches for errors that make the server roll
// back, so that no later statement runs outside the transaction. It does not
// see the errors of a *sql.Stmt, or those met while reading rows: always
// return these from the transaction's function.
func Unwrap(db *rowlatch.DB) Querier {
	h := (*conn.Handle)(db)
	d, ok := h.Driver().(interface{ querier() Querier })
	if !ok {
		return nil
	}
	q := d.querier()
	if q != nil && h.InTx() {
		return watched{q, h.Tx()}
	}
	return q
}

type watched struct {
	Querier
	tx *conn.Transaction
}

func (w watched) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	res, err := w.Querier.ExecContext(ctx, query, args...)
	w.tx.Failed(ctx, err)
	return res, err
}

func (w watched) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	rows, err := w.Querier.QueryContext(ctx, query, args...)
	w.tx.Failed(ctx, err)
	return rows, err
}

func (w watched) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	row := w.Querier.QueryRowContext(ctx, query, args...)
	w.tx.Failed(ctx, row.Err())
	return row
}

func (w watched) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	s, err := w.Querier.PrepareContext(ctx, query)
	w.tx.Failed(ctx, err)
	return s, err
}
