package conn

import (
	"context"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/dialect"
)

// UserRan takes note of SQL of the user's that has succeeded in h's transaction. ORMs set
// savepoints that way, and a rollback to one must leave what a rollback to one of ours does.
func (h *Handle) UserRan(ctx context.Context, text string) error {
	control, name := h.dialect.ControlOf(text)
	switch name = "SAVEPOINT " + name; control {
	case dialect.SetsSavepoint:
		h.opened(name, nil)
	case dialect.ReleasesSavepoint:
		if s := h.tx.named(name); s != nil {
			s.forget(false)
		}
	case dialect.RollsBackToSavepoint:
		if s := h.tx.named(name); s != nil {
			s.unwind()
		}
		if err := h.rewrite(ctx); err != nil {
			h.tx.Abort(ctx, err)
			return err
		}
	}
	return nil
}

// named returns the innermost savepoint of that name, or nil if it was set unseen.
func (t *Transaction) named(name string) *Savepoint {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range slices.Backward(t.open) {
		if strings.EqualFold(s.name, name) {
			return s
		}
	}
	return nil
}
