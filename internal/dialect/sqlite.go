package dialect

// SQLite is SQLite 3.
var SQLite = &Dialect{
	ID: 3, Name: "SQLite",
	// In double quotes, a misspelt column would be read as a string and let a guard match.
	names: names{QuoteMark: "`", foldsColumns: true},

	TimeAsText: true, Untyped: true, FloatDecimals: true, TriggersSkip: true, Returning: true, OnConflict: true, InProcess: true,

	Abort: "OR ABORT ",

	// Times are computed as day numbers. The second form of a column is what
	// time.Time.String writes, the driver's default: "2006-01-02 15:04:05.9 -0700 MST".
	Now: "julianday('now')", Interval: " + {v} / 86400000000.0",
	TimeColumn: "COALESCE(julianday({c}, 'auto'), julianday(substr({c}, 1, 19 + instr(substr({c}, 20), ' ') + 3) || ':' || " +
		"substr({c}, 19 + instr(substr({c}, 20), ' ') + 4, 2)))",

	Clock:     "(CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000)",
	Timestamp: "strftime('%Y-%m-%d %H:%M:%f', 'now')",
	Micros:    "(strftime('%s', {c}) * 1000000 + substr({c}, 21) * 1000)",

	// Unlike a SELECT, this leaves a deferred transaction able to wait for the write lock.
	Probes: []Probe{{Name: "journal_mode", SQL: "PRAGMA journal_mode"}},
	recognise: func(vars map[string]string) Server {
		s := Server{Product: "SQLite"}
		s.refuse(vars["journal_mode"] == "off", forAll, "journal_mode is OFF, so a rollback may leave its writes behind", "_pragma=journal_mode(WAL)")
		return s
	},

	// ON CONFLICT ROLLBACK and RAISE(ROLLBACK) give the same codes as what spares
	// the transaction. BEGIN succeeds only if it is gone.
	RolledBack: func(c Code, query func(string, ...any) error) bool {
		return c.SQLite&0xff == sqliteConstraint && !IsBadSQLiteStatement(query("BEGIN"))
	},
}

// SQLite's primary result codes.
const (
	sqliteError      = 1
	sqliteBusy       = 5
	sqliteLocked     = 6
	sqliteNoMemory   = 7
	sqliteReadOnly   = 8
	sqliteInterrupt  = 9
	sqliteIO         = 10
	sqliteFull       = 13
	sqliteConstraint = 19
)

// IsBadSQLiteStatement reports whether SQLite has refused a statement for what it says, and not for a lock or a fault.
func IsBadSQLiteStatement(err error) bool { return CodeOf(err).SQLite == sqliteError }
