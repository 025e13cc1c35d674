package hold

import (
	"context"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
)

// Limit says how long a caller will wait for other holders. The zero Limit
// waits for as long as the context lasts.
type Limit struct {
	// Deadline is zero if there is none.
	Deadline time.Time
}

// Within returns the limit of Wait(d). With d <= 0, that of a try, it is over at once.
func Within(d time.Duration) Limit { return Limit{time.Now().Add(max(d, 0))} }

// Over reports whether the time for waiting has passed.
func (l Limit) Over() bool { return !l.Deadline.IsZero() && !time.Now().Before(l.Deadline) }

// Pause waits between two attempts: for d, until wake (which may be nil)
// receives, or until the deadline, after which one last attempt is due. It
// returns rowlatch.ErrLocked if the limit was already over.
func (l Limit) Pause(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	if l.Over() {
		return rowlatch.ErrLocked
	}
	if !l.Deadline.IsZero() {
		d = min(d, time.Until(l.Deadline))
	}
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
		return conn.Cancelled(ctx)
	}
	return nil
}
