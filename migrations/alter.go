package migrations

import (
	"context"
	"time"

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
