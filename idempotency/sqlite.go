package idempotency

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

var sqlite = backend{peek: attempt.peekUnlocked, upsert: attempt.upsertSQLite}

func (a attempt) upsertSQLite(ctx context.Context, tx *conn.Handle) (bool, error) {
	d := tx.Dialect()
	res, err := tx.Write(ctx, stmt.Text(a.onConflict(d, "VALUES (?, ?, ?, ?, "+provisional(d)+")"), a.args()...), nil)
	return err == nil && res.Rows > 0, err
}
