package schema

import "github.com/rowlatch/rowlatch/internal/dialect"

// HistoryTable holds the transitions that package statemachine records.
const HistoryTable = "rowlatch_transitions"

// History creates [HistoryTable].
//
// An entry is inserted while its row is locked, so the entries of one row are
// ordered by id. row_hash is the SHA-256 of row_key: a key may be longer than
// an index entry, and must not be compared by a collation.
func History(d *dialect.Dialect, schema string) Change {
	table := d.Quote(schema, HistoryTable)
	const index = HistoryTable + "_row"
	postgres := []string{`CREATE TABLE IF NOT EXISTS ` + table + ` (
	id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	table_name  text NOT NULL,
	column_name text NOT NULL,
	row_key     text NOT NULL,
	row_hash    bytea NOT NULL,
	from_state  text NOT NULL,
	to_state    text NOT NULL,
	created_at  timestamptz NOT NULL
)`, `CREATE INDEX IF NOT EXISTS ` + index + ` ON ` + table + ` (row_hash, table_name, id)`}
	mysql := []string{`CREATE TABLE IF NOT EXISTS ` + table + ` (
	id          BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
	table_name  VARCHAR(255) NOT NULL,
	column_name VARCHAR(64) NOT NULL,
	row_key     TEXT NOT NULL,
	row_hash    BINARY(32) NOT NULL,
	from_state  TEXT NOT NULL,
	to_state    TEXT NOT NULL,
	created_at  DATETIME(6) NOT NULL,
	KEY ` + index + ` (row_hash, table_name, id)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`}
	sqlite := []string{`CREATE TABLE IF NOT EXISTS ` + table + ` (
	id          INTEGER PRIMARY KEY AUTOINCREMENT,
	table_name  TEXT NOT NULL,
	column_name TEXT NOT NULL,
	row_key     TEXT NOT NULL,
	row_hash    BLOB NOT NULL,
	from_state  TEXT NOT NULL,
	to_state    TEXT NOT NULL,
	created_at  TEXT NOT NULL
)`, `CREATE INDEX IF NOT EXISTS ` + d.Quote(schema, index) + ` ON ` + HistoryTable + ` (row_hash, table_name, id)`}
	return Change{
		Up:   dialect.Pick(d, postgres, mysql, sqlite),
		Down: []string{`DROP TABLE IF EXISTS ` + table},
		Tables: []Table{{
			Name:    HistoryTable,
			Columns: []string{"id", "table_name", "column_name", "row_key", "row_hash", "from_state", "to_state", "created_at"},
		}},
	}
}
