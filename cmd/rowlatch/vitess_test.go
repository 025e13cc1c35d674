package main

import (
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestVSchemaShardsEveryTable(t *testing.T) {
	type vschema struct {
		Sharded  bool
		Vindexes map[string]struct{ Type string }
		Tables   map[string]struct {
			Vindexes []struct{ Column, Name string } `json:"column_vindexes"`
		}
	}
	v := decode[vschema](t, "", 0, "migrate", "vschema", "--vindex", " Hash")
	for _, table := range schema.Tables(dialect.MySQL, "") {
		want := "xxhash"
		if table.Name == schema.IdempotencyTable || table.Name == schema.HistoryTable {
			want = "hash"
		}
		got := v.Tables[table.Name].Vindexes
		if !v.Sharded || len(got) != 1 || v.Vindexes[got[0].Name].Type != want || !strings.Contains(" "+strings.Join(table.Columns, " ")+" ", " "+got[0].Column+" ") {
			t.Errorf("%s has the vindexes %v, want one %s on one of %v", table.Name, got, want, table.Columns)
		}
	}
	wantIn(t, cli("").exits(t, exitUsage, "migrate", "vschema", "--vindex", "lookup"), "xxhash")
}

func wantIn(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("no %q in:\n%s", part, output)
		}
	}
}

func TestDoctorChecksAShardedKeyspace(t *testing.T) {
	db := testdb.Sharded(t)
	c := cli(db.DSN)
	wantIn(t, c.exits(t, exitNo, "doctor"), "is sharded", "rowlatch migrate up", "transaction_mode is MULTI")
	c.exits(t, 0, "migrate", "up")
	db.CreateSharded(t, "bills", "tenant", "id BIGINT PRIMARY KEY, tenant VARCHAR(9) NOT NULL, version BIGINT NOT NULL")
	wantIn(t, c.exits(t, 0, "doctor", "--table", "bills", "--no-token"), "all 8 of rowlatch's tables", "it is sharded by tenant, which its key lacks", "two spellings")

	alter := func(change string) { db.Exec(t, "ALTER VSCHEMA ON rowlatch_ticks "+change) }
	shows := func(text string) {
		testdb.Eventually(t, "doctor to say "+text, func() bool { return strings.Contains(c.try(t, "doctor").stdout, text) })
	}
	alter("DROP VINDEX xxhash")
	shows("rowlatch_ticks: the table is not in the VSchema")
	alter("ADD VINDEX xxhash(tick)")
	shows("rowlatch_ticks is sharded by tick, and must be by name")
	wantIn(t, c.exits(t, exitNo, "doctor"), "rowlatch migrate vschema")
	alter("DROP VINDEX xxhash")
	shows("rowlatch_ticks: the table is not in the VSchema")
	alter("ADD VINDEX xxhash(name)")
	shows("Problems: 0")
}
