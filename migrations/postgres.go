package migrations

import (
	"context"
	"fmt"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/schema"
)

var postgres = backend{
	change: alteration.onPostgres, transactional: true, gooseBegin: "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
	// Even IF NOT EXISTS can collide, so instances wait for a transaction's lock, which works through a pooler.
	beforeOwn: []string{
		fmt.Sprintf("SELECT pg_advisory_xact_lock(%d)", lockKey(schema.VersionTable)),
		// A session refreshes its catalog cache when it locks a table, not an advisory key.
		"SELECT FROM pg_catalog.pg_namespace LIMIT 0",
	},
}

// onPostgres keeps the advisory lock and the timeout local to the transaction, so both
// work through a pooler.
func (a alteration) onPostgres(ctx context.Context, tx *conn.Handle) error {
	if err := tryLock(ctx, tx, fmt.Sprintf("SELECT pg_try_advisory_xact_lock(%d)", lockKey(a.table.Name))); err != nil {
		return err
	}
	if err := run(ctx, tx, schema.PostgresLockTimeout(a.lockTimeout)); err != nil {
		return err
	}
	return stepAside(ctx, a.lockTimeout, once(ctx, tx, a.change))
}
