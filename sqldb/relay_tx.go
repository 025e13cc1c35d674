package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// relayTx is a transaction of an [OpenDB]: a real one, or else a savepoint in rowlatch's.
type relayTx struct {
	on   *relay
	real *sql.Tx

	ctx       context.Context // the one that it was begun with
	in        joined
	savepoint *conn.Savepoint
	readOnly  bool
	nested    *conn.Nested
}

func (r *relay) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	h, c, err := r.current(ctx)
	if err != nil {
		return nil, err
	}
	tx, level := &relayTx{on: r, ctx: ctx, in: joined{h}, readOnly: opts.ReadOnly}, sql.IsolationLevel(opts.Isolation)
	if h == nil {
		tx.real, err = c.BeginTx(ctx, &sql.TxOptions{Isolation: level, ReadOnly: opts.ReadOnly})
	} else {
		defer tx.in.takeTurn()()
		tx.savepoint, err = h.Savepoint(ctx, level)
		tx.in.tx, tx.nested = h.Nest()
	}
	if err != nil {
		return nil, err
	}
	r.tx.Store(tx)
	return tx, nil
}

func (t *relayTx) destination() (destination, error) {
	if t.real != nil {
		return direct{t.real}, nil
	}
	return t.in, t.savepoint.Err()
}

func (t *relayTx) Commit() error {
	defer t.on.tx.Store(nil)
	if t.real != nil {
		return t.real.Commit()
	}
	defer t.in.takeTurn()()
	return t.savepoint.Release(t.ctx)
}

func (t *relayTx) Rollback() error {
	defer t.on.tx.Store(nil)
	if t.real != nil {
		return t.real.Rollback()
	}
	if t.ctx.Err() != nil {
		// database/sql then calls this in the background, and does not make the caller wait.
		// A rollback to the savepoint could undo what the caller has written since.
		t.in.tx.Tx().Abort(t.ctx, fmt.Errorf("the context of a nested transaction has ended: %w", conn.Cancelled(t.ctx)))
	}
	defer t.in.takeTurn()()
	// One that has only read is often ended by a deferred Rollback. What has been done beside it is not its to undo.
	tx, wrote, flanked := t.in.tx.Tx(), t.nested.Wrote(), t.nested.Flanked()
	if t.readOnly && !wrote {
		if t.savepoint.Release(t.ctx) != nil && flanked {
			tx.Abort(t.ctx, errOthersWork)
		}
		return nil
	}
	if flanked && (t.readOnly || t.nested.Used() && !wrote) {
		tx.Abort(t.ctx, errOthersWork)
	}
	t.savepoint.Rollback(t.ctx)
	return nil
}

var errOthersWork = errs.Unsupported("to roll back a nested transaction that has only read would undo what was locked, registered or written beside it: " +
	"end it first, begin it ReadOnly, or work through it, as with sqldb.WrapTx")

// transaction returns a handle on the transaction that r's own stands for.
func (r *relay) transaction(d rowlatch.Dialect) *rowlatch.DB {
	switch t := r.tx.Load(); {
	case t == nil:
		return invalid("%w", sql.ErrTxDone)
	case t.real != nil:
		return Wrap(t.real, d)
	default:
		return (*rowlatch.DB)(t.in.tx)
	}
}

func (t *relayTx) physical() physical {
	if t.real != nil {
		return physicalOf(t.real)
	}
	return t.in.tx.Driver().(interface{ physical() physical }).physical()
}
