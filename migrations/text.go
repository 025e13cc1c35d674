package migrations

import (
	"errors"
	"slices"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/schema"
)

// SQL returns scripts that add and remove the table's Version and Token
// columns, and the [VersionTrigger] if asked, for a DBA or another tool to run
// on one connection. They fail, and can be run again, if the table's lock is
// not free within the [LockTimeout].
//
// SQL does not look at the database. Its up script fails if a column exists,
// so that the down script never follows it to drop one that was there before.
// Leave such a column out of the table that you pass.
func SQL(dialect rowlatch.Dialect, table rowlatch.Table, opts ...Option) (up, down string, err error) {
	o, err := configure(dialect, opts)
	if err != nil {
		return "", "", err
	}
	a, err := schema.NewAddition(o.dialect, table, o.trigger)
	if err != nil {
		return "", "", err
	}
	if a.Empty() {
		return "", "", a.Table.Wrap(errors.New("nothing to add: Table.Version and Table.Token are both empty"))
	}
	ups, downs := a.Script(o.lockTimeout)
	return schema.Text(ups), schema.Text(downs), nil
}

// SchemaSQL returns scripts that create and drop rowlatch's own tables. The up
// script does all that [Up] does, so that Up afterwards finds nothing pending.
// It can be run again, also on a database that an older release migrated. The
// down script drops the tables with their data, and leaves the [Schema].
func SchemaSQL(dialect rowlatch.Dialect, opts ...Option) (up, down string, err error) {
	o, err := configure(dialect, opts)
	if err != nil {
		return "", "", err
	}
	versions := schema.Versions(o.dialect, o.schema)
	ups := append(schema.CreateSchema(o.dialect, o.schema), versions.Up...)
	var downs []string
	for _, m := range schema.Migrations(o.dialect, o.schema) {
		ups = append(append(ups, m.Up...), schema.Record(o.dialect, o.schema, m.Version))
		downs = slices.Concat(m.Down, downs)
	}
	// The record goes first, so that Up mends a database on which the script stopped halfway.
	return schema.Text(ups), schema.Text(slices.Concat(versions.Down, downs)), nil
}
