package conn

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Restorer is a [Tx] on a server whose settings outlast a transaction.
type Restorer interface {
	// Restore has statement run once the transaction has ended. If it fails, the connection is closed.
	Restore(statement string)
}

// bound applies [TxOptions.Bounded] to the transaction h, which has just begun.
func (h *Handle) bound(ctx context.Context) error {
	if h.dialect.BoundTx == "" {
		return nil
	}
	if undo := h.dialect.UnboundTx; undo != "" {
		h.driver.(Restorer).Restore(undo)
	}
	return h.Unhooked().Exec(ctx, stmt.Text(h.dialect.BoundTx))
}
