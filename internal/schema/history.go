package schema

import "github.com/rowlatch/rowlatch/internal/dialect"

// HistoryTable holds the transitions that package statemachine records.
const HistoryTable = "rowlatch_transitions"

// History creates [HistoryTable].
//
// An entry is inserted while its row is locked, so the entries of one row are
// ordered by id. row_hash is the SHA-256 of row_key: a key may be longer than
// an index entry, and must not be compared by a collation.
func History(d *dialect.Dialect, schema string) (c Change) {
	type layout struct{ id, table, column, text, hash, time, options string }
	l := dialect.Pick(d,
		layout{"bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "text", "text", "text", "bytea", "timestamptz", ""},
		layout{"BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY", "VARCHAR(255)", "VARCHAR(64)", "TEXT", "BINARY(32)", "DATETIME(6)",
			" ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"},
		layout{"INTEGER PRIMARY KEY AUTOINCREMENT", "TEXT", "TEXT", "TEXT", "BLOB", "TEXT", ""})
	c.createIndexed(d, schema, HistoryTable, `
	id          `+l.id+`,
	table_name  `+l.table+` NOT NULL,
	column_name `+l.column+` NOT NULL,
	row_key     `+l.text+` NOT NULL,
	row_hash    `+l.hash+` NOT NULL,
	from_state  `+l.text+` NOT NULL,
	to_state    `+l.text+` NOT NULL,
	created_at  `+l.time+` NOT NULL`, l.options, HistoryTable+"_row", "(row_hash, table_name, id)")
	return c
}
