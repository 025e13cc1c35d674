package schema

import "github.com/rowlatch/rowlatch/internal/dialect"

// The tables of package lease. docs/leases.md describes their columns.
const (
	LeasesTable       = "rowlatch_leases"
	LeaseWaitersTable = "rowlatch_lease_waiters"
	LeaseGuardsTable  = "rowlatch_lease_guards" // MySQL only
)

// Leases creates the tables of package lease in schema, or in the default one
// if that is empty. Names are bytes, so no collation can make two of them
// equal. Times are microseconds since 1970 by the server's clock.
func Leases(d *dialect.Dialect, schema string) (c Change) {
	type layout struct {
		name, id, blob, unique, options string
		guards                          bool
	}
	l := dialect.Pick(d,
		// UNIQUE makes holder a key column, so that a change of holder conflicts
		// with a guard's FOR KEY SHARE while a renewal does not.
		layout{"BYTEA", "BYTEA", "BYTEA", ",\n\tUNIQUE (name, slot, holder)", " WITH (fillfactor = 70)", false},
		// InnoDB locks whole rows, so guards lock a copy of the holder that no renewal writes.
		layout{"VARBINARY(1024)", "VARBINARY(16)", "BLOB", "", " ENGINE = InnoDB ROW_FORMAT = DYNAMIC", true},
		layout{"BLOB", "BLOB", "BLOB", "", " WITHOUT ROWID", false})

	c.create(d, schema, LeasesTable, `
	name `+l.name+` NOT NULL,
	slot INTEGER NOT NULL,
	slots INTEGER NOT NULL DEFAULT 1,
	state SMALLINT NOT NULL DEFAULT 0,
	token BIGINT NOT NULL DEFAULT 0,
	acquired_at BIGINT NOT NULL DEFAULT 0,
	kept_until BIGINT NOT NULL DEFAULT 0,
	expires_at BIGINT NOT NULL DEFAULT 0,
	holder `+l.id+`,
	owner `+l.blob+`,
	secret `+l.blob+`,
	metadata `+l.blob+`,
	PRIMARY KEY (name, slot)`+l.unique, l.options)
	c.create(d, schema, LeaseWaitersTable, `
	name `+l.name+` NOT NULL,
	waiter `+l.id+` NOT NULL,
	since BIGINT NOT NULL,
	expires_at BIGINT NOT NULL,
	owner `+l.blob+`,
	PRIMARY KEY (name, waiter)`, l.options)
	if l.guards {
		c.create(d, schema, LeaseGuardsTable, `
	name `+l.name+` NOT NULL,
	slot INTEGER NOT NULL,
	holder `+l.id+`,
	PRIMARY KEY (name, slot)`, l.options)
	}
	return c
}
