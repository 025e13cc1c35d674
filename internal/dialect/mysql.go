package dialect

import (
	"strconv"
	"strings"
)

const mysqlClock = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"

// MySQL is MySQL 8.0, MariaDB 10.11 and later.
var MySQL = &Dialect{
	ID: 2, Name: "MySQL",
	names: names{QuoteMark: "`", maxRunes: 64, foldsColumns: true},

	TextAsBytes: true, UpdateLimit: true, AssignsInOrder: true, BulkSelect: true, LocksInUnion: true, CountsChanges: true, RowLocks: true, WritesPastSnapshot: true,

	Now: "NOW(6)", TimeColumn: "{c}", Interval: " + INTERVAL {v} MICROSECOND",
	SameZone: "TIMESTAMPDIFF(MINUTE, FROM_UNIXTIME({v}), {v}) = 0",
	Dual:     " FROM DUAL",

	ForceIndex: " FORCE INDEX ({c})",

	Clock:     mysqlClock,
	Timestamp: "UTC_TIMESTAMP(6)",
	Micros:    "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {c})",
	ReadOnly:  "(CONCAT(@@global.read_only) NOT IN ('0', 'OFF') OR CONCAT(@@global.innodb_read_only) NOT IN ('0', 'OFF'))",

	PacketLimit: "@@max_allowed_packet",

	BoundTx: "SET @rowlatch_idle = @@SESSION.wait_timeout, @rowlatch_wait = @@SESSION.innodb_lock_wait_timeout, " +
		"@rowlatch_table_wait = @@SESSION.lock_wait_timeout, SESSION wait_timeout = 5, SESSION innodb_lock_wait_timeout = 1, SESSION lock_wait_timeout = 1",
	UnboundTx: "SET SESSION wait_timeout = @rowlatch_idle, SESSION innodb_lock_wait_timeout = @rowlatch_wait, SESSION lock_wait_timeout = @rowlatch_table_wait",

	VariedTransactions: true, VariedReads: true, recognise: recogniseMySQL,
	Probes: []Probe{
		{SQL: `SHOW VARIABLES WHERE Variable_name IN ('version', 'version_comment', 'memsql_version', 'log_bin', 'binlog_format',
	'wsrep_on', 'wsrep_provider', 'wsrep_cluster_address', 'group_replication_group_name', 'group_replication_single_primary_mode',
	'sql_mode', 'timestamp', 'unique_checks', 'transaction_isolation', 'tx_isolation', 'system_versioning_asof', 'sql_if_exists',
	'wsrep_OSU_method', 'wsrep_osu_method', 'gtid_next', 'require_row_format', 'group_replication_consistency', 'sql_log_bin',
	'enforce_storage_engine', 'character_set_client', 'character_set_connection', 'character_set_results')`},
		// Only a LIMIT keeps sql_select_limit from cutting an answer short.
		{SQL: "SELECT 'sql_select_limit', CONCAT(@@sql_select_limit) UNION ALL SELECT 'clock', CONCAT(" + mysqlClock + ") " +
			"UNION ALL SELECT 'selected comment', CONCAT(@@version_comment) LIMIT 3"},
		{Name: "target", SQL: "SELECT DATABASE()", Needed: onVitess},
		{Name: "ddl_strategy", SQL: "SELECT @@ddl_strategy", Needed: onVitess},
		{Name: "unique_checks", SQL: "SELECT IF(@@unique_checks, 'ON', 'OFF')", Needed: onVitess}, // which SHOW leaves at the tablet's own
		{Prefix: keyspacePrefix, Extra: 2, SQL: "SHOW VSCHEMA KEYSPACES", Needed: func(vars map[string]string) bool { return Keyspace(vars["target"]) != "" }},
		{Name: "global wsrep_on", SQL: "SELECT CONCAT(@@global.wsrep_on) LIMIT 1", Needed: func(vars map[string]string) bool {
			return vars["wsrep_on"] == "OFF" && vars["wsrep_cluster_address"] != "" && strings.Contains(vars["version"], "MariaDB")
		}},
	},

	// MariaDB rejects FOR SHARE.
	Locks:      [...]string{LockShared: " LOCK IN SHARE MODE", LockUpdate: " FOR UPDATE", LockDelete: " FOR UPDATE"},
	SkipLocked: " SKIP LOCKED",

	RolledBack: func(c Code, query func(string, ...any) error) bool {
		const lockWaitTimeout = 1205
		var whole int64
		return c.MySQL == lockWaitTimeout && (query("SELECT @@innodb_rollback_on_timeout + 0", &whole) != nil || whole != 0)
	},
}

// mysqlRelatives are known by a word in their version or its comment.
var mysqlRelatives = []relative{
	{"tidb", "TiDB", noLocks}, // takes no lock for SKIP LOCKED or FOR SHARE
	{"oceanbase", "OceanBase", noLocks},
	{"-ndb-", "NDB Cluster", noLocks}, // each SQL node has named locks of its own
	{"mysql cluster", "NDB Cluster", noLocks},
	{"-tddl-", "PolarDB-X", noLocks},
	{"-pxc-", "PolarDB-X", noLocks},
	{"singlestore", "SingleStore", nothing},
	{"memsql", "SingleStore", nothing},
	{"dolt", "Dolt", nothing}, // merges two writes that both passed one guard
	{"doris", "Apache Doris", nothing},
	{"starrocks", "StarRocks", nothing},
	{"clickhouse", "ClickHouse", nothing},
}

func recogniseMySQL(vars map[string]string) Server {
	s := Server{Product: "MySQL", Oldest: [2]int{8, 0}, ShareLock: " FOR SHARE", TimeLimit: "max_execution_time"}
	mariaDB := strings.Contains(vars["version"], "MariaDB")
	if mariaDB {
		s = Server{
			Product: "MariaDB", Oldest: [2]int{10, 11}, StatementWaits: true,
			ShareLock: " LOCK IN SHARE MODE", TimeLimit: "max_statement_time", KeepInLists: ", in_predicate_conversion_threshold = 0",
		}
	}
	// Percona XtraDB Cluster has wsrep_on only as a session's variable, and a session can turn it off on any node.
	provider := vars["wsrep_provider"] != "" && !strings.EqualFold(vars["wsrep_provider"], "none")
	galera := vars["wsrep_on"] == "ON" && !strings.EqualFold(vars["wsrep_provider"], "none") ||
		provider && (!mariaDB || vars["wsrep_cluster_address"] != "")
	s.MultiPrimary, s.SilentAborts = galera, galera && mariaDB
	s.readGroup(vars)
	s.LogsStatements = vars["log_bin"] == "ON" && vars["binlog_format"] == "STATEMENT"

	// MariaDB can have a cluster's settings and be no part of one.
	global := vars["global wsrep_on"]
	s.refuse(galera && vars["wsrep_on"] == "OFF" && (!mariaDB || global == "ON" || global == "1"), forAll,
		"wsrep_on is off in this session, so its writes would reach no other node, and two nodes could both pass one guard", "wsrep_on=ON")
	method := vars["wsrep_osu_method"] + vars["wsrep_OSU_method"] // as MariaDB and Percona spell it
	s.refuse(galera && method == "RSU", forDDL, "wsrep_OSU_method=RSU would change one node, and record the migration on all", "wsrep_OSU_method=TOI")

	about := vars["version"] + " " + vars["version_comment"]
	if vars["memsql_version"] != "" {
		about += " memsql"
	}
	if onVitess(vars) {
		s.becomeVitess(vars)
	}
	s.readMySQLSettings(vars)
	if galera && strings.Contains(about, "XtraDB Cluster") {
		s.Product = "Percona XtraDB Cluster"
		return s
	}
	return s.orRelative(mysqlRelatives, about)
}

// LeastRowLimit is the lowest [Server.RowLimit] under which the probe's own answer is whole.
const LeastRowLimit = 32

func (s *Server) readMySQLSettings(vars map[string]string) {
	s.DirtyReads = vars["transaction_isolation"] == "READ-UNCOMMITTED" || vars["tx_isolation"] == "READ-UNCOMMITTED"
	if limit, err := strconv.ParseInt(vars["sql_select_limit"], 10, 64); err == nil { // the default does not fit
		s.RowLimit = limit
		s.refuse(limit < LeastRowLimit, forAll, "sql_select_limit hides rows from rowlatch's own queries", "sql_select_limit=DEFAULT")
	}
	// Two statements see the same microsecond only on a clock that has been stopped.
	s.refuse(vars["clock"] != "" && vars["clock"] == strings.Replace(vars["timestamp"], ".", "", 1), forAll,
		"the variable timestamp has stopped the session's clock", "timestamp=DEFAULT")
	s.refuse(strings.Contains(vars["sql_mode"], "EMPTY_STRING_IS_NULL"), forAll,
		"sql_mode has EMPTY_STRING_IS_NULL, which stores NULL in place of an empty string", "an sql_mode without it")
	next := vars["gtid_next"]
	s.refuse(next != "" && next != "ANONYMOUS" && !strings.HasPrefix(next, "AUTOMATIC"), forAll,
		"gtid_next names a transaction, so the server may skip a write and report success", "gtid_next='AUTOMATIC'")
	s.refuse(vars["require_row_format"] == "ON", forAll, "require_row_format allows no write in SQL", "require_row_format=0")

	client, results := vars["character_set_client"], vars["character_set_results"]
	s.refuse(client != vars["character_set_connection"], forAll,
		"character_set_client is not character_set_connection, so the server would alter the bytes that it is sent", "only charset or collation")
	s.refuse(results != client && results != "" && results != "binary" && (results != "utf8mb4" || !strings.HasPrefix(client, "utf8")), forWrites,
		"character_set_results is not character_set_client, so text that is read and written back would change", "only charset or collation")
	s.refuse(vars["unique_checks"] == "OFF", forWrites, "unique_checks is off, so a unique key may let a duplicate in", "unique_checks=1")
	s.refuse(vars["system_versioning_asof"] != "" && vars["system_versioning_asof"] != "DEFAULT", forWrites,
		"system_versioning_asof makes reads show the past", "system_versioning_asof=DEFAULT")

	s.refuse(vars["enforce_storage_engine"] != "" && vars["enforce_storage_engine"] != "InnoDB", forDDL,
		"enforce_storage_engine would keep rowlatch's tables out of InnoDB", "enforce_storage_engine=InnoDB")
	s.refuse(vars["sql_if_exists"] == "ON", forDDL, "sql_if_exists makes DDL skip a missing table, and fail on one that exists", "sql_if_exists=0")
}
