package schema

import (
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
)

// backend is how one dialect describes a user's table and adds to it.
type backend struct {
	catalog func(d *dialect.Dialect, schema, table string) catalog
	// fold returns the names of a table and a column in the one spelling of all that mean them.
	fold func(table, column string) (string, string)
	// wideIntegers is set if every integer type has 64 bits.
	wideIntegers bool

	addColumns func(Addition) []string
	alter      func(a Addition, actions []string) []string
	// createTrigger makes a trigger that sets the quoted version column to next when an
	// update leaves it as it was. triggerNeedsKey is set if the server would accept
	// that with a missing key column, and then fail every update.
	createTrigger   func(a Addition, version, next string) []string
	dropTrigger     func(Addition) []string
	triggerNeedsKey bool
	// timed puts statements under a lock timeout, for another program to run.
	timed func(timeout time.Duration, statements []string) []string
}

func backendFor(d *dialect.Dialect) backend { return dialect.Pick(d, postgres, mysql, sqlite)() }
