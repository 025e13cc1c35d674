package sqldb

import (
	"context"
	"database/sql"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
)

// spent is what [Unwrap] gives for a handle that refuses every call.
type spent struct{ tx *conn.Handle }

func (s spent) ExecContext(context.Context, string, ...any) (sql.Result, error) {
	return nil, s.tx.Err()
}

func (s spent) QueryContext(context.Context, string, ...any) (*sql.Rows, error) {
	return nil, s.tx.Err()
}

func (s spent) PrepareContext(context.Context, string) (*sql.Stmt, error) { return nil, s.tx.Err() }

// QueryRowContext goes through a pool that fails in the same way, since only database/sql can put an error in a Row.
func (s spent) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	pool := OpenDB((*rowlatch.DB)(s.tx))
	defer pool.Close()
	return pool.QueryRowContext(ctx, query, args...)
}
