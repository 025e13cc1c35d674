package idempotency

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// Most keys are new, and a plain insert costs a server far less than the statement that can also take a row over.

// errNotNew ends an insert that has done nothing, so that the call goes on in the usual way. It never reaches the caller.
var errNotNew = errors.New("not new")

// readsAfterRepeat is how many new keys in a row it takes for calls to stop reading first. A repeat
// that has not read first pays for two round trips, and a new key that has pays for one.
const readsAfterRepeat = 8

// repeats is a part of a pool's state. It tells whether the pool has lately met keys that were not new.
type repeats struct{ readsLeft atomic.Int64 }

// repeatsOf gives a single connection a record by which it always reads first.
func repeatsOf(h *conn.Handle) *repeats {
	if pool := h.Pool(); pool != nil {
		return conn.Part[repeats](pool.State())
	}
	r := new(repeats)
	r.note(true)
	return r
}

func (r *repeats) lately() bool { return r.readsLeft.Load() > 0 }

func (r *repeats) note(repeat bool) {
	if repeat {
		r.readsLeft.Store(readsAfterRepeat)
	} else if r.lately() {
		r.readsLeft.Add(-1)
	}
}

// tryNew runs the work if the key has no row, and else fails with errNotNew or errBusy.
//
// With unread it stands in for the read that comes first. It then fails with errNotNew wherever
// that read might have answered the call: also if the key is busy, or the server takes no writes.
func (a attempt) tryNew(ctx context.Context, h *conn.Handle, unread bool) error {
	if unread { // a replay needs no seat, and must not wait long for one
		a.opts.Queued = func() error {
			if r, _, err := a.sql.peek(a, ctx, h); err == nil && r != nil {
				return errNotNew
			}
			return nil
		}
	}
	before, worked := *a.opts.Count, false
	_, err := a.transact(ctx, h, func(ctx context.Context, tx *conn.Handle) (bool, *row, error) {
		err := a.sql.insert(a, ctx, tx)
		worked = worked || err == nil
		return err == nil, nil, err
	})
	if worked {
		return err
	}
	if errors.Is(err, errNotNew) || unread && ctx.Err() == nil && (errors.Is(err, errBusy) || dialect.CodeOf(err) != dialect.Code{}) {
		*a.opts.Count = before // to an observer it was only a look
		return errNotNew
	}
	return err
}
