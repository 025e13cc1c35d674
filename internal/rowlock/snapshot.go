package rowlock

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// compare returns [conn.Granted.Compare] for rows, which the call has locked.
func (c *call) compare(rows func() []stmt.RowID) conn.TxFunc {
	return func(ctx context.Context, tx *conn.Handle) error {
		return write.CompareSnapshot(ctx, tx, c.plan, rows(), dialect.LockShared)
	}
}

// mayShowSnapshot reports whether the caller gets columns that a locking read may take from the snapshot, as it does a view's subqueries.
func (c *call) mayShowSnapshot() bool {
	return c.whole && c.plan.Shape.View && c.plan.Dialect.WritesPastSnapshot
}

// show takes note that the caller is about to get rows, which are locked.
func (c *call) show(ctx context.Context, rows []stmt.RowID) error {
	if len(rows) > 0 && c.mayShowSnapshot() {
		c.tx.PlainRead(ctx)
		return c.tx.Misled()
	}
	c.tx.ShowCurrent(rows...)
	return nil
}

func (l *locker) rowIDs() []stmt.RowID { return rowIDs(l.targets) }

func rowIDs(targets []*target) []stmt.RowID {
	rows := make([]stmt.RowID, len(targets))
	for i, t := range targets {
		rows[i] = t.row
	}
	return rows
}

// retake locks the same rows in another transaction, and gives no verdict.
func (l *locker) retake(ctx context.Context, tx *conn.Handle) error {
	l.tx, l.rows, l.whole = tx, nil, false
	return catalog.UseToLock(ctx, tx, l.plan, func() error { return l.lock(ctx) })
}
