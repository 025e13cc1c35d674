package catalog

import (
	"cmp"
	"context"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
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
	if target = dialect.Keyspace(target); target == "" {
		return place{}, dialect.Unfit("the session's target is not a keyspace's primaries; USE just the keyspace's name")
	}
	keyspace := cmp.Or(n.schema, target)
	return place{"vtgate " + keyspace, "", func(ctx context.Context, h *conn.Handle, _ func() error) (*shape.Table, error) {
		s := mysqlSession{database: keyspace, routed: true}
		h = h.Aside()
		if _, err := h.Read(ctx, stmt.Text("SELECT @@sql_mode"), conn.Into(&s.mode)); err != nil {
			return nil, err
		}
		var vindexes []vindex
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
		t.Routed, t.Namesakes = true, n.schema == ""
		return t, shard(t, n.table, vindexes)
	}}, nil
}

type vindex struct {
	columns                   []string
	name, kind, params, owner string
}

// readVindexes returns the vindexes of a table in a sharded keyspace, the primary one first.
func readVindexes(ctx context.Context, h *conn.Handle, keyspace, table string) (all []vindex, _ error) {
	_, err := h.Read(ctx, stmt.Text("SHOW VSCHEMA VINDEXES ON "+h.Dialect().Quote(keyspace, table)), func(r conn.Row) error {
		var list string
		var v vindex
		err := r.Scan(&list, &v.name, &v.kind, &v.params, &v.owner)
		v.columns = strings.Split(list, ", ")
		all = append(all, v)
		return err
	})
	switch {
	case dialect.IsMissingTable(err):
		return nil, dialect.Unfit("the table is not in the VSchema of the sharded keyspace %s", keyspace)
	case err == nil && all == nil:
		return nil, dialect.Unfit("the table has no vindex, as when it is a reference table with a copy on each shard: set Table.Schema to the keyspace of its source")
	}
	return all, err
}

// shard gives t what follows from its vindexes, or refuses them.
func shard(t *shape.Table, name string, vindexes []vindex) error {
	for i, v := range vindexes {
		if v.owner == name && strings.HasPrefix(v.kind, "lookup") && !strings.Contains(v.params, "autocommit=true") {
			return dialect.Unfit("each write would also commit the vindex %s on another shard: make it a consistent_lookup", errs.ShowName(v.name))
		}
		if t.Vindexed = append(t.Vindexed, v.columns...); i > 0 {
			continue
		}
		t.ShardedBy = v.columns
		for _, column := range v.columns {
			// A vindex hashes a value's text, and a decimal or a time has many.
			switch c := t.Column(column); {
			case c == nil || c.Class != shape.Integer && c.Class != shape.Text && c.Class != shape.Binary:
				return dialect.Unfit("Vitess shards the table by %s, whose equal values can go to different shards: shard it by an integer, text or bytes", errs.ShowName(column))
			case c.Folds && !strings.HasPrefix(v.kind, "unicode_loose"):
				t.SplitsSpellings = true
			}
		}
	}
	return nil
}
