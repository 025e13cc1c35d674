package schema

import "github.com/rowlatch/rowlatch/internal/dialect"

// LimitsTable holds a row for each key of package ratelimit that has been used lately.
const LimitsTable = "rowlatch_limits"

// Limits creates [LimitsTable]. docs/rate-limits.md describes its columns.
//
// The key is bytes, so that no collation makes two of them equal. The free space in each
// of PostgreSQL's pages lets a decision change its row without touching the indexes.
func Limits(d *dialect.Dialect, schema string) (c Change) {
	type layout struct{ key, options string }
	l := dialect.Pick(d,
		layout{"BYTEA", " WITH (fillfactor = 50)"},
		layout{"VARBINARY(512)", " ENGINE = InnoDB ROW_FORMAT = DYNAMIC"},
		layout{"BLOB", " WITHOUT ROWID"})
	c.createIndexed(d, schema, LimitsTable, `
	limit_key `+l.key+` NOT NULL,
	rate BIGINT NOT NULL DEFAULT 0,
	burst BIGINT NOT NULL DEFAULT 0,
	period_ns BIGINT NOT NULL DEFAULT 1,
	used BIGINT NOT NULL DEFAULT 0,
	progress BIGINT NOT NULL DEFAULT 0,
	taken BIGINT NOT NULL DEFAULT 0,
	decided_at BIGINT NOT NULL DEFAULT 0,
	expires_at BIGINT NOT NULL,
	PRIMARY KEY (limit_key)`, l.options, LimitsTable+"_expires_at", "(expires_at)")
	return c
}
