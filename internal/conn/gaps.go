package conn

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/stmt"
)

const searchSavepoint = "SAVEPOINT rowlatch_search"

// CanLetGo reports whether h is a transaction that may lock gaps, and is not known to have used a table.
func (h *Handle) CanLetGo() (can bool) {
	if s := h.snapshot(); s != nil {
		s.locked(func() { can = !s.read && !s.unsure && len(s.taken) == 0 && s.selects == "" })
	}
	return can
}

// Tentatively calls search, which makes a locking read, and lets go of its locks unless it says to keep them. That
// needs [Handle.CanLetGo]: a rollback to a savepoint frees locks only if the transaction had used no table before it.
func (h *Handle) Tentatively(ctx context.Context, search func() (keep bool, _ error)) (letGo bool, _ error) {
	if err := h.Exec(ctx, stmt.Text(searchSavepoint)); err != nil {
		return false, err
	}
	if keep, err := search(); keep || err != nil {
		return false, err
	}
	return true, h.Exec(ctx, stmt.Text("ROLLBACK TO "+searchSavepoint))
}
