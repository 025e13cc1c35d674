package migrations

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/schema"
)

// Up creates or updates rowlatch's own tables: those of state history, leases,
// idempotency, rate limits and scheduled jobs. It records its versions in the
// table rowlatch_migrations, and neither reads nor changes your own goose history
// or goose's global registry.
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
		for i, m := range schema.Migrations(o.dialect, o.schema) { // all starts with these
			if all[i].Applied {
				continue
			}
			if err := applyOwn(ctx, h, append(m.Up, schema.Record(o.dialect, o.schema, m.Version))); err != nil {
				return fmt.Errorf("version %d: %w", m.Version, err)
			}
		}
		return nil
	}))
}

// createVersionTable asks for the schema only once it proves missing, since
// PostgreSQL wants the right to create one even with IF NOT EXISTS.
func createVersionTable(ctx context.Context, h *conn.Handle, o options) error {
	table := schema.Versions(o.dialect, o.schema).Up
	err := applyOwn(ctx, h, table)
	if dialect.IsMissingTable(err) {
		err = applyOwn(ctx, h, append(schema.CreateSchema(o.dialect, o.schema), table...))
	}
	return err
}

// applyOwn runs statements on rowlatch's own tables, in a transaction. Another instance
// may have run them already, which does no harm.
func applyOwn(ctx context.Context, h *conn.Handle, statements []string) error {
	if err := h.Check(ctx, dialect.Server.CheckDDL); err != nil {
		return err
	}
	return h.Transact(ctx, conn.TxOptions{ReadCommitted: true, Scatters: true}, func(ctx context.Context, tx *conn.Handle) error {
		return run(ctx, tx, slices.Concat(backendFor(tx.Dialect()).beforeOwn, statements)...)
	})
}
