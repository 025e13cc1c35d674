package prune

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// gatewayPage is under the 10,000 rows that a tablet returns by default.
const gatewayPage = 8000

// selectSharded is [walk.selectExpired] in two statements, which vtgate can plan.
func (w *walk) selectSharded() []stmt.Query {
	clock := w.h.Dialect().Clock
	return []stmt.Query{
		stmt.Text("SELECT 1, " + clock + strings.Repeat(", NULL", len(w.Key))),
		stmt.Text(fmt.Sprintf("SELECT 0, expires_at, %s FROM %s WHERE expires_at > %d AND expires_at <= %s ORDER BY expires_at LIMIT %d", w.columns(), w.table(), w.after, clock, w.page)),
	}
}

// deleteSharded is [deleteMySQL] in two statements, which vtgate can plan. Each shard commits by itself, and judges by its own clock.
func (w *walk) deleteSharded(ctx context.Context, keys []key) (res conn.Result, err error) {
	from := " FROM " + w.table() + " l FORCE INDEX (PRIMARY) WHERE "
	err = w.h.Transact(ctx, conn.TxOptions{Isolation: sql.LevelReadCommitted, Bounded: true, Scatters: true}, func(ctx context.Context, tx *conn.Handle) error {
		var locked []key
		q := w.among(stmt.New(tx.Dialect()).SQL("SELECT "+w.columns()+from), keys).SQL(" FOR UPDATE SKIP LOCKED").Query()
		_, err := tx.Read(ctx, q, func(row conn.Row) error {
			k, targets := w.newKey()
			locked = append(locked, k)
			return row.Scan(targets...)
		})
		if res = (conn.Result{}); err == nil && len(locked) > 0 {
			res, err = tx.Write(ctx, w.among(stmt.New(tx.Dialect()).SQL("DELETE l"+from), locked).Query(), nil)
		}
		return err
	})
	return res, err
}

// among appends a test that a row has one of keys, and is still expired.
func (w *walk) among(b *stmt.Builder, keys []key) *stmt.Builder {
	b.SQL(w.stillExpired() + " AND (" + w.columns() + ") IN ((")
	for i, k := range keys {
		b.Sep(i, "), (")
		for j, part := range k {
			b.Sep(j, ", ").SQL(stmt.Hex(part))
		}
	}
	return b.SQL("))")
}
