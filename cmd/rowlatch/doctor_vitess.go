package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

const applyVSchema = "Merge what `rowlatch migrate vschema` prints into the keyspace's VSchema."

// checkKeyspace does nothing unless the server is Vitess.
func (d *doctor) checkKeyspace(ctx context.Context) error {
	server, err := d.handle().Server(ctx)
	if err != nil || !server.Gateway || server.HasRefusals() {
		return nil //nolint:nilerr // checkServer has reported it
	}
	kind := " is unsharded"
	if server.Sharded(d.ownSchema) {
		kind = " is sharded"
	}
	d.add(finding{"keyspace", fine, cmp.Or(d.ownSchema, server.Keyspace) + kind + "; rowlatch keeps each of its transactions to one shard, and refuses advisory locks", ""})
	if d.ownSchema != "" && d.ownSchema != server.Keyspace {
		d.add(finding{"keyspace", warning, "rowlatch's tables are in another keyspace than " + server.Keyspace + ", whose writes cannot commit with an idempotency key, a history or a lease's guard",
			"Put rowlatch's tables in the keyspace of the data, or do without those three."})
	}
	var mode string
	if err := d.sql.QueryRowContext(ctx, "SELECT @@transaction_mode").Scan(&mode); err != nil {
		return err
	}
	if !strings.EqualFold(mode, "single") {
		d.add(finding{"transaction mode", warning, "transaction_mode is " + mode + ", so a transaction that InTx did not begin is refused, unless vtgate has only one shard",
			"Put transaction_mode='single' in the DSN if you wrap transactions of your own or of an ORM."})
	}
	return nil
}

// judgeOwnVindex is for one of rowlatch's tables. With another vindex, the rows of one key could be on two shards.
func judgeOwnVindex(table string, found *shape.Table) []finding {
	want := schema.ShardedBy[table]
	if found.ShardedBy == nil || slices.Equal(found.ShardedBy, []string{want}) {
		return nil
	}
	return []finding{{"vschema", problem, table + " is sharded by " + strings.Join(found.ShardedBy, ", ") + ", and must be by " + want, applyVSchema}}
}

// unlisted returns the finding for one of rowlatch's tables, if err says that the VSchema has no vindex for it.
func (d *doctor) unlisted(ctx context.Context, table string, err error) []finding {
	if server, asked := d.handle().Server(ctx); asked != nil || !server.Sharded(d.ownSchema) || server.HasRefusals() || !dialect.IsUnfit(err) {
		return nil
	}
	return []finding{{"vschema", problem, table + ": " + plainMessage(err.Error()), applyVSchema}}
}

// judgeRoute is for a table of the user's. Its service may have a scope that doctor is not told of.
func judgeRoute(check string, t stmt.Table, found *shape.Table) (findings []finding) {
	if found.SplitsSpellings {
		findings = append(findings, finding{check, warning, "its vindex tells upper case from lower and its column does not, so to Vitess two spellings of a key may be two rows",
			"Spell each key in one way, or give the column a binary collation, or shard it with unicode_loose_xxhash."})
	}
	if err := (&stmt.Plan{Table: t, Dialect: found.Dialect, Shape: found}).CheckRoute(); err != nil {
		return append(findings, finding{check, warning, "it is sharded by " + strings.Join(found.ShardedBy, ", ") + ", which its key lacks, so a call is refused unless a Scope gives that one value",
			"Name the whole key with --key, or give every call such a Scope."})
	}
	return findings
}
