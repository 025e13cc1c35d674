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
// back, so that no later statement runs outside the transaction.
func Unwrap(db *rowlatch.DB) Querier {
	h := (*conn.Handle)(db)
	if h.Spent() {
		return spent{h}
	}
	d, ok := h.Driver().(interface{ querier() Querier })
	if !ok {
		return nil
	}
	q := d.querier()
	if q != nil && h.InTx() {
		stopper, _ := d.(stopper)
		return watched{q, h, stopper}
	}
	return q
}

// stopper is a transaction whose abandoned statements must be stopped one by one.
type stopper interface {
	ready(ctx context.Context) error
	failed(ctx context.Context, err error)
}

type watched struct {
	Querier
	tx      *conn.Handle
	stopper stopper // may be nil
}

// watch runs one statement of the user's.
func (w watched) watch(ctx context.Context, send func() error) error {
	stops := w.tx.Err() == nil && ctx.Err() == nil && w.stopper != nil // Err rolls back if earlier rows have cost the transaction
	if stops {
		if err := w.stopper.ready(ctx); err != nil {
			w.tx.Tx().Failed(ctx, err)
			return err
		}
	}
	stop := stopping(ctx, w.Querier)
	err := send()
	stop(err)
	if stops {
		w.stopper.failed(ctx, err)
	}
	w.tx.Tx().Failed(ctx, err)
	return err
}

func (w watched) ExecContext(ctx context.Context, query string, args ...any) (res sql.Result, err error) {
	w.tx.UserStatement(ctx, query, false)
	err = w.watch(ctx, func() error {
		res, err = w.Querier.ExecContext(ctx, query, args...)
		return err
	})
	if err == nil {
		err = w.tx.UserRan(ctx, query)
	}
	return res, err
}

func (w watched) QueryContext(ctx context.Context, query string, args ...any) (rows *sql.Rows, err error) {
	w.tx.UserStatement(ctx, query, false)
	err = w.watch(ctx, func() error {
		querying(w.Querier, func() { rows, err = w.Querier.QueryContext(ctx, query, args...) }) //nolint:rowserrcheck,sqlclosecheck // the caller's
		return err
	})
	w.follow(rows)
	return rows, err
}

func (w watched) follow(rows *sql.Rows) {
	if rows != nil {
		w.tx.Tx().Follow(reading(rows))
	}
}

func (w watched) QueryRowContext(ctx context.Context, query string, args ...any) (row *sql.Row) {
	w.tx.UserStatement(ctx, query, false)
	err := w.watch(ctx, func() error {
		querying(w.Querier, func() { row = w.Querier.QueryRowContext(ctx, query, args...) })
		return row.Err()
	})
	if row == nil {
		return w.Querier.QueryRowContext(ctx, "SELECT ?", failure{err})
	}
	w.follow(rowsOf(row)) //nolint:rowserrcheck // the caller's
	return row
}

func (w watched) PrepareContext(ctx context.Context, query string) (s *sql.Stmt, err error) {
	w.tx.UserStatement(ctx, query, true)
	err = w.watch(ctx, func() error {
		s, err = w.Querier.PrepareContext(ctx, query) //nolint:sqlclosecheck // the caller closes it
		return err
	})
	if err != nil {
		return nil, err
	}
	return w.watchStmt(s, query) //nolint:sqlclosecheck // the caller closes it
}
