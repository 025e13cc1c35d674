package conn

import "context"

// OnOneConnection calls fn with a connection of the pool h, once there is one. It is for a
// statement that is written only then, for the callers who are still waiting, and that waits for no user's row.
func OnOneConnection(ctx context.Context, h *Handle, fn func(*Handle) error) error {
	seat, err := h.sit(ctx, h.aloof(), nil)
	if err != nil {
		return err
	}
	defer seat.leave()
	lent, giveBack, err := h.Pool().Lend(ctx)
	if err != nil {
		return annotate(ctx, err)
	}
	defer giveBack()
	return fn(h.on(lent, nil))
}
