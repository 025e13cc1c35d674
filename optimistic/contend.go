package optimistic

import (
	"context"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/write"
)

// lockedCalls is how many calls in a row's queue go straight to the row lock
// after one had to. They would most likely lose the same races first.
const lockedCalls = 256

// turn is the setting of one read and one write.
type turn struct {
	db    *conn.Handle
	mode  dialect.LockMode // of the read
	lock  *conn.RowLock    // nil unless the call has taken a connection for the row lock
	usual time.Duration    // how long the call's last turn without one took
}

// handle returns where to send the next statement.
func (t turn) handle() *conn.Handle {
	if t.lock != nil {
		return t.lock.Handle
	}
	return t.db
}

// change calls fn, which runs users' functions. The row lock may be given up meanwhile.
func (t turn) change(ctx context.Context, fn func() error) (err error) {
	if t.lock == nil {
		return fn()
	}
	t.lock.During(ctx, t.usual, func() { err = fn() })
	return err
}

// contend runs round until it does not lose a race. place may be nil.
func (s *Store[T]) contend(ctx context.Context, r *request, place *ticket, out *conn.Outcome, round func(context.Context, turn) error) error {
	h, p := r.db, s.policy
	mayLock := func() bool {
		return !p.NeverLock && r.table.Engine == "" && !r.table.Unlockable && (!s.needsPool.Load() || !h.Cramped())
	}
	sendAhead := func(calls int64) {
		if place != nil {
			place.State().Store(calls)
		}
	}
	locked := place != nil && place.State().Add(-1) >= 0 && mayLock()
	var usual time.Duration
	for n, lockAfter := 1, p.LockAfter; ; n++ {
		out.Attempts++
		var err error
		if locked {
			err = conn.ReadThenWrite(ctx, h, &r.row, write.Plain(r.plan), func(lock *conn.RowLock) error {
				err := round(ctx, turn{h, dialect.LockUpdate, lock, usual})
				if lock.GivenUp {
					locked, lockAfter = false, n+p.LockAfter
					sendAhead(0)
					if usual > 0 && h.Cramped() { // it was not just slow
						s.needsPool.Store(true)
					}
				}
				return err
			})
			err = write.AtCommit(ctx, h, err, write.Idle(r.plan, r.row))
		} else {
			start := time.Now()
			err = round(ctx, turn{db: h, mode: lockIn(h)})
			usual = time.Since(start)
		}
		if !lostRace(err) {
			return err
		}
		out.Conflicts++
		switch {
		case h.InTx():
			return err // only the transaction's owner can run it again
		case !locked && n >= lockAfter && n < p.Attempts && mayLock():
			locked = true
			sendAhead(lockedCalls)
		default:
			if err := p.pacing().Pause(ctx, n, err); err != nil {
				return err
			}
		}
	}
}
