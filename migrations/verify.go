package migrations

import (
	"context"
	"database/sql"
	"errors"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/schema"
)

// Verify checks that the database has the table as it is declared. Call it at
// start-up or in a test. It only reads the catalog, and its error lists every
// problem, one on each line:
//
//   - The table and the columns of Key, Version, Token and Scope must exist.
//   - Version must be an integer of at least 32 bits, and Token one of 64.
//   - Key must hold all the columns of the primary key or of a unique index.
//     An index on some rows, on an expression or on a prefix does not count.
//   - On MySQL the table's engine must have transactions.
//   - With [VersionTrigger], the trigger must exist.
func Verify(ctx context.Context, db *sql.DB, dialect rowlatch.Dialect, table rowlatch.Table, opts ...Option) error {
	h, o, err := open(db, dialect, opts)
	if err != nil {
		return err
	}
	a, err := schema.NewAddition(o.dialect, table, o.trigger)
	if err != nil {
		return err
	}
	s, err := catalog.Read(ctx, h, a.Table.Schema, a.Table.Name)
	if err != nil {
		return a.Table.Wrap(err)
	}
	problems := a.Verify(s)
	for i, problem := range problems {
		problems[i] = a.Table.Wrap(problem)
	}
	return errors.Join(problems...)
}
