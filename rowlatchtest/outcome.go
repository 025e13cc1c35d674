package rowlatchtest

import (
	"context"
	"errors"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
)

// Fate is what really became of a write whose outcome its caller cannot know.
type Fate uint8

// The fates. Code that handles an unknown outcome should be tested with both.
const (
	Committed    Fate = iota + 1 // the server stored it, and the answer was lost
	NotCommitted                 // the request was lost
)

var errCut = errors.New("rowlatchtest: the connection was cut")

// UnknownOutcome returns a handle like db on which the first commit, or the first
// write outside a transaction, fails with [rowlatch.ErrUnknownOutcome] and meets
// the given fate. db must not be a transaction. SQL of your own is affected only
// inside [rowlatch.InTx].
//
// Committed passes over writes that the server refuses or that change no row.
func UnknownOutcome(t testing.TB, db *rowlatch.DB, fate Fate) *rowlatch.DB {
	t.Helper()
	h := open(t, db)
	switch {
	case fate != Committed && fate != NotCommitted:
		t.Fatalf("rowlatchtest: UnknownOutcome: the fate is %d, and must be Committed or NotCommitted", fate)
	case h.InTx():
		t.Fatalf("rowlatchtest: UnknownOutcome needs the pool that begins a transaction, not the transaction")
	}
	happened := expect(t, "no unknown outcome was forced: nothing was committed through the handle from UnknownOutcome")
	return intercept(h, func(ctx context.Context, call conn.Call, send sender) (conn.Result, error) {
		commit := call.Step == conn.StepCommit
		switch {
		case !commit && (call.Step != conn.StepWrite || call.InTx):
			return send()
		case fate == Committed:
			if res, err := send(); err != nil || !commit && res.Rows == 0 || happened.Swap(true) {
				return res, err
			}
		case happened.Swap(true):
			return send()
		case commit:
			ctx, cancel := conn.Cleanup(ctx)
			defer cancel()
			if err := call.Driver.(conn.Tx).Rollback(ctx); err != nil {
				t.Errorf("rowlatchtest: UnknownOutcome: rollback: %v", err)
			}
		}
		return conn.Result{}, errCut
	})
}
