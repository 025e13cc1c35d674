package store

import (
	"context"
	"embed"
	"io/fs"

	"github.com/pressly/goose/v3"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
)

//go:embed migrations
var migrationFiles embed.FS

var gooseDialects = map[rowlatch.Dialect]struct {
	dialect goose.Dialect
	folder  string
}{
	rowlatch.Postgres: {goose.DialectPostgres, "migrations/postgres"},
	rowlatch.MySQL:    {goose.DialectMySQL, "migrations/mysql"},
	rowlatch.SQLite:   {goose.DialectSQLite3, "migrations/sqlite"},
}

// migrate may run in every instance at once. rowlatch's own migrations allow
// that, and bring the lease under which the instances take turns at the shop's.
func (s *Store) migrate(ctx context.Context) error {
	dialect := s.Pool.Dialect()
	if err := migrations.Up(ctx, s.sql, dialect); err != nil {
		return err
	}
	provider, err := goose.NewProvider(gooseDialects[dialect].dialect, s.sql, must(fs.Sub(migrationFiles, gooseDialects[dialect].folder)))
	if err != nil {
		return err
	}
	err = s.locks.Do(ctx, "shop:migrate", func(ctx context.Context, _ *lease.Lock) error {
		_, err := provider.Up(ctx)
		return err
	})
	if err != nil {
		return err
	}
	for _, table := range []rowlatch.Table{products, coupons, orders, orderItems, outbox} {
		if err := migrations.Verify(ctx, s.sql, dialect, table); err != nil {
			return err
		}
	}
	return nil
}
