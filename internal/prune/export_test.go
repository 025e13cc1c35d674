package prune

import (
	"context"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// Sweeper returns a function that runs one sweep on h and waits for it. It rewinds at first, and then only if it is told to.
func (t Table) Sweeper(ctx context.Context, h *conn.Handle) func(rewind bool) error {
	state := &tenant{cursor: beginning}
	return func(rewind bool) (err error) {
		if state.interval = time.Hour; rewind {
			state.interval = 0
		}
		if state.place, err = locate(ctx, h, t.Schema); err == nil {
			_, err = state.sweep(ctx, t, h, func() context.Context { return ctx }, 0)
		}
		return err
	}
}
