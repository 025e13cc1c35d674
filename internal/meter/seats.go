package meter

import (
	"cmp"
	"context"
	"time"

	"github.com/rowlatch/rowlatch/internal/keyqueue"
)

// bench is a share of the pool. However long batches wait in the server, they leave room for the application.
type bench uint8

const (
	running bench = iota // half of it
	waiting              // a quarter, for keys whose rows are held, so that those keep nobody else waiting
)

// seat returns the place of one of l's batches, or nil if its callers are to try again.
func (m *Meter) seat(ctx context.Context, l lane) *keyqueue.Ticket[bench, struct{}] {
	const unlimited, recheck = 16, 500 * time.Millisecond
	size := cmp.Or(m.db.Size(), unlimited)
	seat, err := m.seats.Enter(ctx, running, keyqueue.Options{Slots: max(size/2, 2)})
	if err != nil || l.key == "" || !m.isHeld(ctx, l.key) {
		return seat
	}
	seat.Leave()
	seat, _ = m.seats.Enter(ctx, waiting, keyqueue.Options{Slots: max(size/4, 1), Deadline: time.Now().Add(recheck)})
	return seat
}
