package write

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// An error costs pgx its prepared statement, and a group would hold its rows while that is made again. So an
// insert in a group is quiet if it can be, and the row that it has met is looked for. If none is found, it is sent again.

// rivalKeys returns the indexes in which a row that has the values of the insert p is its duplicate for certain.
func rivalKeys(p *stmt.Plan) []shape.Index {
	return slices.DeleteFunc(slices.Clone(p.Shape.Indexes), func(x shape.Index) bool {
		return x.Current == "" || p.Effects(shape.Insert) != 0 || !p.Shape.Covers(x, func(string) bool { return true }) || keyOf(p, x.Columns, 0).Values == nil
	})
}

// rival returns the refusal of a quiet insert that has counted no row, or nil if it finds no reason for that.
func (in *insertion) rival(ctx context.Context, tx *conn.Handle) error {
	p, keys := in.plan, rivalKeys(in.plan)
	b := p.New().SQL("SELECT CASE")
	for i, x := range keys {
		by := p.By(x.Columns)
		by.Where(by.From(b.SQL(" WHEN "+x.Current+" AND EXISTS (SELECT 1")), keyOf(p, x.Columns, 0)).SQL(") THEN " + strconv.Itoa(i))
	}
	q, found := b.SQL(" ELSE -1 END").Query(), int64(-1)
	if len(keys) == 0 || q.Err != nil {
		return nil
	}
	if _, err := tx.Read(ctx, q, conn.Into(&found)); err != nil || found < 0 {
		return p.Wrap(err)
	}
	return cmp.Or(CheckExternal(ctx, tx, p), Exists(in.Row, shape.Key{Name: keys[found].Name, Columns: slices.Clone(keys[found].Columns)}))
}
