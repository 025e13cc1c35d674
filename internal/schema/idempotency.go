package schema

import "github.com/rowlatch/rowlatch/internal/dialect"

// IdempotencyTable holds a row for each key of package idempotency.
const IdempotencyTable = "rowlatch_idempotency"

// Idempotency creates [IdempotencyTable].
//
// The scope and the key are bytes, so that no collation makes two of them
// equal. result is NULL until the work is complete. Both times are microseconds
// since 1970 by the database's clock.
func Idempotency(d *dialect.Dialect, schema string) Change {
	const index = IdempotencyTable + "_expires_at"
	table := d.Quote(schema, IdempotencyTable)
	postgres := []string{`CREATE TABLE IF NOT EXISTS ` + table + ` (
	scope         bytea NOT NULL,
	request_key   bytea NOT NULL,
	fingerprint   bytea NOT NULL,
	claim         bytea NOT NULL,
	claimed_until bigint NOT NULL,
	expires_at    bigint NOT NULL,
	result        bytea,
	PRIMARY KEY (scope, request_key)
)`,
		`CREATE INDEX IF NOT EXISTS ` + index + ` ON ` + table + ` (expires_at)`}
	mysql := []string{`CREATE TABLE IF NOT EXISTS ` + table + ` (
	scope         VARBINARY(255) NOT NULL,
	request_key   VARBINARY(255) NOT NULL,
	fingerprint   BINARY(32) NOT NULL,
	claim         BINARY(16) NOT NULL,
	claimed_until BIGINT NOT NULL,
	expires_at    BIGINT NOT NULL,
	result        MEDIUMBLOB,
	PRIMARY KEY (scope, request_key),
	KEY ` + index + ` (expires_at)
) ENGINE=InnoDB`}
	sqlite := []string{`CREATE TABLE IF NOT EXISTS ` + table + ` (
	scope         BLOB NOT NULL,
	request_key   BLOB NOT NULL,
	fingerprint   BLOB NOT NULL,
	claim         BLOB NOT NULL,
	claimed_until INTEGER NOT NULL,
	expires_at    INTEGER NOT NULL,
	result        BLOB,
	PRIMARY KEY (scope, request_key)
)`,
		`CREATE INDEX IF NOT EXISTS ` + d.Quote(schema, index) + ` ON ` + IdempotencyTable + ` (expires_at)`}
	return Change{
		Up:   dialect.Pick(d, postgres, mysql, sqlite),
		Down: []string{"DROP TABLE IF EXISTS " + table},
		Tables: []Table{{
			Name:    IdempotencyTable,
			Columns: []string{"scope", "request_key", "fingerprint", "claim", "claimed_until", "expires_at", "result"},
		}},
	}
}
