package store

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// On SQLite the transaction itself is the lock.
var sqlite = backend{
	transact: (*session).transactSQLite, change: (*session).changeLocking, join: (*session).putPlaces, guard: (*Guard).onSQLite,
	takeWeight: 9, // a batch keeps every other writer out, so it takes at most 100 leases
	pruneSpan:  batchWeight,
	deleteFrom: "DELETE FROM %s AS l WHERE ", insert: "INSERT INTO ", insertEnd: " ON CONFLICT DO NOTHING",
	overwrite: " ON CONFLICT (name, {key}) DO UPDATE SET ", proposed: "excluded.{column}",
}

func (c *session) transactSQLite(ctx context.Context, fn conn.TxFunc) error {
	return c.db.Transact(ctx, conn.TxOptions{Attempts: 1}, fn)
}

func (g *Guard) onSQLite(b *stmt.Builder) {
	b.SQL("(SELECT " + g.allNames() + " FROM " + g.Store.leases + " l")
	g.where(b, "", " AND l.name IN (", ", ").SQL(" AND l.state <> 0)")
}
