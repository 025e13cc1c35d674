package pessimistic

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// lockSQLite only tests the rows, since the transaction has the whole database.
func (l *locker) lockSQLite(ctx context.Context) error { return l.readSorted(ctx, "") }

// readSorted reads all rows in one statement, in key order, with the locking clause suffix.
func (l *locker) readSorted(ctx context.Context, suffix string) error {
	p, key := l.plan, rowkey.NewReader(l.plan)
	keys := make([][]any, len(l.targets))
	for i, t := range l.targets {
		keys[i] = t.row.Values
	}
	b := p.From(l.guards.Columns(key.Columns(stmt.New(p.Dialect).SQL("SELECT ")))).SQL(" WHERE ").KeyIn(p.Key, keys)
	for _, s := range p.Scope {
		p.Condition(b.SQL(" AND "), s)
	}
	columns := l.guards.Targets(key.Targets()...)
	err := l.read(ctx, b.SQL(" ORDER BY ").Names(p.Key).SQL(suffix), func(r conn.Row) error {
		err := r.Scan(columns...)
		if t := l.byText[key.Text()]; err == nil && t != nil {
			l.hold(t)
		}
		return err
	})
	if err != nil {
		return err
	}

	// A key that did not come back is missing, or is spelt in another way than
	// the server's, like a UUID in capitals. Its row is then ours already.
	for _, t := range l.targets {
		if t.held {
			continue
		}
		b := p.From(l.guards.Columns(stmt.New(p.Dialect).SQL("SELECT 1")))
		err := l.read(ctx, p.Where(b, t.row).SQL(suffix), func(r conn.Row) error {
			err := r.Scan(l.guards.Targets(new(int64))...)
			l.hold(t)
			return err
		})
		if err != nil || !t.held {
			return err
		}
	}
	return nil
}
