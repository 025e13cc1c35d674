package write

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// readsBack reports whether Returning needs a statement of its own.
func (o *Op) readsBack() bool { return len(o.plan.Returning) > 0 && !o.plan.Dialect.Returning }

// returned scans the write's own RETURNING, if it has one.
func (o *Op) returned() func(conn.Row) error {
	if len(o.plan.Returning) == 0 || o.readsBack() {
		return nil
	}
	return conn.Into(o.plan.Targets()...)
}

// readBack scans the Returning columns of a row that tx has locked.
func (o *Op) readBack(ctx context.Context, tx *conn.Handle, row stmt.RowID) error {
	n, err := tx.Read(ctx, o.plan.ReadBack(row), conn.Into(o.plan.Targets()...))
	if err == nil && n == 0 {
		return NotFound(row)
	}
	return row.Wrap(err)
}
