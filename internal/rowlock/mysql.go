package rowlock

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// lookups is how many rows one statement locks.
const lookups = 100

// lockMySQL gives each row a lookup of its own, in a UNION ALL. InnoDB locks
// what a plan reads as it reads it, before any sort: with an IN list it may
// walk another index, and lock in that order and more rows than were asked for.
// Equality on a whole unique key leaves the optimizer no choice.
func (l *locker) lockMySQL(ctx context.Context) error {
	ordered, err := l.sort(ctx)
	if err != nil {
		return err
	}
	// A hint ends with its statement. A session variable could not be restored
	// after a deadlock, and would go back to the pool with the connection.
	hint := ""
	if l.Timeout != 0 && !l.server.StatementWaits {
		hint = fmt.Sprintf("/*+ MAX_EXECUTION_TIME(%d) */ ", l.timeoutIn(time.Second)*1000)
	}
	var index int64
	columns := l.guards.Targets(&index)
	for targets := range slices.Chunk(ordered, lookups) {
		b := l.plan.New()
		for i, t := range targets {
			if b.Sep(i, " UNION ALL ").SQL("(SELECT "); i == 0 {
				b.SQL(hint)
			}
			l.lookup(l.columns(l.guards.Columns(b.SQL(strconv.Itoa(i)))), t.row).SQL(")")
		}
		err := l.read(ctx, b, func(r conn.Row) error {
			place, err := l.scan(r, columns)
			l.hold(targets[index], place)
			return err
		})
		if hint != "" && dialect.TimeLimit.Has(err) {
			return locked(err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lookup appends the FROM that locks one row. A shared lock stops at a secondary
// index if that has all the columns read, and writers that come by the primary
// key then pass it. So it reads the whole row, in a derived table that LIMIT
// keeps the optimizer from merging away.
func (l *locker) lookup(b *stmt.Builder, row stmt.RowID) *stmt.Builder {
	p, suffix := l.plan, l.suffix(l.plan.Dialect.Locks[dialect.LockUpdate], l.server.ShareLock)
	if l.Timeout != 0 && l.server.StatementWaits {
		suffix += fmt.Sprintf(" WAIT %d", l.timeoutIn(time.Second))
	}
	if b.SQL(" FROM "); l.Shared {
		l.allColumns(b.SQL("(SELECT ")).SQL(" FROM ")
		suffix = " LIMIT 2" + suffix + ") AS rowlatch_row"
	}
	return p.Where(b.Table(p.Schema, p.Name), row).SQL(suffix)
}

// allColumns appends the table's columns. A star leaves out the invisible ones.
func (l *locker) allColumns(b *stmt.Builder) *stmt.Builder {
	t := l.plan.Shape
	if t.Blind || t.Open {
		return b.SQL("*")
	}
	for i, c := range t.Columns {
		b.Sep(i, ", ").Name(c.Name)
	}
	return b
}

// sort returns the targets in the order in which they are locked.
func (l *locker) sort(ctx context.Context) (sorted []*target, _ error) {
	order, err := write.LockOrder(ctx, l.tx, l.plan, l.rowIDs())
	for _, i := range slices.Concat(order...) {
		sorted = append(sorted, l.targets[i])
	}
	return sorted, l.plan.Wrap(err)
}
