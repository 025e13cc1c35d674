package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

func TestMigrate(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		c := cli(db.DSN)
		contains(t, c.exits(t, exitNo, "migrate", "status"), "leases", "pending")
		contains(t, c.exits(t, exitFailed, "prune"), "rowlatch migrate up")
		contains(t, c.exits(t, 0, "migrate", "up"), "Applied 2 leases")
		contains(t, c.exits(t, 0, "migrate", "up", "--json"), `"applied": []`)
		if all := decode[map[string][]migrationReport](t, c, 0, "migrate", "status")["migrations"]; len(all) == 0 || all[0].AppliedAt.IsZero() {
			t.Errorf("status: %v", all)
		}
	})
}

func TestSchemaFlag(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		c, schema := cli(db.DSN), db.Schema(t)
		for _, args := range []string{"migrate up", "migrate status", "doctor", "prune"} {
			c.exits(t, 0, append(strings.Fields(args), "--schema", schema)...)
		}
		c.exits(t, exitNo, "migrate", "status")
		_, err := locker(t, db, lease.Config{Schema: schema}).Lock(t.Context(), "job")
		must(t, err)
		contains(t, c.exits(t, 0, "locks", "--schema", schema), "job")
		contains(t, c.exits(t, 0, "locks"), "leases are not listed")
		c.exits(t, 0, "break", "job", "--schema", schema)
	}, testdb.NotSQLite)
}

func TestMigrateSQLNeedsOnlyADialect(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		apply := func(flags ...string) {
			script := cli("").exits(t, 0, append([]string{"migrate", "sql", "--dialect", db.Dialect.String()}, flags...)...)
			for statement := range strings.SplitSeq(strings.TrimSuffix(script, ";\n"), ";\n") {
				_, err := db.SQL.ExecContext(t.Context(), statement)
				must(t, err)
			}
		}
		apply()
		cli(db.DSN).exits(t, 0, "migrate", "status")
		apply("--down")
		cli(db.DSN).exits(t, exitNo, "migrate", "status")
	})
}

func TestAddColumns(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		c, schema := cli(db.DSN), db.Schema(t)
		contains(t, c.exits(t, exitFailed, "add-columns", "order"), "order: the table does not exist")
		db.Exec(t, `CREATE TABLE `+schema+`."order" (id BIGINT PRIMARY KEY)`)
		db.Exec(t, `INSERT INTO `+schema+`."order" VALUES (1)`)
		contains(t, c.exits(t, 0, "add-columns", schema+".order", "--print"), "ALTER TABLE", "last_token")
		contains(t, c.exits(t, 0, "add-columns", schema+".order", "--no-token"), "Added column version")
		contains(t, c.exits(t, 0, "add-columns", "order", "--table-schema", schema, "--json"), "[\n    \"last_token\"\n  ]")
		contains(t, c.exits(t, 0, "add-columns", schema+".order"), "lacks nothing")
		if got := db.Int(t, `SELECT version + last_token FROM `+schema+`."order"`); got != 1 {
			t.Errorf("version + last_token = %d, want 1", got)
		}
	})
}

func TestGooseRunsTheFile(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		dir := t.TempDir()
		first := "-- +goose Up\nCREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT);\nINSERT INTO accounts VALUES (1, 5);\n"
		must(t, os.WriteFile(filepath.Join(dir, "00001_accounts.sql"), []byte(first), 0o600))
		contains(t, cli("").exits(t, 0, "add-columns", "accounts", "--trigger", "--dialect", db.Dialect.String(), "--goose", dir),
			"00002_rowlatch_columns_accounts.sql")

		dialect := map[rowlatch.Dialect]goose.Dialect{rowlatch.Postgres: goose.DialectPostgres, rowlatch.MySQL: goose.DialectMySQL, rowlatch.SQLite: goose.DialectSQLite3}
		provider, err := goose.NewProvider(dialect[db.Dialect], db.SQL, os.DirFS(dir))
		must(t, err)
		_, err = provider.Up(t.Context())
		must(t, err)
		db.Exec(t, `UPDATE accounts SET balance = 6`)
		if got := db.Int(t, `SELECT version FROM accounts`); got != 2 {
			t.Errorf("the trigger left the version at %d, want 2", got)
		}
		_, err = provider.Down(t.Context())
		must(t, err)
		db.Exec(t, `UPDATE accounts SET balance = 7`)
		contains(t, cli(db.DSN).exits(t, 0, "add-columns", "accounts", "--trigger"), "column version", "column last_token", "trigger")
	})
}

func TestGooseFileIsNeverOverwritten(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	write := func(code int, name, table string) {
		cli("").exits(t, code, "add-columns", table, "--dialect", "mysql", "--goose", filepath.Join(dir, name))
	}
	write(0, "7_a.sql", "first")
	write(exitFailed, "7_a.sql", "second")
	write(exitFailed, "007_b.sql", "second")
	write(exitUsage, "unnumbered.sql", "second")
	write(0, "", "a/b c")
	text, err := os.ReadFile(filepath.Join(dir, "7_a.sql"))
	must(t, err)
	contains(t, string(text), "`first`")
	if entries, _ := os.ReadDir(dir); len(entries) != 2 || entries[1].Name() != "8_rowlatch_columns_a_b_c.sql" {
		t.Errorf("files: %v", entries)
	}
}

func TestNextVersion(t *testing.T) {
	now := time.Date(2026, 3, 4, 5, 6, 59, 0, time.UTC)
	for want, taken := range map[string]map[int64]string{
		"20260304050659": {},
		"010":            {1: "001_a.sql", 9: "009_b.go"},
		"20260304050700": {1: "1_a.sql", 20260304050659: "20260304050659_b.sql"},
		"20300101000001": {20300101000000: "20300101000000_a.sql"},
	} {
		if got := nextVersion(taken, now); got != want {
			t.Errorf("after %v: %s, want %s", taken, got, want)
		}
	}
}
