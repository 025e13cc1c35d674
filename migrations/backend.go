package migrations

import (
	"context"
	"database/sql"
	"errors"

	"github.com/pressly/goose/v3"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// backend is how one dialect runs DDL while others use the database.
type backend struct {
	// One of these is set. inTx changes a user's table in a transaction, and onSession on a connection of its own.
	inTx      func(alteration, context.Context, *conn.Handle) error
	onSession func(alteration, context.Context, *sql.DB, *dialect.Dialect) error
	// gooseBegin makes goose's transaction see what another instance has just committed.
	gooseBegin string
	// beforeOwn comes before DDL on rowlatch's own tables, where the server does not put that in order itself.
	beforeOwn []string
}

var sqlite = backend{inTx: alteration.change, gooseBegin: "ROLLBACK; BEGIN IMMEDIATE"}

func backendFor(d *dialect.Dialect) *backend { return dialect.Pick(d, &postgres, &mysql, &sqlite) }

func (a alteration) onPool(ctx context.Context, db *sql.DB, d *dialect.Dialect) error {
	if change := backendFor(d).onSession; change != nil {
		return a.persist(ctx, wrap(db, d), func() error { return change(a, ctx, db, d) })
	}
	return a.transactional(ctx, wrap(db, d))
}

func (a alteration) forGoose(d *dialect.Dialect) *goose.GoFunc {
	if backendFor(d).inTx != nil {
		return &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			h := wrap(tx, d)
			if err := run(ctx, h, backendFor(d).gooseBegin); err != nil {
				return err
			}
			return a.transactional(ctx, h)
		}}
	}
	// The lock timeout is a setting of the session, and a *sql.Tx has no way to
	// keep its connection out of the pool.
	return &goose.GoFunc{RunDB: func(ctx context.Context, db *sql.DB) error {
		if db.Stats().MaxOpenConnections == 1 {
			return a.table.Wrap(errors.New("goose holds the pool's only connection: allow two, or use migrations.AddColumns"))
		}
		return a.onPool(ctx, db, d)
	}}
}
