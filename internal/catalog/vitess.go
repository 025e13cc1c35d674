package catalog

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// locateVitess is [locateMySQL] through vtgate, which names the keyspace without asking a shard. In a statement on a table
// DATABASE() is the shard's own name, so no pin can test the keyspace, and [mustLocate] asks for it where it may vary.
func locateVitess(ctx context.Context, h *conn.Handle, n name, server dialect.Server) (place, error) {
	var target string
	if _, err := h.Read(ctx, stmt.Text(dialect.TargetSQL), conn.Into(&target)); err != nil {
		return place{}, err
	}
	if target = dialect.Keyspace(target); target == "" || strings.ContainsAny(target, "@:/[") {
		return place{}, dialect.Unfit("the session's target is not a keyspace's primaries; USE just the keyspace's name")
	}
	keyspace := cmp.Or(n.schema, target)
	return place{"vtgate " + keyspace, "", func(ctx context.Context, h *conn.Handle, _ func() error) (*shape.Table, error) {
		s := mysqlSession{database: keyspace, routed: true}
		h = h.Aside()
		if _, err := h.Read(ctx, stmt.Text("SELECT @@sql_mode"), conn.Into(&s.mode)); err != nil {
			return nil, err
		}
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
		t.Pin, t.KeepsZero = s.strictness(), strings.Contains(s.mode, "NO_AUTO_VALUE_ON_ZERO")
		if t.Routed, t.Namesakes = true, n.schema == ""; vindexes != nil {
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
