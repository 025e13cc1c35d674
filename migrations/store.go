package migrations

import (
	"context"
	"errors"

	"github.com/pressly/goose/v3/database"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/schema"
)

// store is the version table as goose sees it while it migrates up. goose's own
// stores do not quote a schema's name, and record a version twice if two
// instances apply it.
type store struct {
	dialect *dialect.Dialect
	schema  string
}

var _ database.StoreExtender = store{}

func (s store) Tablename() string { return s.dialect.Quote(s.schema, schema.VersionTable) }

// TableExists holds because [Up] creates the table, under its lock, before it calls goose.
func (store) TableExists(context.Context, database.DBTxConn) (bool, error) { return true, nil }

func (s store) Insert(ctx context.Context, db database.DBTxConn, req database.InsertRequest) error {
	_, err := db.ExecContext(ctx, schema.Record(s.dialect, s.schema, req.Version))
	return err
}

func (s store) GetLatestVersion(ctx context.Context, db database.DBTxConn) (version int64, err error) {
	err = db.QueryRowContext(ctx, "SELECT MAX(version_id) FROM "+s.Tablename()).Scan(&version)
	return version, err
}

func (s store) ListMigrations(ctx context.Context, db database.DBTxConn) ([]*database.ListMigrationsResult, error) {
	rows, err := db.QueryContext(ctx, "SELECT version_id, is_applied FROM "+s.Tablename()+" ORDER BY version_id DESC")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var list []*database.ListMigrationsResult
	for rows.Next() {
		m := new(database.ListMigrationsResult)
		if err := rows.Scan(&m.Version, &m.IsApplied); err != nil {
			return nil, err
		}
		list = append(list, m)
	}
	return list, rows.Err()
}

// Migrating up needs none of the rest.

func (store) CreateVersionTable(context.Context, database.DBTxConn) error {
	return errors.ErrUnsupported
}

func (store) Delete(context.Context, database.DBTxConn, int64) error { return errors.ErrUnsupported }

func (store) GetMigration(context.Context, database.DBTxConn, int64) (*database.GetMigrationResult, error) {
	return nil, errors.ErrUnsupported
}
