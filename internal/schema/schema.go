// Package schema defines rowlatch's own tables, one file for each mechanism,
// and what it adds to a user's table, one file for each dialect.
// Package migrations applies the definitions, and the mechanisms query them.
//
// A released Change is never edited: users have run it. Add another.
package schema

import (
	"fmt"
	"regexp"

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

// columnName matches the lines of a table's body that define columns.
var columnName = regexp.MustCompile(`(?m)^\t([a-z_]+) `)

// create adds a table to c. Its body has a line for each column and key, and options follow it.
func (c *Change) create(d *dialect.Dialect, schema, name, body, options string) {
	t := Table{Name: name}
	for _, match := range columnName.FindAllStringSubmatch(body, -1) {
		t.Columns = append(t.Columns, match[1])
	}
	c.Up = append(c.Up, "CREATE TABLE IF NOT EXISTS "+d.Quote(schema, name)+" ("+body+"\n)"+options)
	c.Down, c.Tables = append(c.Down, "DROP TABLE IF EXISTS "+d.Quote(schema, name)), append(c.Tables, t)
}

// createIndexed is create for a table with an index, which only MySQL can add in the same statement.
func (c *Change) createIndexed(d *dialect.Dialect, schema, name, body, options, index, columns string) {
	c.create(d, schema, name, body+dialect.Pick(d, "", ",\n\tKEY "+index+" "+columns, ""), options)
	if on := dialect.Pick(d, index+" ON "+d.Quote(schema, name), "", d.Quote(schema, index)+" ON "+name); on != "" {
		c.Up = append(c.Up, "CREATE INDEX IF NOT EXISTS "+on+" "+columns)
	}
}

// Privileges returns what a service's account needs on one of rowlatch's tables.
func Privileges(table string) []string {
	switch table {
	case VersionTable:
		return []string{"SELECT"}
	case HistoryTable:
		return []string{"SELECT", "INSERT"}
	case TicksTable:
		return []string{"SELECT", "INSERT", "UPDATE"}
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
