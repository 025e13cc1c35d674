package write

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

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

// LockOrder returns the indexes of rows in an order that every caller agrees on, even one that writes "ann"
// for the row "Ann". Rows that may be one share a list. Where a server locks rows as it sorts them, that is its order.
func LockOrder(ctx context.Context, tx *conn.Handle, p *stmt.Plan, rows []stmt.RowID) (order [][]int, _ error) {
	positions, sorted := make([][]position, len(rows)), make([]int, len(rows))
	collate := false
	for i, row := range rows {
		sorted[i] = i
		for j, v := range p.Bound(row) {
			text, at, c := rowkey.Part(v), position{other: 1}, p.Shape.Column(p.Key[j])
			if n, err := strconv.ParseInt(text, 10, 64); err == nil && (p.Dialect.LocksInUnion || c != nil && c.Class == shape.Integer) {
				at = position{number: n}
			}
			collate = collate || at.other == 1 || strconv.FormatInt(at.number, 10) != text
			positions[i] = append(positions[i], at)
		}
	}
	if collate && len(rows) > 1 {
		if err := rank(ctx, tx, p, rows, positions); err != nil {
			return nil, err
		}
	}
	compare := func(a, b int) int { return slices.CompareFunc(positions[a], positions[b], position.compare) }
	slices.SortStableFunc(sorted, func(a, b int) int {
		// Keys that rank alike are one row, unless the column's own collation is stricter.
		if order := compare(a, b); order != 0 {
			return order
		}
		return cmp.Compare(rowkey.Text(rows[a].Values), rowkey.Text(rows[b].Values))
	})
	for n, i := range sorted {
		if n == 0 || compare(sorted[n-1], i) != 0 {
			order = append(order, nil)
		}
		order[len(order)-1] = append(order[len(order)-1], i)
	}
	return order, nil
}

// rank has the server order the values. The empty first branch lends them the
// columns' collations. It reads no row, and so does not start a REPEATABLE READ
// snapshot that would hide what the present holders commit.
func rank(ctx context.Context, tx *conn.Handle, p *stmt.Plan, rows []stmt.RowID, positions [][]position) error {
	b := p.New().SQL("SELECT i")
	var index int64
	ranks, columns := make([]int64, len(p.Key)), []any{&index}
	for i := range p.Key {
		b.SQL(fmt.Sprintf(", DENSE_RANK() OVER (ORDER BY k%d)", i))
		columns = append(columns, &ranks[i])
	}
	sharded := p.Shape.ShardedBy != nil
	if b.SQL(" FROM ("); sharded {
		b.SQL("(")
	}
	b.SQL("SELECT 0 AS i")
	for i, column := range p.Key {
		if c := p.Shape.Column(column); c != nil && c.Narrow { // the values would not convert to its character set
			b.Fill(", CONVERT({c} USING utf8mb4)", column)
		} else {
			b.SQL(", ").Name(column)
		}
		b.SQL(" AS k" + strconv.Itoa(i))
	}
	if p.From(b); sharded { // a gateway then asks the shard of the rows
		p.Where(b, rows[0]).SQL(" LIMIT 0)")
	} else {
		b.SQL(" WHERE FALSE")
	}
	for i, row := range rows {
		b.SQL(" UNION ALL SELECT " + strconv.Itoa(i) + ", ").Args(p.Bound(row)...)
	}
	_, err := tx.Read(ctx, b.SQL(") AS rowlatch_keys").Query(), func(r conn.Row) error {
		err := r.Scan(columns...)
		for i, rank := range ranks {
			positions[index][i].rank = rank
		}
		return err
	})
	return err
}
