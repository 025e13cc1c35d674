package dialect

// Postgres is PostgreSQL 15 and later.
var Postgres = &Dialect{
	ID: 1, Name: "PostgreSQL",
	names: names{QuoteMark: `"`, maxBytes: 63},

	NumberedArgs: true, TypedArgs: true, Arrays: true, TriggersSkip: true, Returning: true, OnConflict: true, RowLocks: true, ErrorsAbort: true,
	SharedAdvisoryLocks: true, TxAdvisoryLocks: true, Notifications: true,

	Now: "statement_timestamp()", TimeColumn: "{c}", Interval: " + {v}::bigint * interval '1 microsecond'",

	Clock:     "(extract(epoch FROM statement_timestamp()) * 1000000)::bigint",
	Timestamp: "statement_timestamp()",
	Micros:    "(extract(epoch FROM {c}) * 1000000)::bigint",
	ReadOnly:  "pg_is_in_recovery()",

	Locks:      [...]string{LockShared: " FOR SHARE", LockUpdate: " FOR NO KEY UPDATE", LockDelete: " FOR UPDATE"},
	SkipLocked: " SKIP LOCKED",

	RolledBack: func(Code, func(string, ...any) error) bool { return false }, // a savepoint can still save it
}

// ReservedKeys is the top twelve bits of the two-integer advisory keys that rowlatch
// keeps for itself. Those keys order waiters, and exclusion never rests on them.
const ReservedKeys = 0x726
