// Package wait is how a caller waits for a lease that another process has: it
// stands in line in the database, polls, and on PostgreSQL listens for a release.
//
// A free slot goes to a caller only if the live waiters with earlier tickets leave
// one over, so each waiter has a bounded number ahead of it. A waiter that dies
// stops refreshing its place, and drops out.
package wait

import (
	"context"
	"encoding/hex"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dedicated"
	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/lease/store"
)

const (
	// placeRefresh is how often a waiter renews its place, well within [store.PlaceTTL].
	placeRefresh = 500 * time.Millisecond
	// streakLimit is how long a process may pass a name among its own callers, ahead
	// of the line. Such a hand-over needs no wake-up in another process.
	streakLimit = 20 * time.Millisecond
)

// Line takes the leases of one store, waiting if it must.
type Line struct {
	store    *store.Store
	listener *listener
	crowds   crowds
	streaks  sync.Map // by name, the baton for the next caller
}

// baton lets a caller go on with a streak.
type baton struct {
	began    time.Time
	handover *store.Handover // set if the last holder's release is still to come
}

// New returns the line for s, whose pool is db. It starts nothing.
func New(db *conn.Handle, s *store.Store, log *slog.Logger) *Line {
	l := &Line{store: s, listener: newListener(db, s.MayListen, log)}
	s.OnDue = func(id []byte) { l.listener.raise(hex.EncodeToString(id)) }
	return l
}

// Close gives up the connection for notifications.
func (l *Line) Close() { l.listener.close() }

// Grant is a lease that was taken through a [Line].
type Grant struct {
	*store.Grant
	streak time.Time // when this process's run of holds on the name began, or zero if it may have none
}

// Acquire is [store.Store.Acquire] for a caller that waits within limit.
func (l *Line) Acquire(ctx context.Context, r store.Request, limit hold.Limit) (Grant, error) {
	w := &waiter{listener: l.listener, limit: limit}
	if r.Slots > 1 {
		w.member = &member{crowds: &l.crowds, name: r.Names[0]}
	}
	defer w.stop()
	var streak time.Time
	plain := len(r.Names) == 1 && r.Slots == 1 // only such a name can be handed over
	if plain {
		kept, _ := l.streaks.LoadAndDelete(r.Names[0])
		b, ok := kept.(baton)
		streak, r.SkipLine, r.Handover = b.began, ok, b.handover
	}
	r.Wait = w.wait
	g, err := l.store.Acquire(ctx, r)
	if err == nil && plain && !g.SkippedLine {
		streak = time.Now()
	}
	return Grant{g, streak}, err
}

// Release is [store.Store.GiveBack]. If a caller in this process is waiting behind h,
// that may go before other processes if the streak has not run out.
func (l *Line) Release(ctx context.Context, g Grant, h *hold.Hold) error {
	left := streakLimit - time.Since(g.streak)
	if !h.Awaited() || g.streak.IsZero() || left <= 0 {
		return l.store.GiveBack(ctx, g.Grant, false)
	}
	b := baton{began: g.streak}
	if h.MayAdmit() {
		b.handover = l.store.Offer(g.Grant)
	}
	l.streaks.Store(g.Names[0], b)
	time.AfterFunc(left+streakLimit, func() { l.streaks.CompareAndDelete(g.Names[0], b) })
	if b.handover == nil {
		return l.store.GiveBack(ctx, g.Grant, true)
	}
	h.Admit()
	return l.store.HandOver(ctx, b.handover)
}

// waiter is one caller in line.
type waiter struct {
	listener  *listener
	limit     hold.Limit
	id        []byte           // of its ticket, once it has had to wait
	wake      dedicated.Signal // raised by a notification
	refreshed time.Time
	member    *member // set if it waits for a semaphore
	misses    int     // how often in a row a slot of that looked free and could not be had
	poller
}

// wait stands in line, and sleeps until another attempt is worth making.
func (w *waiter) wait(ctx context.Context, a *store.Acquisition, d store.Denial) error {
	if w.limit.Over() {
		return rowlatch.ErrLocked
	}
	if w.id == nil {
		w.id, w.wake, w.moved = a.Ticket.ID, w.listener.add(a.Ticket.ID), time.Now()
	}
	w.listener.start()
	if err := w.stand(ctx, a, d); err != nil && !store.IsTransient(err) {
		return err
	}
	if err := w.pause(ctx, d); !errors.Is(err, rowlatch.ErrLocked) {
		return err
	}
	return nil // one last attempt is due
}

func (w *waiter) pause(ctx context.Context, d store.Denial) error {
	if w.member != nil {
		// Waiters whose slots have open guards would otherwise wake each other without rest.
		if w.misses++; d.Blocked {
			w.misses = 0
		} else if w.misses > 2 {
			if err := w.limit.Pause(ctx, conn.Backoff(w.misses, minPoll, maxPoll), nil); err != nil {
				return err
			}
		}
		if !w.member.polls(w.wake) && !w.refreshed.IsZero() {
			defer func() { w.moved = time.Now() }()
			return w.limit.Pause(ctx, placeRefresh+rand.N(placeRefresh/4), w.wake)
		}
		d.Ahead = min(d.Ahead, 1) // any number of slots can come free at once
	}
	return w.limit.Pause(ctx, w.interval(d, w.listener.listening.Load()), w.wake)
}

// stand keeps the caller in the lines up to the first name that it cannot have, and in
// none beyond. That is the same as taking locks in order, so it cannot deadlock with
// callers that do.
func (w *waiter) stand(ctx context.Context, a *store.Acquisition, d store.Denial) (err error) {
	if d.Now == 0 {
		return nil // the attempt told nothing
	}
	if a.Ticket.Since == store.NotInLine {
		a.Ticket.Since = d.Now
	}
	switch n := d.At + 1; {
	case n < a.Lines():
		err = a.LeaveFrom(ctx, n)
	case n > a.Lines() || time.Since(w.refreshed) > placeRefresh:
		if err = a.JoinUpTo(ctx, n); err == nil {
			w.refreshed = time.Now()
		}
	}
	return err
}

func (w *waiter) stop() {
	if w.id != nil {
		w.listener.remove(w.id)
	}
	if w.member != nil {
		w.member.leave()
	}
}

// The bounds on the pause of the first waiter in line. With notifications,
// polling only has to make up for one that was missed, and for dead waiters.
const (
	minPoll         = time.Millisecond
	maxPoll         = 100 * time.Millisecond
	minPollNotified = 10 * time.Millisecond
)

// poller paces one waiter.
type poller struct {
	at, ahead int
	moved     time.Time // when the line last moved
}

// interval returns the pause after the denial t. It is a fraction of the time for which the
// line has stood still, so a lease lies idle for a fraction of its last hold.
// Those behind the second poll less often, and so does everybody while attempts
// take long, so that polling cannot swamp a busy server.
func (p *poller) interval(t store.Denial, listening bool) time.Duration {
	if t.At != p.at || t.Ahead != p.ahead {
		p.at, p.ahead, p.moved = t.At, t.Ahead, time.Now()
	}
	least, most := minPoll, maxPoll
	if t.Blocked && listening {
		least, most = minPollNotified, placeRefresh
	}
	d := min(max(time.Since(p.moved)/4, least, 2*t.Took), most)
	d = min(d*time.Duration(max(t.Ahead, 1)), placeRefresh)
	d = d/2 + rand.N(d/2)
	if t.Blocked {
		d = min(d, t.Left+minPoll)
	}
	return d
}
