package schema

import "github.com/rowlatch/rowlatch/internal/dialect"

// TicksTable holds the last tick that has succeeded, for each name of a scheduled job. Nothing prunes it.
const TicksTable = "rowlatch_ticks"

// Ticks creates [TicksTable]. A name is bytes, as in [LeasesTable], and times are microseconds since 1970.
func Ticks(d *dialect.Dialect, schema string) (c Change) {
	type layout struct{ name, options string }
	l := dialect.Pick(d,
		layout{"BYTEA", ""},
		layout{"VARBINARY(1024)", " ENGINE = InnoDB ROW_FORMAT = DYNAMIC"},
		layout{"BLOB", " WITHOUT ROWID"})
	c.create(d, schema, TicksTable, `
	name `+l.name+` NOT NULL,
	tick BIGINT NOT NULL,
	finished_at BIGINT NOT NULL,
	PRIMARY KEY (name)`, l.options)
	return c
}
