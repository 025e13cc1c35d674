package shardtest

import (
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
)

const ordersColumns = `id BIGINT PRIMARY KEY, account BIGINT NOT NULL, n INT NOT NULL DEFAULT 0`

// Each shard's unique index would let its own row 7 in.
func TestAKeyThatChoosesNoShardIsRefused(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	k.CreateSharded(t, "orders", "account", ordersColumns)
	k.Exec(t, `INSERT INTO orders (id, account) VALUES (7, ?), (7, ?)`, k.a, k.far)
	orders := rowlatch.Table{Name: "orders"}
	wantRefusal(t, orders.Update(ctx, k.DB, 7, rowlatch.Add("n", 1)), "shards the table by account")
	wantRefusal(t, orders.Upsert(ctx, k.DB, 7, rowlatch.Add("n", 1), rowlatch.Initial("account", k.b)), "shards the table by account")
	wantRefusal(t, rowlatch.Apply(ctx, k.DB, add(k.a, 1), orders.DeleteOp(7)), "shards the table by account")
	theirs := rowlatch.Scope(rowlatch.Equal("account", k.far))
	wantRefusal(t, orders.Update(ctx, k.DB, 7, rowlatch.Set("account", k.b), theirs), "vindex")
	must(t, orders.Update(ctx, k.DB, 7, rowlatch.Add("n", 1), theirs))
	same(t, "the account whose order changed", k.Int(t, `SELECT account FROM orders WHERE n = 1`), k.far)
}

func TestWhatVtgateCannotDoIsRefusedByName(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	locks, err := advisory.New(k.DB, advisory.Config{})
	must(t, err)
	defer locks.Close()
	_, err = locks.TryLock(ctx, "job")
	wantRefusal(t, err, "use a lease")

	versioned := entries
	versioned.Version = "version"
	wantRefusal(t, migrations.AddColumns(ctx, k.SQL, k.Dialect, versioned), "online DDL")
	must(t, migrations.AddColumns(ctx, k.SQL, k.Dialect, accounts)) // which has them
	must(t, migrations.Verify(ctx, k.SQL, k.Dialect, accounts))

	k.CreateSharded(t, "prices", "id", `id DECIMAL(10, 2) PRIMARY KEY`)
	wantRefusal(t, rowlatch.Table{Name: "prices"}.Insert(ctx, k.DB, rowlatch.Set("id", "9.50")), "an integer, text or bytes")
	_, err = accounts.UpdateAll(ctx, k.DB, rowlatch.Add("balance", 1), rowlatch.Equal("status", "open"), rowlatch.Limit(3))
	wantRefusal(t, err, "shard")

	k.Exec(t, `CREATE TABLE unlisted (id BIGINT PRIMARY KEY)`)
	wantRefusal(t, rowlatch.Table{Name: "unlisted"}.Insert(ctx, k.DB, rowlatch.Set("id", 1)), "VSchema")
	same(t, "the state", k.state(t), untouched)
}

func TestATargetOtherThanAKeyspaceIsRefused(t *testing.T) {
	k, ctx := newBank(t), t.Context()
	for _, suffix := range []string{":-80", "@primary"} {
		pool := k.Open(t, testdb.Database(k.Database+suffix))
		_, locked := newLocker(t, pool.DB).TryLock(ctx, text(k.far), lease.NoRenew())
		for _, err := range []error{locked, accounts.Update(ctx, pool.DB, k.far, rowlatch.Add("balance", 1))} {
			if suffix == "@primary" {
				must(t, err)
			} else {
				wantRefusal(t, err, "keyspace's name")
			}
		}
	}
	wantRefusal(t, migrations.Up(ctx, testdb.Sharded(t).Open(t, testdb.Param("ddl_strategy", "'vitess'")).SQL, k.Dialect), "ddl_strategy")
}
