package dialect

import (
	"regexp"
	"strings"
)

// Postgres is PostgreSQL 15 and later.
var Postgres = &Dialect{
	ID: 1, Name: "PostgreSQL",
	names: names{QuoteMark: `"`, maxBytes: 63},

	NumberedArgs: true, TypedArgs: true, Arrays: true, TriggersSkip: true, Returning: true, OnConflict: true, RowLocks: true, ErrorsAbort: true,
	SharedAdvisoryLocks: true, TxAdvisoryLocks: true, Notifications: true, WritesInWith: true,

	Now: "statement_timestamp()", TimeColumn: "{c}", Interval: " + {v}::bigint * interval '1 microsecond'",

	Clock:     "(extract(epoch FROM statement_timestamp()) * 1000000)::bigint",
	Timestamp: "statement_timestamp()",
	Micros:    "(extract(epoch FROM {c}) * 1000000)::bigint",
	ReadOnly:  "pg_is_in_recovery()",

	// Where it expects fewer rows than the limit, as without statistics, the planner would read the whole range and sort it.
	FirstRows: " LIMIT (SELECT {v})",

	BoundWaits: "SELECT set_config('lock_timeout', {v}::text, true)",
	BoundTx:    "SELECT set_config('lock_timeout', '1s', true), set_config('idle_in_transaction_session_timeout', '5s', true)",

	CancelsStandbyWait: true, recognise: recognisePostgres,
	Probes: []Probe{
		{Name: "version", SQL: "SELECT version()"},
		{SQL: `SELECT 'extension ' || extname::text, extversion FROM pg_catalog.pg_extension
	UNION ALL SELECT 'bytea_output', current_setting('bytea_output', true) UNION ALL SELECT 'array_nulls', current_setting('array_nulls', true)
	UNION ALL SELECT 'extra_float_digits', current_setting('extra_float_digits', true)`},
	},

	Locks:      [...]string{LockShared: " FOR SHARE", LockUpdate: " FOR NO KEY UPDATE", LockDelete: " FOR UPDATE"},
	SkipLocked: " SKIP LOCKED",

	RolledBack: func(Code, func(string, ...any) error) bool { return false }, // a savepoint can still save it
}

// DurableCommit is the synchronous_commit that waits for the disk and for any
// synchronous standby, or the session's own if that is stronger.
const DurableCommit = `CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END`

// ReservedKeys is the top twelve bits of the two-integer advisory keys that rowlatch
// keeps for itself. Those keys order waiters, and exclusion never rests on them.
const ReservedKeys = 0x726

// postgresRelatives are known by a word in their version.
var postgresRelatives = []relative{
	{"cockroachdb", "CockroachDB", noLocks}, // its advisory locks exclude nobody, and its row locks can vanish
	{"-yb-", "YugabyteDB", noLocks},
	{"opengauss", "openGauss", noLocks},
	{"postgres-xl", "Postgres-XL", noLocks},
	{"greenplum", "Greenplum", noLocks},
	{"cloudberry", "Cloudberry", noLocks},
	{"redshift", "Redshift", nothing}, // does not enforce unique keys
	{"yellowbrick", "Yellowbrick", nothing},
	{"materialize", "Materialize", nothing},
	{"risingwave", "RisingWave", nothing},
	{"cratedb", "CrateDB", nothing},
	{"questdb", "QuestDB", nothing},
}

// spreading lists the extensions that spread a database over several servers which take writes.
var spreading = []relative{{"citus", "Citus", noLocks}, {"bdr", "EDB Postgres Distributed", noLocks}, {"spock", "pgEdge", noLocks}, {"pgactive", "pgactive", noLocks}}

// bareVersion matches the version of an imitation. Every build of PostgreSQL goes on to name its platform.
var bareVersion = regexp.MustCompile(`^PostgreSQL [\d.]+$`)

var (
	bytesTrial = Trial{
		SQL: "SELECT CASE WHEN ($1::bytea[])[1] IS NULL THEN 'ok'::bytea END", Args: []any{[][]byte{nil}},
		Passes: func(v any) bool { b, _ := v.([]byte); return string(b) == "ok" }, Unreadable: "invalid hex format",
		from: forAll, setting: "bytea_output=escape or array_nulls=off", fix: "bytea_output=hex and array_nulls=on",
	}
	floatTrial = Trial{
		SQL: "SELECT 0.123456789012345::float8", Passes: func(v any) bool { return v == 0.123456789012345 },
		from: forWrites, setting: "a negative extra_float_digits, which rounds what is read", fix: "extra_float_digits=1",
	}
)

func recognisePostgres(vars map[string]string) Server {
	s := Server{Product: "PostgreSQL", Oldest: [2]int{15, 0}}
	if bareVersion.MatchString(vars["version"]) {
		s.become(relative{product: "Aurora DSQL, Spanner or another imitation of PostgreSQL", fit: nothing})
	}
	for _, r := range spreading {
		if _, installed := vars["extension "+r.word]; installed {
			s.become(r)
		}
	}
	if vars["bytea_output"] == "escape" || vars["array_nulls"] == "off" {
		s.Trials = append(s.Trials, bytesTrial)
	}
	if strings.HasPrefix(vars["extra_float_digits"], "-") { // at 0, every decimal that a float can hold still comes back
		s.Trials = append(s.Trials, floatTrial)
	}
	return s.orRelative(postgresRelatives, vars["version"])
}
