package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// locateVitess is [locateMySQL] through vtgate. Only the keyspace is asked of h's own session, since vtgate knows that without a shard.
func locateVitess(ctx context.Context, h *conn.Handle, n name, server dialect.Server) (place, error) {
	var s mysqlSession
	var id, account string
	if _, err := h.Read(ctx, stmt.Text("SELECT COALESCE(HEX(DATABASE()), ''), COALESCE(DATABASE(), '')"), conn.Into(&id, &s.database)); err != nil {
		return place{}, err
	}
	if s.database = dialect.Keyspace(s.database); s.database == "" || strings.ContainsAny(s.database, "@:/[") {
		return place{}, dialect.Unfit("the session's target is not a keyspace's primaries; USE just the keyspace's name")
	}
	if _, err := h.Aside().Read(ctx, stmt.Text("SELECT @@sql_mode, CURRENT_USER()"), conn.Into(&s.mode, &account)); err != nil {
		return place{}, err
	}
	pin := s.strictness()
	if pin.Weak = h.Home() == nil; n.schema == "" {
		pin.Test = "HEX(DATABASE()) = '" + id + "'"
	} else {
		s.database, id = n.schema, ""
	}
	return place{strings.Join([]string{"vtgate", id, s.mode}, " "), account, func(ctx context.Context, h *conn.Handle, _ func() error) (*shape.Table, error) {
		h = h.Aside()
		s := s
		s.routed = true
		var vindexes [][]string
		if server.Sharded(s.database) {
			var err error
			if vindexes, err = readVindexes(ctx, h, s.database, n.table); err != nil {
				return nil, err
			}
		}
		t, err := s.describe(ctx, h, s.database, n.table, 0)
		if err != nil {
			return nil, err
		}
		if t.Pin, t.KeepsZero, t.Routed = pin, strings.Contains(s.mode, "NO_AUTO_VALUE_ON_ZERO"), true; vindexes != nil {
			t.ShardedBy, t.Vindexed = vindexes[0], slices.Concat(vindexes...)
		}
		return t, nil
	}}, nil
}

// readVindexes returns the columns of each vindex of a table in a sharded keyspace, the primary one first.
func readVindexes(ctx context.Context, h *conn.Handle, keyspace, table string) (columns [][]string, _ error) {
	_, err := h.Read(ctx, stmt.Text("SHOW VSCHEMA VINDEXES ON "+h.Dialect().Quote(keyspace, table)), func(r conn.Row) error {
		var list, unused string
		err := r.Scan(&list, &unused, &unused, &unused, &unused)
		columns = append(columns, strings.Split(list, ", "))
		return err
	})
	switch {
	case dialect.IsMissingTable(err):
		return nil, dialect.Unfit("the table is not in the VSchema of the sharded keyspace %s", keyspace)
	case err == nil && columns == nil:
		return nil, dialect.Unfit("the table has no vindex, as when it is a reference table with a copy on each shard: set Table.Schema to the keyspace of its source")
	}
	return columns, err
}
