package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func examine(t *testing.T, c cli, code int, args ...string) []finding {
	t.Helper()
	return decode[struct{ Findings []finding }](t, c, code, append([]string{"doctor"}, args...)...).Findings
}

// found returns the finding with the check, the status and the words in its detail.
func found(t *testing.T, findings []finding, check string, s status, words string) finding {
	t.Helper()
	i := slices.IndexFunc(findings, func(f finding) bool {
		return f.Check == check && f.Status == s && strings.Contains(f.Detail, words) && (f.Fix == "") == (s == fine)
	})
	if i < 0 {
		t.Fatalf("no %s of %s with %q in %q", s, check, words, findings)
	}
	return findings[i]
}

func TestDoctorsAdviceWorks(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		c := cli(db.DSN)
		db.Exec(t, `CREATE TABLE accounts (id BIGINT PRIMARY KEY, name VARCHAR(20), small SMALLINT)`)
		flags := []string{"--table", "accounts", "--trigger"}
		findings := examine(t, c, exitNo, flags...)
		found(t, findings, "version", fine, ".")
		switch db.Server {
		case testdb.PgBouncer:
			found(t, findings, "pooler", warning, "advisory")
		case testdb.Postgres:
			found(t, findings, "pooler", fine, "direct")
		case testdb.MySQL, testdb.MariaDB:
			found(t, findings, "multi-primary", fine, "no")
		}
		c.exits(t, exitNo, "migrate", "status") // it has changed nothing
		for _, f := range []finding{
			found(t, findings, "tables", problem, "rowlatch_leases"),
			found(t, findings, "table accounts", problem, "no version column"),
			found(t, findings, "table accounts", warning, "no token column"),
			found(t, findings, "table accounts", problem, "trigger"),
		} {
			c.exits(t, 0, strings.Fields(strings.Split(f.Fix, "`")[1])[1:]...)
		}
		findings = examine(t, c, 0, flags...)
		found(t, findings, "table accounts", fine, "in order")
		found(t, findings, "grants", fine, "can use")

		db.Exec(t, `ALTER TABLE rowlatch_leases DROP COLUMN metadata`)
		findings = examine(t, c, exitNo, "--table", "accounts", "--table", "nope", "--key", "name", "--token-column", "fence", "--version-column", "small")
		found(t, findings, "tables", problem, "lacks the columns metadata")
		found(t, findings, "table nope", problem, "does not exist")
		found(t, findings, "table accounts", problem, "not unique")
		if db.Dialect != rowlatch.SQLite { // where every integer has 64 bits
			found(t, findings, "table accounts", problem, "has type smallint")
		}
		found(t, findings, "table accounts", problem, "no token column fence")
	})
}

func TestDoctorOnlyWarnsOfTheTablesOfLimitsAndTicks(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		c := migrated(t, db)
		db.Exec(t, `DROP TABLE rowlatch_limits`)
		db.Exec(t, `DROP TABLE rowlatch_ticks`)
		db.Exec(t, `DELETE FROM rowlatch_migrations WHERE version_id > 3`)
		fix := found(t, examine(t, c, 0), "tables", warning, "rowlatch_limits, rowlatch_ticks").Fix
		contains(t, fix, "Only rate limits and scheduled jobs")
		contains(t, c.exits(t, 0, strings.Fields(strings.Split(fix, "`")[1])[1:]...), "Applied 4 limits", "Applied 5 ticks")
		found(t, examine(t, c, 0), "tables", fine, "are there")
	})
}

func TestDoctorFindsAnOwnTableWithoutTransactions(t *testing.T) {
	db := testdb.New(t, "mysql/sql")
	c := migrated(t, db)
	db.Exec(t, `ALTER TABLE rowlatch_limits ENGINE = MyISAM`)
	db.Exec(t, found(t, examine(t, c, exitNo), "tables", problem, "rowlatch_limits has the engine MyISAM").Fix)
	found(t, examine(t, c, 0), "tables", fine, "are there")
}

func TestDoctorSeesSessionSettings(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.Target) {
		migrated(t, db)
		if db.Dialect == rowlatch.SQLite {
			c := cli(db.Database + "?_pragma=synchronous(OFF)")
			contains(t, c.exits(t, 0, "doctor"), "warning  durability: synchronous is below FULL", "-> Put")
			c.exits(t, exitNo, "doctor", "--strict")
			return
		}
		if db.Dialect == rowlatch.MySQL {
			c := cli(db.DSNWith(t, testdb.Param("autocommit", "0"), testdb.Param("completion_type", "CHAIN"), testdb.Param("sql_safe_updates", "1")))
			c.exits(t, 0, "doctor") // the library works under these
			c.exits(t, 0, "prune")
			readOnly := map[string]string{testdb.MySQL: "transaction_read_only", testdb.MariaDB: "tx_read_only"}[db.Server]
			found(t, examine(t, cli(db.DSNWith(t, testdb.Param(readOnly, "1"))), exitNo), "standby", problem, "read-only")
			return
		}
		findings := examine(t, cli(db.DSNWith(t, testdb.Param("synchronous_commit", "off"), testdb.Param("default_transaction_read_only", "on"))), exitNo)
		found(t, findings, "durability", warning, "synchronous_commit")
		found(t, findings, "standby", problem, "read-only")
		found(t, findings, "grants", fine, "can use")
	}, testdb.Direct)
}

func TestDoctorNamesARefusedSetting(t *testing.T) {
	db := testdb.New(t, "mariadb/sql")
	migrated(t, db)
	for name, value := range map[string]string{"unique_checks": "0", "sql_if_exists": "1"} {
		found(t, examine(t, cli(db.DSNWith(t, testdb.Param(name, value))), exitNo), "settings", problem, name)
	}
}

func TestDoctorOnARelative(t *testing.T) {
	db := testdb.New(t, "postgres/sql")
	migrated(t, db)
	c := cli(db.DSNWith(t, testdb.Param("search_path", "public,pg_catalog")))
	imitate := func(version string) {
		db.Exec(t, `CREATE OR REPLACE FUNCTION public.version() RETURNS text LANGUAGE sql RETURN '`+version+`'`)
	}
	imitate("CockroachDB CCL v25.1.0")
	found(t, examine(t, c, 0), "version", warning, "CockroachDB, whose locks")
	contains(t, c.exits(t, exitFailed, "run", "job", "--", os.Args[0]), "CockroachDB")
	imitate("PostgreSQL 8.0.2 on i686-pc-linux-gnu, Redshift 1.0")
	found(t, examine(t, c, exitNo), "version", problem, "Redshift")
}

// These are settings that a shared server cannot be given.
func TestJudgements(t *testing.T) {
	postgres := dialect.Postgres.Recognise(nil)
	findings := judgePostgres(facts{postgres, true, settings{"server_version": "14.9 (debian)", "fsync": "off", "full_page_writes": "off"}})
	found(t, findings, "version", problem, "14.9")
	found(t, findings, "standby", problem, "is a standby")
	found(t, findings, "durability", warning, "fsync")
	found(t, findings, "durability", warning, "full_page_writes")

	findings = judgePostgres(facts{postgres, false, settings{"server_version": "19beta1", "standbys": "1"}})
	found(t, findings, "version", fine, "19beta1")
	found(t, findings, "durability", warning, "asynchronous")
	found(t, judgePostgres(facts{postgres, false, settings{"standbys": "1", "synchronous_standby_names": "*"}}), "durability", fine, "on disk")

	galera := dialect.MySQL.Recognise(map[string]string{"version": "MariaDB", "wsrep_on": "ON"})
	findings = judgeMySQL(facts{galera, true, settings{"version": "10.6.2-mariadb", "innodb_flush_log_at_trx_commit": "2", "log_bin": "on", "sync_binlog": "0"}})
	found(t, findings, "version", problem, "MariaDB 10.6.2")
	found(t, findings, "standby", problem, "read-only")
	contains(t, found(t, findings, "multi-primary", warning, "local to each node").Fix, "interpolateParams")
	found(t, findings, "durability", warning, "innodb_flush_log_at_trx_commit is 2")
	found(t, findings, "durability", warning, "sync_binlog is 0")

	findings = judgeMySQL(facts{dialect.MySQL.Recognise(map[string]string{"log_bin": "ON", "binlog_format": "STATEMENT"}), false, settings{"version": "5.7.44-log"}})
	found(t, findings, "version", problem, "5.7")
	found(t, findings, "binlog", warning, "STATEMENT")
	found(t, judgeSQLite(settings{"journal_mode": "delete"}), "journal", warning, "delete")
}
