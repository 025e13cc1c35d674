package conn

import (
	"context"
	"database/sql"

	"github.com/rowlatch/rowlatch/internal/dialect"
)

// BriskPool is a [Pool] that can save round trips in a transaction which also runs a user's SQL.
type BriskPool interface {
	// BeginBrisk may return a [BriskTx], whose BEGIN travels with its first statement.
	BeginBrisk(ctx context.Context, level sql.IsolationLevel) (Tx, error)
}

// BriskTx is a [Tx] whose COMMIT can travel with a statement. It is no [Batcher], since
// those who find one take the transaction to be theirs alone.
type BriskTx interface {
	// AfterFirst has sql travel behind the first statement, which is yet to be sent.
	AfterFirst(sql string)
	// Sound reports false if the user's SQL is known to have ended or spoilt the transaction.
	Sound() bool
	// CommitAfter is Commit, unless last fails.
	CommitAfter(ctx context.Context, last Statement) error
}

func (h *Handle) begin(ctx context.Context, server dialect.Server, level sql.IsolationLevel, opts TxOptions) (Tx, error) {
	if server.Gateway {
		return h.beginOnGateway(ctx, level, opts)
	}
	if pool, ok := h.driver.(BriskPool); ok && opts.Brisk && h.hook == nil {
		return pool.BeginBrisk(ctx, level)
	}
	return h.driver.(Beginner).Begin(ctx, level)
}

// IsBrisk reports whether h is a transaction that takes [Handle.CommitAfter].
func (h *Handle) IsBrisk() bool {
	tx, ok := h.driver.(BriskTx)
	return ok && tx.Sound()
}

// CommitAfter leaves last to travel with the COMMIT, which then reports its error. So it must fail unless it
// does what is wanted. It is for whoever began the transaction, as the last step of its function.
func (h *Handle) CommitAfter(last Statement) { h.tx.last = []Statement{last} }
