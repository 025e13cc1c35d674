package store

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// claimWithin is how long a release waits for its successor, who may have given up.
const claimWithin = 5 * time.Millisecond

// Handover is the release of a plain lease, offered to the next caller in this process. That
// caller's first attempt replaces the holder, so the two share one commit. It is for servers
// on which a release would wait for the disk as a grant does.
type Handover struct {
	grant    *Grant
	claimed  atomic.Bool   // by the successor, or by the holder once it has stopped waiting
	tried    chan struct{} // closed when the successor's attempt has ended
	released chan struct{} // closed when the holder has done all that it will

	// These are final once tried is closed.
	passed, doubted bool
}

// Offer returns a handover of g, for one call of [Store.HandOver] and for
// [Request.Handover]. It returns nil if this server would gain nothing by one.
func (s *Store) Offer(g *Grant) *Handover {
	if s.grantAtOnce == nil {
		return nil
	}
	return &Handover{grant: g, tried: make(chan struct{}), released: make(chan struct{})}
}

// HandOver is a quiet [Store.GiveBack], which it leaves to the successor if that comes and succeeds.
func (s *Store) HandOver(ctx context.Context, h *Handover) error {
	defer close(h.released)
	passed, doubted := h.await(ctx)
	if passed {
		return nil
	}
	err := s.GiveBack(ctx, h.grant, true)
	if doubted && IsGone(err) { // the unanswered attempt has replaced it
		return nil
	}
	return err
}

func (h *Handover) await(ctx context.Context) (passed, doubted bool) {
	select {
	case <-h.tried:
		return h.passed, h.doubted
	case <-time.After(claimWithin):
	}
	if !h.claimed.Swap(true) {
		return false, false
	}
	select {
	case <-h.tried:
		return h.passed, h.doubted
	case <-ctx.Done():
		return false, true
	}
}

// succeed returns the grant that replaces h's. If there is none, it returns once h's has been released.
func (a *Acquisition) succeed(ctx context.Context, h *Handover) (*Grant, error) {
	if !h.claimed.Swap(true) {
		sent := time.Now()
		t, err := a.attempt(ctx, true, h.grant) // the next attempt meets any failure that lasts
		h.passed = err == nil && t.outcome == granted
		h.doubted = err != nil && (a.abandoned != nil || t.mayHold(err))
		close(h.tried)
		if h.passed {
			return t.asGrant(sent), nil
		}
	}
	select {
	case <-h.released:
		return nil, nil
	case <-ctx.Done():
		return nil, conn.Cancelled(ctx)
	}
}
