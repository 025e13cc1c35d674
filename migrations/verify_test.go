package migrations_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

func TestVerifyKey(t *testing.T) {
	pg, my, lite := rowlatch.Postgres, rowlatch.MySQL, rowlatch.SQLite
	cases := []struct {
		constraint, index string
		key               string
		unique            bool
		only              []rowlatch.Dialect
	}{
		{key: "a"},
		{constraint: ", PRIMARY KEY (a)", key: "a", unique: true},
		{constraint: ", PRIMARY KEY (a)", key: "b"},
		{constraint: ", PRIMARY KEY (a)", key: "b a", unique: true},
		{constraint: ", PRIMARY KEY (a, b)", key: "a"},
		{constraint: ", PRIMARY KEY (a, b)", key: "b a", unique: true},
		{constraint: ", PRIMARY KEY (a), UNIQUE (b)", key: "b", unique: true},
		{constraint: ", PRIMARY KEY (a)", key: "A", unique: true, only: []rowlatch.Dialect{my, lite}},
		{index: "INDEX % ON % (a)", key: "a"},
		{index: "UNIQUE INDEX % ON % (a) WHERE b IS NULL", key: "a", only: []rowlatch.Dialect{pg, lite}},
		{index: "UNIQUE INDEX % ON % (a, lower(b))", key: "a", only: []rowlatch.Dialect{pg, lite}},
		{index: "UNIQUE INDEX % ON % (a) INCLUDE (b)", key: "a", unique: true, only: []rowlatch.Dialect{pg}},
		{index: "UNIQUE INDEX % ON % (b(4))", key: "b", only: []rowlatch.Dialect{my}},
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		for i, c := range cases {
			if c.only != nil && !slices.Contains(c.only, db.Dialect) {
				continue
			}
			name := "t" + strconv.Itoa(i)
			db.Exec(t, "CREATE TABLE "+name+" (a INTEGER, b VARCHAR(20)"+c.constraint+")")
			if c.index != "" {
				db.Exec(t, "CREATE "+strings.Replace(c.index, "% ON %", name+"_index ON "+name, 1))
			}
			err := migrations.Verify(t.Context(), db.SQL, db.Dialect, rowlatch.Table{Name: name, Key: strings.Fields(c.key)})
			if c.unique != (err == nil) || err != nil && !strings.Contains(err.Error(), "is not unique") {
				t.Errorf("%+v: got %v", c, err)
			}
		}
	})
}

func TestVerifyListsEveryProblem(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		verify := func(table rowlatch.Table, opts ...migrations.Option) error {
			return migrations.Verify(t.Context(), db.SQL, db.Dialect, table, opts...)
		}
		wantError(t, verify(accounts), "rowlatch: accounts: the table does not exist")
		createAccounts(t, db, "medium INTEGER", "small SMALLINT", "note TEXT", "derived BIGINT GENERATED ALWAYS AS (balance + 1) STORED")
		must(t, verify(rowlatch.Table{Name: "accounts", Version: "medium", Token: "balance", Scope: []rowlatch.Clause{rowlatch.IsNull("note")}}))

		wantError(t, verify(rowlatch.Table{
			Name: "accounts", Key: []string{"uid"}, Version: "version", Token: "note",
			Scope: []rowlatch.Clause{rowlatch.IsNull("gone"), rowlatch.Any(rowlatch.Less("balance", rowlatch.Col("cap").Plus(1)))},
		}, migrations.VersionTrigger()),
			"rowlatch: accounts: column uid of Table.Key does not exist\n",
			"column version of Table.Version does not exist: add it with migrations.AddColumns",
			"column note of Table.Token has type text, expected BIGINT",
			"column gone of Table.Scope", "column cap of Table.Scope", "the version trigger")
		wantError(t, verify(rowlatch.Table{Name: "accounts", Version: "derived"}), "is generated")
		wantError(t, verify(rowlatch.Table{Schema: "nope", Name: "accounts"}), "nope.accounts: the table does not exist")
		if db.Dialect != rowlatch.SQLite { // all its integers have 64 bits
			wantError(t, verify(rowlatch.Table{Name: "accounts", Version: "small", Token: "medium"}), "has type smallint", "column medium of Table.Token has type int")
		}
		if db.Dialect == rowlatch.MySQL {
			db.Exec(t, `CREATE TABLE legacy (id BIGINT PRIMARY KEY) ENGINE=MyISAM`)
			wantError(t, verify(rowlatch.Table{Name: "legacy"}), "engine MyISAM has no transactions")
		}
	})
}
