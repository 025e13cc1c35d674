package conn

import (
	"cmp"
	"context"

	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Opaque is a [Beginner] on a user's connection, whose driver may not show that the user has begun a transaction on it.
type Opaque interface {
	// Opaque reports whether that is so of this driver.
	Opaque() bool
	// AskInTx asks the server whether the connection is in a transaction.
	AskInTx(ctx context.Context) (bool, error)
}

// MayHideTx reports whether h's statements may be in a transaction that h does not know of.
func (h *Handle) MayHideTx() bool {
	d, ok := h.driver.(Opaque)
	return ok && d.Opaque()
}

// Shielded runs fn so that its error spoils no transaction of that kind. [Handle.MayHideTx] must be true.
func (h *Handle) Shielded(ctx context.Context, fn TxFunc) error {
	if open, err := h.driver.(Opaque).AskInTx(ctx); err != nil {
		return annotate(ctx, err)
	} else if !open {
		return fn(ctx, h)
	}
	name, free := savepointName()
	defer free()
	if err := h.Exec(ctx, stmt.Text(name)); err != nil {
		return errs.Wrap("savepoint", err)
	}
	failed := fn(ctx, h)
	ctx, cancel := Cleanup(ctx)
	defer cancel()
	var err error
	if failed != nil {
		err = h.Exec(ctx, stmt.Text("ROLLBACK TO "+name))
	}
	if err == nil {
		err = h.Exec(ctx, stmt.Text("RELEASE "+name))
	}
	return cmp.Or(errs.Wrap("savepoint", err), failed)
}
