package rowlock

import (
	"context"
	"fmt"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// maxKeys is the most keys that one Lock takes.
const maxKeys = 1000

// LockClauses are the kinds of clause that [Lock] accepts.
const LockClauses = stmt.Tests | stmt.KindStamp | stmt.KindOption

// Lock locks the rows with the given keys, in key order. It returns for each key the place of its row in r.Rows.
func Lock[K any](ctx context.Context, r Request, keys []K) ([]int, error) {
	c, err := newCall(r)
	if err != nil {
		return nil, err
	}
	l := newLocker(c)
	if l.Options, err = readOptions(r.Op, c.plan.Options); err != nil {
		return nil, c.plan.Wrap(err)
	}
	if len(keys) > maxKeys {
		return nil, c.plan.Wrap(fmt.Errorf("%s was given %d keys, and the limit is %d", r.Op, len(keys), maxKeys))
	}
	asked := make([]*target, len(keys))
	for i, key := range keys {
		row, err := c.plan.Row(key)
		if err != nil {
			return nil, err
		}
		asked[i] = l.add(row)
	}
	if err := c.run(ctx, catalog.UseToLock, l, l.retake); err != nil {
		return nil, err
	}
	return places(asked), nil
}

func places(targets []*target) []int {
	places := make([]int, len(targets))
	for i, t := range targets {
		places[i] = t.place
	}
	return places
}

// target is one of the rows asked for.
type target struct {
	row     stmt.RowID
	held    int // how many rows have its key
	place   int // in the call's [Rows]
	refusal error
}

// locker is one call of Lock.
type locker struct {
	*call
	Options
	guards  *stmt.Explainer
	targets []*target
	byText  map[string]*target
	onlyIf  string // continues the WHERE of readSorted
}

func newLocker(c *call) *locker {
	return &locker{call: c, guards: c.plan.NewExplainer(), byText: map[string]*target{}}
}

// add returns the target for row, which is new unless its key has been given before.
func (l *locker) add(row stmt.RowID) *target {
	text := rowkey.Text(row.Values)
	if l.byText[text] == nil {
		l.byText[text] = &target{row: row}
		l.targets = append(l.targets, l.byText[text])
	}
	return l.byText[text]
}

func (l *locker) lock(ctx context.Context) error {
	if len(l.targets) == 0 {
		return nil
	}
	read := dialect.Pick(l.plan.Dialect, (*locker).lockPostgres, (*locker).lockMySQL, (*locker).lockSQLite)
	if l.readsAfter() || l.whole && l.plan.Shape.Blind { // a column of an unknown type may fail to scan, and cut the locking short
		if err := l.unread(func() error { return read(l, ctx) }); err != nil {
			return err
		}
	}
	l.forget()
	return read(l, ctx)
}

func (l *locker) forget() {
	for _, t := range l.targets {
		t.held = 0
	}
}

// hold takes note that the row last scanned into l.guards is t's.
func (l *locker) hold(t *target, place int) {
	t.held, t.place, t.refusal = t.held+1, place, l.guards.Verdict(t.row)
}

// verdict returns the refusal that ranks first among those of all rows.
func (l *locker) verdict(ctx context.Context) (first error) {
	for _, t := range l.targets {
		switch {
		case t.held == 0 && l.Shared:
			return write.Missing(ctx, l.tx, l.plan, t.row, dialect.LockShared)
		case t.held == 0:
			return write.Missing(ctx, l.tx, l.plan, t.row, dialect.LockUpdate)
		case t.held > 1:
			return t.row.Wrap(write.ErrNotUnique)
		}
		if t.refusal != nil && (first == nil || errs.KindOf(t.refusal) < errs.KindOf(first)) {
			first = t.refusal
		}
	}
	return first
}

// lockSQLite only tests the rows, since the transaction has the whole database.
func (l *locker) lockSQLite(ctx context.Context) error { return l.readSorted(ctx, "") }

func (l *locker) keys() [][]any {
	keys := make([][]any, len(l.targets))
	for i, t := range l.targets {
		keys[i] = t.row.Values
	}
	return keys
}

// readSorted reads all rows in one statement, in key order, with the locking clause suffix.
func (l *locker) readSorted(ctx context.Context, suffix string) error {
	p, key := l.plan, rowkey.NewReader(l.plan)
	b := p.WhereKeys(p.From(l.columns(l.guards.Columns(key.Columns(p.New().SQL("SELECT "))))), l.keys())
	columns, respelt := l.guards.Targets(key.Targets()...), false
	err := l.read(ctx, b.SQL(l.onlyIf+" ORDER BY ").Names(p.Key).SQL(suffix), func(r conn.Row) error {
		place, err := l.scan(r, columns)
		if t := l.byText[key.Text()]; err == nil && t != nil {
			l.hold(t, place)
		} else {
			respelt = true
		}
		return err
	})
	if err != nil {
		return err
	}
	if respelt && !p.Unique() { // that row may be a second one with any of the keys
		l.forget()
	}

	// A key that did not come back is missing, or is spelt in another way than
	// the server's, like a UUID in capitals. Its row is then ours already.
	for _, t := range l.targets {
		if t.held > 0 {
			continue
		}
		b := p.From(l.columns(l.guards.Columns(p.New().SQL("SELECT 1"))))
		err := l.read(ctx, p.Where(b, t.row).SQL(l.onlyIf+suffix), func(r conn.Row) error {
			place, err := l.scan(r, l.guards.Targets(new(int64)))
			l.hold(t, place)
			return err
		})
		if err != nil || t.held == 0 {
			return err
		}
	}
	return nil
}
