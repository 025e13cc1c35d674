package store

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dedicated"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

var mysql = backend{
	setUp: (*session).setUpMySQL, ping: "SELECT 1", transact: (*session).transactMySQL,
	change: (*session).changeMySQL, grantAtOnce: (*session).grantMySQL, join: (*session).putPlaces, guard: (*Guard).onMySQL,
	guardTable: true, steadyClock: true, pruneSpan: batchWeight,
	locks: [...]string{lockExpiry: " FOR UPDATE SKIP LOCKED", lockHolder: " FOR UPDATE SKIP LOCKED"},
	// Even in a small table, a scan would lock or wait for rows that are none of the statement's business.
	byKey:      " FORCE INDEX (PRIMARY)",
	deleteFrom: "DELETE l FROM %s l FORCE INDEX (PRIMARY) WHERE ",
	insert:     "INSERT IGNORE INTO ", overwrite: " ON DUPLICATE KEY UPDATE ", proposed: "VALUES({column})",
}

// mysqlSettings has the server drop any session that is idle for five seconds, since it
// has no such limit for transactions alone. That is why the connections are pinged.
// The rest undoes limits that are meant for the application's own statements.
const mysqlSettings = `SET SESSION wait_timeout = 5, innodb_lock_wait_timeout = 1, lock_wait_timeout = 1, autocommit = 1,
	sql_select_limit = 18446744073709551615, sql_safe_updates = 0, sql_big_selects = 1`

func (c *session) setUpMySQL(ctx context.Context, _ *dedicated.Conn) error {
	server, err := c.db.Server(ctx)
	if err != nil {
		return err
	}
	if c.volatile, c.gateway, c.sharded = server.Volatile, server.Gateway, server.Sharded(c.schema); c.gateway {
		return c.setUpVitess(ctx)
	}
	// An account with SUPER or CONNECTION_ADMIN goes on writing after read_only is set.
	c.now = "IF(" + c.dialect.ReadOnly + ", -1, " + c.dialect.Clock + ")"
	if err := c.exec(ctx, mysqlSettings+", "+server.TimeLimit+" = 0"+server.KeepInLists); err != nil {
		return err
	}
	return c.exec(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
}

// transactMySQL begins and commits with statements. The driver's own COMMIT
// takes no context, and would never give up a frozen connection. Under sql_mode=ORACLE, BEGIN opens a block.
func (c *session) transactMySQL(ctx context.Context, fn conn.TxFunc) error {
	if err := c.exec(ctx, "START TRANSACTION"); err != nil {
		return err
	}
	err := fn(ctx, c.db)
	if err == nil {
		_, err = c.db.Write(ctx, stmt.Text(dialect.EndTx("COMMIT", c.gateway)), nil)
		if err != nil && c.sharded && !errs.IsUnknown(err) { // other shards may have committed
			err = errs.Unknown(err)
		}
	}
	if err != nil {
		c.broken = c.exec(ctx, dialect.EndTx("ROLLBACK", c.gateway))
	}
	return err
}

func (g *Guard) onMySQL(b *stmt.Builder) {
	b.SQL("(SELECT " + g.allNames() + " FROM " + g.Store.guards + " l FORCE INDEX (PRIMARY)")
	g.where(b, "", " AND (l.name = ", " OR l.name = ").SQL(" LOCK IN SHARE MODE)")
}
