package write

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Undoable refuses a table that cannot take part in a transaction.
func Undoable(p *stmt.Plan) error {
	if p.Shape.Engine == "" {
		return nil
	}
	return p.Wrap(errs.Unsupported("engine %s has no transactions or row locks, which this call needs: use InnoDB", errs.ShowName(p.Shape.Engine)))
}

// Lockable refuses a table in which a row lock would protect nothing.
func Lockable(p *stmt.Plan) error {
	if p.Shape.Unlockable {
		return p.Wrap(errs.Unsupported("the rows of this view cannot be locked: use the table that holds them"))
	}
	return Undoable(p)
}

// Hold returns the lock with which to read row, which is as a rule the one given. If the rows of a
// view cannot be locked, it locks the row that the key comes from, and the read then needs no lock.
func Hold(ctx context.Context, tx *conn.Handle, p *stmt.Plan, row stmt.RowID, lock dialect.LockMode) (dialect.LockMode, error) {
	switch {
	case lock == dialect.NoLock:
		return lock, nil
	case p.Shape.Unlockable:
	case p.Shape.Subqueries && row.Values != nil:
		_, err := count(ctx, tx, p, row, p.Dialect.Locks[lock])
		return lock, row.Wrap(err)
	default:
		return lock, nil
	}
	b, table := p.New().SQL("SELECT 1 FROM (SELECT "), ""
	for i, name := range p.Key {
		c := p.Shape.Column(name)
		if c == nil || c.SourceTable == "" || i > 0 && c.SourceTable != table {
			return lock, Lockable(p)
		}
		table = c.SourceTable
		b.Sep(i, ", ").Name(c.Source).SQL(" AS ").Name(name)
	}
	b.SQL(" FROM " + table + ") AS rowlatch_source")
	return dialect.NoLock, row.Wrap(tx.Exec(ctx, p.Unscoped().Where(b, row).SQL(p.Dialect.Locks[lock]).Query()))
}
