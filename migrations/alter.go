package migrations

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// alteration is a change to a user's table, which others are using.
//
// While ALTER TABLE waits for its lock, every later statement on the table
// waits behind it. So it waits only briefly, and then steps aside. Instances
// take an advisory lock first, and keep it through the pause: otherwise ten of
// them would keep the table stalled between them.
type alteration struct {
	table       stmt.Table
	lockTimeout time.Duration
	// plan returns the statements that the table still needs.
	plan func(*shape.Table) ([]string, error)
}

// apply tries the change until it works, or until another instance has done the work.
// h is a pool, or goose's transaction.
func (a alteration) apply(ctx context.Context, h *conn.Handle) error {
	b := backendFor(h.Dialect())
	return a.table.Wrap(persist(ctx, h, func() error {
		switch statements, err := a.pending(ctx, h); {
		case err != nil || len(statements) == 0:
			return err
		case b.transactional:
			return once(ctx, h, func(ctx context.Context, tx *conn.Handle) error { return b.change(a, ctx, tx) })
		}
		return b.change(a, ctx, h)
	}))
}

func (a alteration) pending(ctx context.Context, h *conn.Handle) ([]string, error) {
	s, err := catalog.Read(ctx, h, a.table.Schema, a.table.Name)
	if err != nil {
		return nil, err
	}
	return a.plan(s)
}

func (a alteration) change(ctx context.Context, h *conn.Handle) error {
	statements, err := a.pending(ctx, h)
	if err != nil {
		return err
	}
	err = h.Check(ctx, func(s dialect.Server) error {
		if s.Gateway && slices.ContainsFunc(statements, func(text string) bool { return strings.HasPrefix(text, "CREATE TRIGGER") }) {
			return dialect.Unfit("vtgate cannot create a trigger: leave out the version trigger, and have every writer raise the version")
		}
		return s.CheckDDL()
	})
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
	if gaveUp(err) {
		_ = conn.Sleep(ctx, 2*stalled) // persist notices if ctx has ended
	}
	return err
}

// backend is how one dialect runs DDL while others use the database.
type backend struct {
	// change changes a user's table, given a transaction if the server has transactional DDL, and else the pool.
	change        func(alteration, context.Context, *conn.Handle) error
	transactional bool
	// gooseBegin makes goose's transaction see what another instance has just committed.
	gooseBegin string
	// beforeOwn comes before DDL on rowlatch's own tables, where the server does not put that in order itself.
	beforeOwn []string
}

var sqlite = backend{change: alteration.change, transactional: true, gooseBegin: "ROLLBACK; BEGIN IMMEDIATE"}

func backendFor(d *dialect.Dialect) *backend { return dialect.Pick(d, &postgres, &mysql, &sqlite) }

func (a alteration) forGoose(d *dialect.Dialect) *goose.GoFunc {
	if backendFor(d).transactional {
		return &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			h := wrap(tx, d)
			if err := run(ctx, h, backendFor(d).gooseBegin); err != nil {
				return err
			}
			return a.apply(ctx, h)
		}}
	}
	// The lock timeout is a setting of the session, and a *sql.Tx has no way to
	// keep its connection out of the pool.
	return &goose.GoFunc{RunDB: func(ctx context.Context, db *sql.DB) error {
		if db.Stats().MaxOpenConnections == 1 {
			return a.table.Wrap(errors.New("goose holds the pool's only connection: allow two, or use migrations.AddColumns"))
		}
		return a.apply(ctx, wrap(db, d))
	}}
}
