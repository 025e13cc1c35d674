package migrations

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// alteration is a change to a user's table, which others are using.
//
// While ALTER TABLE waits for its lock, every later statement on the table
// waits behind it. So it waits only briefly, and then steps aside. Instances
// take an advisory lock first, and keep it through the pause: otherwise ten of them would
// keep the table stalled between them.
type alteration struct {
	table       stmt.Table
	lockTimeout time.Duration
	// plan returns the statements that the table still needs.
	plan func(*schema.Shape) ([]string, error)
}

// transactional makes the change on a server with transactional DDL, where h may be goose's transaction.
func (a alteration) transactional(ctx context.Context, h *conn.Handle) error {
	return a.persist(ctx, h, func() error {
		return once(ctx, h, func(ctx context.Context, tx *conn.Handle) error { return backendFor(h.Dialect()).inTx(a, ctx, tx) })
	})
}

// persist calls try until it works, or until another instance has done the work.
func (a alteration) persist(ctx context.Context, h *conn.Handle, try func() error) error {
	return a.table.Wrap(persist(ctx, h, func() error {
		if statements, err := a.pending(ctx, h); err != nil || len(statements) == 0 {
			return err
		}
		return try()
	}))
}

func (a alteration) pending(ctx context.Context, h *conn.Handle) ([]string, error) {
	shape, err := schema.Inspect(ctx, h, a.table.Schema, a.table.Name)
	if err != nil {
		return nil, err
	}
	return a.plan(shape)
}

func (a alteration) change(ctx context.Context, h *conn.Handle) error {
	statements, err := a.pending(ctx, h)
	if err != nil {
		return err
	}
	return run(ctx, h, statements...)
}

// once runs fn in a transaction, or in a savepoint of goose's.
func once(ctx context.Context, h *conn.Handle, fn conn.TxFunc) error {
	return h.Transact(ctx, conn.TxOptions{ReadCommitted: true, Attempts: 1}, fn)
}

func tryLock(ctx context.Context, h *conn.Handle, query string) error {
	var ours bool
	if _, err := h.Read(ctx, stmt.Text(query), conn.Into(&ours)); err != nil || ours {
		return err
	}
	return errAnotherInstance
}

// stepAside returns err, after a pause if it says that the table was stalled.
func stepAside(ctx context.Context, stalled time.Duration, err error) error {
	if dialect.LockTimeout.Has(err) {
		_ = conn.Sleep(ctx, 2*stalled) // persist notices if ctx has ended
	}
	return err
}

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
