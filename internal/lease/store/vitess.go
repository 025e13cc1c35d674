package store

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// In a sharded keyspace all the rows of a name are on one shard, whose clock judges them. A batch may span shards:
// each lease rests on its own rows, and a commit that fails has an unknown outcome for all. The floor is on a shard of
// its own, and is read only for a row that has no token yet, which is still after that row was seen or created.

// vitessSettings has a tablet end a transaction after five seconds, since vtgate ignores wait_timeout.
const vitessSettings = `SET transaction_mode = 'multi', transaction_timeout = 5000, query_timeout = 0, autocommit = 1,
	innodb_lock_wait_timeout = 1, sql_select_limit = DEFAULT, sql_safe_updates = 0, sql_big_selects = 1, transaction_isolation = 'READ-COMMITTED'`

// setUpVitess needs no test for a read-only server, since vtgate sends a session's statements only to primaries.
func (c *session) setUpVitess(ctx context.Context) error {
	c.now = c.dialect.Clock
	return c.exec(ctx, vitessSettings)
}

// shardClock returns the time on the shard of t's rows when they were locked. Of several it
// returns the latest, so that no shard keeps the lease for less than was asked.
func (t *take) shardClock(locked map[Key]Row) (now int64) {
	for _, name := range t.Names {
		now = max(now, locked[Key{name, t.slot}].Now)
	}
	return now
}

// announce is the last step of [Guard.Enter] on MySQL. Through a gateway no session could be ended by its mark. There the
// guard keeps tx to the lease's shard, since one on any other would be freed before the write that it guards had committed.
func (g *Guard) announce(ctx context.Context, tx *conn.Handle, n int) error {
	server, err := tx.Server(ctx)
	if err != nil {
		return err
	}
	if !server.Gateway {
		return g.mark(ctx, tx, n)
	}
	if _, err := g.passes(ctx, tx); err != nil { // the statement that follows gives the verdict
		return err
	}
	return tx.Confine(ctx)
}
