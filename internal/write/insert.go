package write

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Insert adds the row that the changes of p describe.
func Insert(p *stmt.Plan) *Op { return (&Op{plan: p, attempt: (*Op).insert}).build(p.Insert) }

func (o *Op) insert(ctx context.Context, h *conn.Handle) error {
	if !o.readsBack() {
		_, err := o.sendInsert(ctx, h)
		return err
	}
	return together(ctx, h, func(ctx context.Context, tx *conn.Handle) error {
		generated, err := o.sendInsert(ctx, tx)
		if err != nil {
			return err
		}
		if row := insertedRow(o.plan, generated); row.Values != nil {
			if err := o.readBack(ctx, tx, row); errs.KindOf(err) != errs.Missing {
				return err
			}
		}
		return o.plan.Wrap(errs.Unsupported("on %s, Returning finds a new row by its key: "+
			"Set each key column to the exact value, or make it AUTO_INCREMENT", o.plan.Dialect.Name))
	})
}

// sendInsert returns the auto-increment value that MySQL generated, if any.
func (o *Op) sendInsert(ctx context.Context, h *conn.Handle) (int64, error) {
	res, err := h.Write(ctx, o.query, o.returned())
	duplicate := !o.plan.Dialect.OnConflict && dialect.Duplicate.Has(err)
	if !duplicate && (err != nil || res.Rows > 0) {
		return res.InsertID, o.plan.Wrap(undone(ctx, h, res, err))
	}
	if err := CheckExternal(ctx, h, o.plan); err != nil {
		return 0, err
	}
	return 0, Exists(insertedRow(o.plan, 0))
}

// insertedRow returns the new row's key, without values if it is not known.
// MySQL generates a value for one column that is left out, NULL or 0.
func insertedRow(p *stmt.Plan, generated int64) stmt.RowID {
	values := make([]any, len(p.Key))
	for i, column := range p.Key {
		if s := p.Change(column); s != nil {
			values[i] = s.Value
		}
		if v := stmt.Plain(values[i]); generated != 0 && (v == nil || v == int64(0)) {
			values[i], generated = generated, 0
		}
	}
	row, err := p.Row(values)
	if err != nil {
		return stmt.RowID{Table: p.String()}
	}
	return row
}
