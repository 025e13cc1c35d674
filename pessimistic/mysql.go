package pessimistic

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/stmt"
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
	if l.timeout != 0 && !l.server.StatementWaits {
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
			l.lookup(l.guards.Columns(b.SQL(strconv.Itoa(i))), t.row).SQL(")")
		}
		err := l.read(ctx, b, func(r conn.Row) error {
			err := r.Scan(columns...)
			l.hold(targets[index])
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
	if l.timeout != 0 && l.server.StatementWaits {
		suffix += fmt.Sprintf(" WAIT %d", l.timeoutIn(time.Second))
	}
	if b.SQL(" FROM "); l.shared {
		b.SQL("(SELECT * FROM ")
		suffix = " LIMIT 2" + suffix + ") AS rowlatch_row"
	}
	return p.Where(b.Table(p.Schema, p.Name), row).SQL(suffix)
}

// position is where one part of a key sorts: integers first, by value whether they
// came as numbers or as text, and then everything else by the column's collation.
type position struct {
	other  int // 1 unless the part is an integer
	number int64
	rank   int64
}

func (a position) compare(b position) int {
	return cmp.Or(cmp.Compare(a.other, b.other), cmp.Compare(a.number, b.number), cmp.Compare(a.rank, b.rank))
}

// sort returns the targets in an order that every caller agrees on, even one
// that writes "ann" for the row "Ann".
func (l *locker) sort(ctx context.Context) ([]*target, error) {
	positions := make(map[*target][]position, len(l.targets))
	collate := false
	for _, t := range l.targets {
		for _, v := range l.plan.Bound(t.row) {
			text, at := rowkey.Part(v), position{other: 1}
			if n, err := strconv.ParseInt(text, 10, 64); err == nil {
				at = position{number: n}
			}
			collate = collate || strconv.FormatInt(at.number, 10) != text
			positions[t] = append(positions[t], at)
		}
	}
	if collate && len(l.targets) > 1 {
		if err := l.rank(ctx, positions); err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(slices.Values(l.targets), func(a, b *target) int {
		// Keys that rank alike are one row, unless the column's own collation is stricter.
		if order := slices.CompareFunc(positions[a], positions[b], position.compare); order != 0 {
			return order
		}
		return cmp.Compare(rowkey.Text(a.row.Values), rowkey.Text(b.row.Values))
	}), nil
}

// rank has the server order the values. The empty first branch lends them the
// columns' collations. It reads no row, and so does not start a REPEATABLE READ
// snapshot that would hide what the present holders commit.
func (l *locker) rank(ctx context.Context, positions map[*target][]position) error {
	p, b := l.plan, stmt.New(l.plan.Dialect).SQL("SELECT i")
	var index int64
	ranks, columns := make([]int64, len(p.Key)), []any{&index}
	for i := range p.Key {
		b.SQL(fmt.Sprintf(", DENSE_RANK() OVER (ORDER BY k%d)", i))
		columns = append(columns, &ranks[i])
	}
	b.SQL(" FROM (SELECT 0 AS i")
	for i, column := range p.Key {
		if c := p.Shape.Column(column); c != nil && c.Narrow { // the values would not convert to its character set
			b.Fill(", CONVERT({c} USING utf8mb4)", column)
		} else {
			b.SQL(", ").Name(column)
		}
		b.SQL(" AS k" + strconv.Itoa(i))
	}
	p.From(b).SQL(" WHERE FALSE")
	for i, t := range l.targets {
		b.SQL(" UNION ALL SELECT " + strconv.Itoa(i) + ", ").Args(p.Bound(t.row)...)
	}
	return l.read(ctx, b.SQL(") AS rowlatch_keys"), func(r conn.Row) error {
		err := r.Scan(columns...)
		for i, rank := range ranks {
			positions[l.targets[index]][i].rank = rank
		}
		return err
	})
}
