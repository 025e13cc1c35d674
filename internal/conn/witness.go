package conn

import (
	"context"
	"errors"
	"strings"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// In a replication group with several primaries, InnoDB rolls back a transaction that is in the way of
// another member's write. If the next statement is SAVEPOINT, it reports nothing and begins anew. The writes
// that were undone stay in the binary log, so COMMIT sends them to the other members and stores them only there.
//
// No look before the SAVEPOINT is late enough. So each transaction begins with a savepoint, its witness, which
// such a rollback takes with it, and releases that last. A rollback after the release fails the COMMIT.
const (
	witness = "SAVEPOINT rowlatch_witness"
	// joinInnoDB reads no row, and so begins no snapshot. A savepoint reaches only the engines that have been used.
	joinInnoDB = "SELECT 1 FROM information_schema.schemata LIMIT 0"
)

var errNoWitness = errs.Unsupported("on a group with several primaries, a savepoint can hide that the server has rolled back " +
	"a wrapped transaction, and this call needs one: begin the transaction with InTx")

// witnessed returns fn, made to fail with a lost race if its new transaction has been rolled back in silence.
func witnessed(fn TxFunc) TxFunc {
	return func(ctx context.Context, tx *Handle) error {
		tx.tx.witnessed = true
		for _, text := range []string{joinInnoDB, witness} {
			if err := tx.Unhooked().Exec(ctx, stmt.Text(text)); err != nil {
				return errs.Wrap("begin", err)
			}
		}
		err := fn(ctx, tx)
		if tx.Err() != nil || IsRetryable(err) {
			return err
		}
		// Also after an error, which may come from not finding what was undone. The
		// server itself knows no witness once the DDL of a migration has committed.
		lost := tx.Unhooked().Exec(ctx, stmt.Text("RELEASE "+witness))
		if IsRetryable(lost) || err == nil && lost != nil && !dialect.NoSavepoint.Has(lost) {
			return errs.Wrap("commit", lost)
		}
		return err
	}
}

// keepWitness ends the transaction h before a user's statement that would commit it, with no look at its witness.
func (h *Handle) keepWitness(ctx context.Context, text string) {
	if h.tx == nil || !h.tx.witnessed {
		return
	}
	if control, _ := h.dialect.ControlOf(text); control == dialect.EndsTransaction {
		h.tx.Abort(ctx, errs.Unsupported("on a group with several primaries, a statement that commits by itself, such as DDL, "+
			"could commit a part of the transaction: run it outside InTx"))
	}
}

// checkSavepoint refuses text if it sets a savepoint that could hide a rollback.
func (h *Handle) checkSavepoint(ctx context.Context, text string) error {
	if h.tx == nil || h.tx.witnessed || !h.dialect.VariedTransactions || !strings.HasPrefix(text, "SAVEPOINT ") {
		return nil
	}
	server, err := h.Server(ctx)
	switch {
	case err != nil || !server.SavepointsHideAborts:
		return err
	case !h.tx.owned:
		return errNoWitness
	}
	err = Outdated(errors.New("the group has been given several primaries since the transaction began"))
	h.tx.Abort(ctx, err)
	return err
}
