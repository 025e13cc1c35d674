package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dedicated"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// settings are a server's, by name and in lower case. One that it lacks is empty.
// They are those that the library does not ask for: it works under all of them.
type settings map[string]string

// facts are what the library knows of a server, and its other settings.
type facts struct {
	dialect.Server
	readOnly bool
	settings settings
}

const (
	postgresSettings = `SELECT name, setting FROM pg_settings WHERE name IN ('server_version', 'fsync', 'full_page_writes',
	'synchronous_commit', 'synchronous_standby_names', 'transaction_read_only')
UNION ALL SELECT 'standbys', count(*)::text FROM pg_stat_replication`

	mysqlSettings = `SHOW VARIABLES WHERE Variable_name IN ('version', 'transaction_read_only', 'tx_read_only',
	'innodb_flush_log_at_trx_commit', 'log_bin', 'sync_binlog')`

	sqliteSettings = `SELECT 'version', sqlite_version()
UNION ALL SELECT 'journal_mode', journal_mode FROM pragma_journal_mode
UNION ALL SELECT 'synchronous', synchronous FROM pragma_synchronous`
)

func (d *doctor) checkServer(ctx context.Context) (err error) {
	h := d.handle()
	var f facts
	if f.Server, err = h.Server(ctx); err != nil {
		return err
	}
	if refusal := f.CheckDDL(); refusal != nil {
		check, fix := "settings", "Change the setting in the DSN, or on the server."
		if !f.HasRefusals() {
			check, fix = "version", "Connect to another server: every call is refused on this one."
		}
		d.add(finding{check, problem, plainMessage(refusal.Error()), fix})
		return nil
	}
	if refusal := f.CheckLocks(); refusal != nil {
		d.add(finding{"version", warning, plainMessage(refusal.Error()), "Do without lease, advisory and pessimistic, which are refused."})
	}
	if test := h.Dialect().ReadOnly; test != "" {
		if f.readOnly, err = d.ask(ctx, "SELECT "+test); err != nil {
			return err
		}
	}
	if f.settings, err = conn.Variables(ctx, h, stmt.Text(dialect.Pick(h.Dialect(), postgresSettings, mysqlSettings, sqliteSettings))); err != nil {
		return err
	}
	for name, value := range f.settings {
		f.settings[name] = strings.ToLower(value)
	}
	dialect.Pick(h.Dialect(),
		func() { d.add(judgePostgres(f)...); d.try("pooler", d.checkPooler(ctx)) },
		func() { d.add(judgeMySQL(f)...); d.try("group", d.checkGroup(ctx, f.Server)) },
		func() { d.add(judgeSQLite(f.settings)...) })()
	return nil
}

func (d *doctor) checkPooler(ctx context.Context) error {
	session, err := dedicated.Open(ctx, d.handle(), false)
	if err != nil {
		return err
	}
	defer session.Close()
	pooled, err := session.Pooled(ctx)
	switch {
	case err != nil && !errors.Is(err, errors.ErrUnsupported):
		return err
	case err != nil:
	case pooled:
		d.add(finding{"pooler", warning, "a pooler stands in front of the server, so lease waiters poll, and advisory session locks are refused by default",
			"Use lease or advisory.LockTx, or give advisory a direct connection; in session mode, set advisory.Config.DirectSession. " +
				"Unless the pooler tracks prepared statements, as PgBouncer does by default from 1.24, pgx needs default_query_exec_mode=cache_describe."})
	default:
		d.add(finding{"pooler", fine, "none, the connection is direct", ""})
	}
	return nil
}

// judgeVersion compares the first two numbers of version. A relative's say nothing about it.
func judgeVersion(server dialect.Server, version string) []finding {
	if server.IsRelative() {
		return nil
	}
	var got [2]int
	_, _ = fmt.Sscanf(version, "%d.%d", &got[0], &got[1]) // a number that is missing counts as 0
	if slices.Compare(got[:], server.Oldest[:]) < 0 {
		return []finding{{"version", problem, server.Product + " " + version + " is not supported",
			fmt.Sprintf("Upgrade to %s %d.%d or later.", server.Product, server.Oldest[0], server.Oldest[1])}}
	}
	return []finding{{"version", fine, server.Product + " " + version, ""}}
}

func judgeStandby(f facts) finding {
	switch {
	case f.readOnly:
		return finding{"standby", problem, "the server is a standby or read-only, so writes fail and locks are refused", "Connect to the primary."}
	case f.settings["transaction_read_only"] == "on" || f.settings["tx_read_only"] == "on":
		return finding{"standby", problem, "this session's transactions are read-only, so writes fail", "Connect with a session that may write."}
	}
	return finding{"standby", fine, "no, the server takes writes", ""}
}

// durability gathers the settings that could lose a commit.
type durability []finding

func (d *durability) when(bad bool, detail, fix string) {
	if bad {
		*d = append(*d, finding{"durability", warning, detail, fix})
	}
}

func (d durability) findings() []finding {
	if len(d) == 0 {
		return []finding{{"durability", fine, "a commit is on disk before it is acknowledged", ""}}
	}
	return d
}

func judgePostgres(f facts) []finding {
	s := f.settings
	var d durability
	d.when(s["fsync"] == "off", "fsync is off: a power cut can corrupt the database", "Set fsync = on, unless the data is disposable.")
	d.when(s["full_page_writes"] == "off", "full_page_writes is off: a power cut can leave torn pages",
		"Set full_page_writes = on, unless the storage writes pages atomically.")
	d.when(s["synchronous_commit"] == "off", "synchronous_commit is off: a crash can lose acknowledged writes",
		"Set synchronous_commit = on for this account or database.")
	d.when(s["standbys"] != "0" && !f.readOnly && (s["synchronous_standby_names"] == "" || s["synchronous_commit"] == "local"),
		"replication is asynchronous: a failover can lose acknowledged writes and leases",
		"Set synchronous_standby_names and synchronous_commit = on, or accept that, and guard every write made under a lease.")
	return slices.Concat(judgeVersion(f.Server, s["server_version"]), []finding{judgeStandby(f)}, d.findings())
}

func judgeMySQL(f facts) []finding {
	s := f.settings
	number, _, _ := strings.Cut(s["version"], "-mariadb")
	findings := append(judgeVersion(f.Server, number), judgeStandby(f), judgeCluster(f.Server))
	if f.LogsStatements {
		findings = append(findings, finding{"binlog", warning, "binlog_format is STATEMENT, so leases are refused, and so are writes in a transaction of yours below REPEATABLE READ",
			"Set binlog_format to ROW or MIXED."})
	}
	var d durability
	flush := s["innodb_flush_log_at_trx_commit"]
	d.when(flush == "0" || flush == "2", "innodb_flush_log_at_trx_commit is "+flush+": a crash can lose acknowledged writes and leases",
		"Set innodb_flush_log_at_trx_commit = 1.")
	d.when(s["log_bin"] == "on" && s["sync_binlog"] != "1", "sync_binlog is "+s["sync_binlog"]+": after a crash, replicas can lack acknowledged writes",
		"Set sync_binlog = 1.")
	return append(findings, d.findings()...)
}

func judgeCluster(server dialect.Server) finding {
	if !server.MultiPrimary {
		return finding{"multi-primary", fine, "no", ""}
	}
	fix := "Rely on version, token and status guards. docs/guarantees.md lists what holds on a cluster."
	if server.SilentAborts {
		fix += " A transaction that InTx did not begin is refused unless the DSN has interpolateParams=true."
	}
	return finding{"multi-primary", warning, "row locks and named locks are local to each node of this cluster, and mechanisms that need them are refused", fix}
}

func judgeSQLite(s settings) []finding {
	journal := finding{"journal", fine, "write-ahead log", ""}
	if s["journal_mode"] != "wal" {
		journal = finding{"journal", warning, "journal_mode is " + s["journal_mode"] + ": a reader holds up every writer, lease renewal too", "Run PRAGMA journal_mode = WAL once."}
	}
	var d durability
	d.when(s["synchronous"] == "0" || s["synchronous"] == "1", "synchronous is below FULL: a power cut can lose acknowledged writes",
		"Put _pragma=synchronous(FULL) in the DSN.")
	return append([]finding{{"version", fine, "SQLite " + s["version"] + ", as built into this command", ""}, journal}, d.findings()...)
}
