package optimistic_test

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

func TestUnknownJSONMembersAreNotDropped(t *testing.T) {
	type customer struct {
		ID        int64
		Name      string
		Addresses []address
		Version   int64
	}
	check := func(t *testing.T, db *testdb.Target, sqlType, value string, config optimistic.Config) {
		table, ctx := things, t.Context()
		table.Name = testdb.UniqueName()
		db.Exec(t, `CREATE TABLE `+table.Name+` (id {autokey}, name TEXT, addresses `+sqlType+`, version BIGINT)`)
		db.Exec(t, `INSERT INTO `+table.Name+` (addresses, version) VALUES (`+value+`, 1)`)
		store := newStore[customer](t, table, config)

		row, err := store.Update(ctx, db.DB, 1, func(c *customer) error { c.Name = "ann"; return nil })
		must(t, err)
		must(t, store.Save(ctx, db.DB, &row))
		move := func(c *customer) error { c.Addresses[0].City = "Bergen"; return nil }
		wantText(t, errOf(store.Update(ctx, db.DB, 1, move)), `"Floor"`)
		must(t, move(&row))
		wantText(t, store.Save(ctx, db.DB, &row), "field Addresses")
		if stored := db.String(t, `SELECT addresses FROM `+table.Name); !strings.Contains(stored, "Floor") {
			t.Errorf("the document is %s", stored)
		}

		must(t, store.Save(ctx, db.DB, &row, rowlatch.Set("addresses", nil)))
		must(t, errOf(store.Update(ctx, db.DB, 1, func(c *customer) error { c.Addresses = []address{{}}; return nil })))
		must(t, errOf(store.Update(ctx, db.DB, 1, move)))
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		const item = `{"City": "Oslo", "Floor": 3}`
		check(t, db, "{json}", `'[`+item+`]'`, optimistic.Config{})
		check(t, db, "{json}", `'[`+item+`]'`, coalescing)
		if db.Dialect == rowlatch.Postgres {
			check(t, db, "JSONB[]", `ARRAY['`+item+`'::jsonb]`, optimistic.Config{})
		}
	})
}

func TestInsertStoresNullOverADefaultOnRequest(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE things (id {autokey}, "value" BIGINT DEFAULT 10, version BIGINT)`)
		store := newStore[thing[sql.NullInt64]](t, things, optimistic.Config{})
		var unset, null thing[sql.NullInt64]
		must(t, store.Insert(t.Context(), db.DB, &unset))
		same(t, "the default", unset.Value, sql.NullInt64{Int64: 10, Valid: true})
		must(t, store.Insert(t.Context(), db.DB, &null, rowlatch.Set("value", nil)))
		same(t, "what the clause set", null.Value, sql.NullInt64{})
	})
}
