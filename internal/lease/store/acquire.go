package store

import (
	"context"
	"crypto/rand"
	"errors"
	random "math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// busyTries is how often a caller that will not wait tries a row that looks
// free. Our own transactions end within that; an open guard may not. Batches
// that the server turns down, as after a deadlock, get as many tries again.
const busyTries = 8

// Acquisition is one call of [Store.Acquire].
type Acquisition struct {
	// Ticket is its rank in line, which [Request.Wait] sets.
	Ticket Ticket

	store   *Store
	request *Request
	choice  int
	places  []place // where it may be in line
	heldOff int     // see [Acquisition.checkGuards]

	prunedSince time.Time // see [Acquisition.outlastsPrune]

	abandoned *op        // what the end of its context left running
	late      chan error // the result of that
	// doubts counts the failed attempts that the server has yet to account for.
	doubts atomic.Int32
}

// Denial is what an attempt learnt of why it was not granted.
type Denial struct {
	// Blocked is set if the name is held or is due to an earlier waiter, rather than just busy.
	Blocked bool
	At      int           // the index of the name that could not be had
	Ahead   int           // how many waiters go first there
	Left    time.Duration // until that name is free, if nobody renews it
	Now     int64         // the server's clock, or 0 if the attempt told nothing
	Took    time.Duration
}

// Acquire takes r's names, or returns rowlatch.ErrLocked. After any error, whatever
// it may have been granted is given back as soon as the server can be reached. If
// that is still to come, the error matches [errs.ErrUnknownOutcome].
func (s *Store) Acquire(ctx context.Context, r Request) (*Grant, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	s.aboutToUse(ctx, r.Names[0])
	a := &Acquisition{Ticket: s.newTicket(), store: s, request: &r, choice: random.IntN(MaxSlots), late: make(chan error, 1)}
	promised := r.promise()
	g, err := a.run(ctx)
	if err == nil {
		g.promised = promised
		return g, nil
	}
	if o := a.abandoned; o != nil {
		a.cleanUp(o.take, func() error { return <-a.late }, a.places)
	} else if len(a.places) > 0 {
		a.cleanUp(nil, func() error { return nil }, a.places)
	}
	if a.doubts.Load() > 0 && !errs.IsUnknown(err) {
		err = errs.Unknown(err)
	}
	return nil, err
}

func newID() []byte {
	id := make([]byte, 16)
	_, _ = rand.Read(id) // it never fails
	return id
}

func (a *Acquisition) run(ctx context.Context) (*Grant, error) {
	if h := a.request.Handover; h != nil {
		if g, err := a.succeed(ctx, h); g != nil || err != nil {
			return g, err
		}
	}
	// The next attempt notices if ctx has ended.
	pause := func(n int, base, limit time.Duration) { _ = conn.Sleep(ctx, conn.Backoff(n, base, limit)) }
	var failures, busied, rejected, resizes int
	for skip := a.request.SkipLine; ; skip = false {
		sent := time.Now()
		t, err := a.attempt(ctx, skip, nil)
		switch {
		case err == nil:
			failures = 0
		case errors.Is(err, errBusy):
			t = &take{Denial: Denial{Left: MaxTTL}}
		case IsTransient(err) && ctx.Err() == nil && failures+1 < maxFailures && !errors.Is(err, errs.ErrPoolFull): // that has had its wait
			failures++
			pause(failures, 5*time.Millisecond, time.Second)
			continue
		default:
			return nil, err
		}

		switch {
		case t.refusal != nil:
			return nil, t.refusal
		case t.outcome == granted:
			return t.asGrant(sent), nil
		case t.outcome == resized:
			if resizes++; resizes > 2 { // callers that disagree on the slots are undoing each other's work
				pause(resizes, time.Millisecond, 250*time.Millisecond)
			}
			continue
		}
		stop := rowlatch.ErrLocked
		if t.Blocked, t.Took = t.outcome == blocked, time.Since(sent); a.request.Wait != nil {
			stop = a.request.Wait(ctx, a, t.Denial)
		}
		a.checkGuards(ctx, t)
		switch {
		case stop == nil:
		case stop != rowlatch.ErrLocked: //nolint:errorlint // a context's cause may wrap it
			return nil, stop
		case err != nil: // the whole batch failed, which does not show that anybody has these names
			if rejected++; rejected > busyTries {
				return nil, err
			}
			pause(rejected, time.Millisecond, 50*time.Millisecond)
		case t.outcome == busy && busied < busyTries:
			busied++
			pause(busied, time.Millisecond, 50*time.Millisecond)
		case t.outcome == busy && a.outlastsPrune(ctx, t):
			pause(busied, time.Millisecond, 50*time.Millisecond)
		default:
			return nil, stop
		}
	}
}

// attempt asks once, as a new holder, in place of from if that is set. No holder is used twice,
// so a request that arrives late cannot be mistaken for a later one, or disturb it.
func (a *Acquisition) attempt(ctx context.Context, skipLine bool, from *Grant) (*take, error) {
	if ctx.Err() != nil {
		return nil, conn.Cancelled(ctx)
	}
	a.choice++
	t := &take{Request: a.request, holder: newID(), ticket: a.Ticket, inLine: a.places, choice: a.choice, from: from}
	if skipLine {
		t.ticket.Since = skipsLine
	}
	err := a.do(&op{kind: kindTake, ctx: ctx, take: t, weight: len(t.Names) + t.payload()>>10 + a.store.takeWeight})
	if err != nil && a.abandoned == nil && t.mayHold(err) {
		a.cleanUp(t, func() error { return err }, nil)
	}
	return t, err
}

// do runs o. If o is abandoned, whether the outcome is known is left to [Acquisition.cleanUp].
func (a *Acquisition) do(o *op) error {
	o.late = a.late
	err := a.store.scheduler.do(o)
	if o.request.Abandoned() {
		a.abandoned, err = o, conn.Cancelled(o.ctx)
	}
	return err
}
