// Package schema defines rowlatch's own tables, one file for each mechanism,
// and what it adds to a user's table, one file for each dialect.
// Package migrations applies the definitions, and the mechanisms query them.
//
// A released Change is never edited: users have run it. Add another.
package schema

import (
	"fmt"

	"github.com/rowlatch/rowlatch/internal/dialect"
)

// Change is one migration. Its statements can be run again after a partial
// failure, since MySQL has no transactional DDL.
type Change struct {
	Up, Down []string
	// Tables lists what Up creates.
	Tables []Table
}

// Table is one of rowlatch's tables, as a checker expects to find it.
type Table struct {
	Name    string
	Columns []string
}

// Privileges returns what a service's account needs on one of rowlatch's tables.
func Privileges(table string) []string {
	switch table {
	case VersionTable:
		return []string{"SELECT"}
	case HistoryTable:
		return []string{"SELECT", "INSERT"}
	}
	return []string{"SELECT", "INSERT", "UPDATE", "DELETE"}
}

// Tables returns all of rowlatch's tables.
func Tables(d *dialect.Dialect, schema string) []Table {
	tables := Versions(d, schema).Tables
	for _, m := range Migrations(d, schema) {
		tables = append(tables, m.Tables...)
	}
	return tables
}

// Explain adds the migration to run to an error that says that one of
// rowlatch's own tables is missing. It returns any other error as it is.
func Explain(err error) error {
	if dialect.IsMissingTable(err) {
		return fmt.Errorf("%w (create rowlatch's tables with migrations.Up, or with `rowlatch migrate up`)", err)
	}
	return err
}
