package migrations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

var mysql = backend{change: alteration.onMySQL}

// onMySQL has only session settings and locks to work with, so its connection
// never goes back to the pool.
func (a alteration) onMySQL(ctx context.Context, pool *conn.Handle) error {
	s, session, err := conn.Dedicate(ctx, pool, false)
	if err != nil {
		return err
	}
	defer session.Destroy()

	server, err := s.Server(ctx)
	if err != nil {
		return err
	}
	if server.Sharded(a.table.Schema) {
		return dialect.Unfit("an ALTER TABLE could reach some shards and not others: apply the script of migrations.SQL, or of rowlatch add-columns --print, with Vitess's online DDL")
	}
	if server.UnorderedDDL {
		return dialect.Unfit("two instances that alter a table at once would break a group with several primaries; " +
			"run the script of migrations.SQL, or of rowlatch add-columns --print, on one member")
	}
	if !server.MultiPrimary && !server.Gateway {
		var database string // lock names are shared by the whole server
		if _, err := s.Read(ctx, stmt.Text("SELECT COALESCE(DATABASE(), '')"), conn.Into(&database)); err != nil {
			return err
		}
		key := lockKey(s.Dialect().Quote(cmp.Or(a.table.Schema, database), a.table.Name))
		if err := tryLock(ctx, s, fmt.Sprintf("SELECT GET_LOCK('rowlatch.migrations.%x', 0) <=> 1", key)); err != nil {
			return err
		}
	}
	bound := schema.MySQLLockTimeout(a.lockTimeout)
	if server.Gateway { // which ignores that. An instant change spends its time waiting for the lock.
		bound = fmt.Sprintf("SET query_timeout = %d", max(a.lockTimeout, time.Second).Milliseconds())
	}
	if err := run(ctx, s, bound); err != nil {
		return err
	}
	// A cluster and a gateway have no such lock, so another instance may add a column, or the trigger,
	// just after our look at the table. That can happen once for each.
	for range 3 {
		if err = a.change(ctx, s); !dialect.AlreadyAdded.Has(err) {
			break
		}
	}
	if dialect.NotInstant.Has(err) {
		return fmt.Errorf("the server would have to rewrite the table: add the columns with an online schema change tool: %w (%w)", errors.ErrUnsupported, err)
	}
	return stepAside(ctx, max(a.lockTimeout, time.Second), err)
}
