package schema

import "github.com/rowlatch/rowlatch/internal/dialect"

// IdempotencyTable holds a row for each key of package idempotency.
const IdempotencyTable = "rowlatch_idempotency"

// Idempotency creates [IdempotencyTable].
//
// The scope and the key are bytes, so that no collation makes two of them
// equal. result is NULL until the work is complete. Both times are microseconds
// since 1970 by the database's clock.
func Idempotency(d *dialect.Dialect, schema string) (c Change) {
	type layout struct{ key, hash, claim, time, result, options string }
	l := dialect.Pick(d,
		layout{"bytea", "bytea", "bytea", "bigint", "bytea", ""},
		layout{"VARBINARY(255)", "BINARY(32)", "BINARY(16)", "BIGINT", "MEDIUMBLOB", " ENGINE=InnoDB"},
		layout{"BLOB", "BLOB", "BLOB", "INTEGER", "BLOB", ""})
	c.createIndexed(d, schema, IdempotencyTable, `
	scope         `+l.key+` NOT NULL,
	request_key   `+l.key+` NOT NULL,
	fingerprint   `+l.hash+` NOT NULL,
	claim         `+l.claim+` NOT NULL,
	claimed_until `+l.time+` NOT NULL,
	expires_at    `+l.time+` NOT NULL,
	result        `+l.result+`,
	PRIMARY KEY (scope, request_key)`, l.options, IdempotencyTable+"_expires_at", "(expires_at)")
	return c
}
