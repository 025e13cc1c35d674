package migrations

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/pressly/goose/v3"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// AddColumns adds the table's Version and Token columns, and the
// [VersionTrigger] if asked, where they are missing. Existing rows get version 1
// and token 0, and the table is not rewritten. A column that exists is left as
// it is, and is an error if its type will not do.
//
// Behind a long transaction, AddColumns waits for the [LockTimeout], steps aside
// for twice as long, and tries again until ctx ends. Instances that call it
// together take turns. If nothing is missing it only reads, and so needs no DDL
// rights.
func AddColumns(ctx context.Context, db *sql.DB, dialect rowlatch.Dialect, table rowlatch.Table, opts ...Option) error {
	h, o, err := open(db, dialect, opts)
	if err != nil {
		return err
	}
	a, err := schema.NewAddition(o.dialect, table, o.trigger)
	if err != nil {
		return err
	}
	return alteration{a.Table, o.lockTimeout, adding(a)}.apply(ctx, h)
}

// Goose returns [AddColumns] as a migration for your own goose provider, to
// pass to [goose.WithGoMigrations]. It registers nothing.
//
// The migration marks what it adds with a comment that holds its version, and
// migrating down removes only what has that mark. On MySQL it runs outside a
// transaction, for which goose needs a pool of at least two connections.
func Goose(version int64, dialect rowlatch.Dialect, table rowlatch.Table, opts ...Option) (*goose.Migration, error) {
	o, err := configure(dialect, opts)
	if err != nil {
		return nil, err
	}
	if version < 1 {
		return nil, fmt.Errorf("rowlatch: migrations.Goose: version is %d, and the least is 1", version)
	}
	a, err := schema.NewAddition(o.dialect, table, o.trigger)
	if err != nil {
		return nil, err
	}
	a.Mark = schema.Mark(version)
	up := alteration{a.Table, o.lockTimeout, adding(a)}
	down := alteration{a.Table, o.lockTimeout, func(s *shape.Table) ([]string, error) { return a.Marked(s).Down(), nil }}
	return goose.NewGoMigration(version, up.forGoose(o.dialect), down.forGoose(o.dialect)), nil
}

func adding(a schema.Addition) func(*shape.Table) ([]string, error) {
	return func(s *shape.Table) ([]string, error) {
		missing, err := a.Missing(s)
		return missing.Up(), err
	}
}
