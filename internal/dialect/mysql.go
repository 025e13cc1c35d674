package dialect

import "strings"

// MySQL is MySQL 8.0, MariaDB 10.11 and later.
var MySQL = &Dialect{
	ID: 2, Name: "MySQL",
	names: names{QuoteMark: "`", maxRunes: 64, foldsColumns: true},

	TextAsBytes: true, UpdateLimit: true, AssignsInOrder: true, BulkSelect: true, CountsChanges: true, RowLocks: true, WritesPastSnapshot: true,

	Now: "NOW(6)", TimeColumn: "{c}", Interval: " + INTERVAL {v} MICROSECOND",
	SameZone: "TIMESTAMPDIFF(MINUTE, FROM_UNIXTIME({v}), {v}) = 0",
	Dual:     " FROM DUAL",

	Clock:     "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))",
	Timestamp: "UTC_TIMESTAMP(6)",
	Micros:    "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {c})",
	ReadOnly:  "(CONCAT(@@global.read_only) NOT IN ('0', 'OFF') OR CONCAT(@@global.innodb_read_only) NOT IN ('0', 'OFF'))",
	ProbeSQL: `SHOW GLOBAL VARIABLES WHERE Variable_name IN
	('version', 'wsrep_on', 'group_replication_group_name', 'group_replication_single_primary_mode')`,

	// MariaDB rejects FOR SHARE.
	Locks:      [...]string{LockShared: " LOCK IN SHARE MODE", LockUpdate: " FOR UPDATE", LockDelete: " FOR UPDATE"},
	SkipLocked: " SKIP LOCKED",

	RolledBack: func(c Code, query func(string, ...any) error) bool {
		const lockWaitTimeout = 1205
		var whole int64
		return c.MySQL == lockWaitTimeout && (query("SELECT @@innodb_rollback_on_timeout + 0", &whole) != nil || whole != 0)
	},
}

// Server is what the MySQL dialect leaves open about a server. It is zero in the other dialects.
type Server struct {
	Product string
	Oldest  [2]int // the oldest version of the product that is supported

	MultiPrimary bool // as on Galera, row locks and named locks are local to a node
	SilentAborts bool // the server can roll a transaction back and report nothing
	// StatementWaits: a statement can bound its own waits for locks, with WAIT or SET
	// STATEMENT, and GET_LOCK takes fractions. Otherwise it has MAX_EXECUTION_TIME.
	StatementWaits bool

	ShareLock   string // the spelling of a shared row lock that takes NOWAIT
	TimeLimit   string // the session variable that bounds a statement's time
	KeepInLists string // continues a SET, and stops long IN lists from becoming joins, which may scan
}

// Recognise describes the server that answered [Dialect.ProbeSQL] with vars.
func Recognise(vars map[string]string) Server {
	multiPrimary := vars["wsrep_on"] == "ON" ||
		vars["group_replication_group_name"] != "" && vars["group_replication_single_primary_mode"] == "OFF"
	if strings.Contains(vars["version"], "MariaDB") {
		return Server{
			Product: "MariaDB", Oldest: [2]int{10, 11}, MultiPrimary: multiPrimary, SilentAborts: multiPrimary, StatementWaits: true,
			ShareLock: " LOCK IN SHARE MODE", TimeLimit: "max_statement_time", KeepInLists: ", in_predicate_conversion_threshold = 0",
		}
	}
	return Server{Product: "MySQL", Oldest: [2]int{8, 0}, MultiPrimary: multiPrimary, ShareLock: " FOR SHARE", TimeLimit: "max_execution_time"}
}
