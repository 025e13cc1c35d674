package catalog

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// LockDatabase takes SQLite's write lock for a transaction that its user may have begun without it.
// It reads nothing first, not even what p's name stands for: after a read, it could not wait.
func LockDatabase(ctx context.Context, h *conn.Handle, p *stmt.Plan) error {
	if p.Dialect.RowLocks || !h.InTx() || h.Origin() != nil {
		return nil
	}
	err := h.Exec(ctx, stmt.New(p.Dialect).SQL("DELETE FROM ").Table(p.Schema, p.Name).SQL(" WHERE 0").Query())
	if dialect.IsBadSQLiteStatement(err) {
		// A view refuses that. BEGIN fails too, but only after it has locked every attached database.
		err = h.Exec(ctx, stmt.Text("BEGIN IMMEDIATE"))
	}
	if dialect.IsBadSQLiteStatement(err) {
		return nil
	}
	return err
}
