package migrations

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/pressly/goose/v3"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/schema"
)

// Up creates or updates rowlatch's own tables: those of state history, leases
// and idempotency. It records its versions in the table rowlatch_migrations,
// and neither reads nor changes your own goose history or goose's global registry.
//
// Every instance of a service can call it at start-up, all at once. If nothing
// is pending it only reads, and so needs no DDL rights. Versions recorded by a
// newer release are left alone. After an error, call it again: it goes on from
// where it stopped.
func Up(ctx context.Context, db *sql.DB, dialect rowlatch.Dialect, opts ...Option) error {
	h, o, err := open(db, dialect, opts)
	if err != nil {
		return err
	}
	return errs.Wrap("migrate", persist(ctx, h, func() error {
		all, err := status(ctx, h, o)
		if err != nil || !slices.ContainsFunc(all, func(m Migration) bool { return !m.Applied }) {
			return err
		}
		if err := createVersionTable(ctx, h, o); err != nil {
			return err
		}
		return applyPending(ctx, db, o)
	}))
}

// createVersionTable asks for the schema only once it proves missing, since
// PostgreSQL wants the right to create one even with IF NOT EXISTS.
func createVersionTable(ctx context.Context, h *conn.Handle, o options) error {
	create := func(statements []string) error {
		return h.Transact(ctx, conn.TxOptions{ReadCommitted: true}, func(ctx context.Context, tx *conn.Handle) error { return applyOwn(ctx, tx, statements) })
	}
	table := schema.Versions(o.dialect, o.schema).Up
	err := create(table)
	if dialect.IsMissingTable(err) {
		err = create(append(schema.CreateSchema(o.dialect, o.schema), table...))
	}
	return err
}

func applyPending(ctx context.Context, db *sql.DB, o options) error {
	var all []*goose.Migration
	for _, m := range schema.Migrations(o.dialect, o.schema) {
		// goose runs a migration without a transaction on a second connection,
		// which a pool of one does not have.
		all = append(all, goose.NewGoMigration(m.Version, inGooseTx(o.dialect, func(ctx context.Context, tx *conn.Handle) error {
			return applyOwn(ctx, tx, m.Up)
		}), nil))
	}
	provider, err := goose.NewProvider(goose.DialectCustom, db, nil,
		goose.WithStore(store{o.dialect, o.schema}),
		goose.WithGoMigrations(all...),
		goose.WithDisableGlobalRegistry(true),
		goose.WithAllowOutofOrder(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	if partial, ok := errors.AsType[*goose.PartialError](err); ok {
		return fmt.Errorf("version %d: %w", partial.Failed.Source.Version, partial.Err)
	}
	return err
}

// applyOwn runs statements on rowlatch's own tables. Another instance may have
// run them already, which does no harm.
func applyOwn(ctx context.Context, tx *conn.Handle, statements []string) error {
	return run(ctx, tx, slices.Concat(backendFor(tx.Dialect()).beforeOwn, statements)...)
}
