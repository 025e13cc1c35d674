package store

import (
	"context"
	"sync/atomic"
	"time"
)

// Grant is one acquisition. It is all that is needed to renew, release or guard
// it, from any store on the same tables.
type Grant struct {
	Names  []string
	Slot   int
	Slots  int // how many its name has, or 0 if that is not known
	Holder []byte
	Token  int64
	// Sent is a time before the request left, so the lease lasts until Sent + TTL at least.
	Sent time.Time
	// SkippedLine is set if it was granted under [Request.SkipLine].
	SkippedLine bool
	// Unguarded may be set before its release, if no guard of it has been sent or ever will be.
	// MySQL then need not clear the holder that guards read.
	Unguarded atomic.Bool

	promised *atomic.Int64 // the time.Duration of its rows' promise, if they have one
}

func (g *Grant) keys() []Key {
	return column(g.Names, func(name string) Key { return Key{name, g.Slot} })
}

func (g *Grant) ops(ctx context.Context, k kind, c change) []*op {
	return column(g.Names, func(name string) *op {
		c := c
		c.Key, c.holder, c.semaphore = Key{name, g.Slot}, g.Holder, g.Slots > 1
		c.unguarded = g.Unguarded.Load()
		return &op{kind: k, ctx: ctx, weight: 1, change: &c}
	})
}

// Renewal is one grant's part in [Store.RenewAll].
type Renewal struct {
	Grant *Grant
	TTL   time.Duration // at most that of its request
	// Urgent is when it may take a connection that is kept for other work. Renewals go in this order.
	Urgent time.Time
	// Ctx withdraws the renewal if it ends before that is sent.
	Ctx context.Context
	// Done is called with the result: nil if all of the grant's names were
	// renewed, and a [GoneError] if one of them never will be. After nil, the lease
	// lasts until sent + TTL at least.
	Done func(sent time.Time, err error)
}

// MaxRenewals is how many names fill a batch of [Store.RenewAll].
const MaxRenewals = batchWeight

// ExpectRenewal says when RenewAll is next due, or with the zero time that it is
// not, so that other work leaves it a connection.
func (s *Store) ExpectRenewal(at time.Time) { s.scheduler.nextRenewal.set(at) }

// RenewAll makes one attempt to keep each grant for at least its TTL from now.
func (s *Store) RenewAll(renewals []Renewal) {
	var all []*op
	for _, r := range renewals {
		for _, o := range r.Grant.ops(r.Ctx, kindRenew, change{ttl: r.TTL}) {
			// A frozen connection must be given up while there is time to try another.
			o.timeout, o.urgent = max(r.TTL/4, time.Second), r.Urgent
			all = append(all, o)
		}
	}
	s.scheduler.submit(all...)
	for _, r := range renewals {
		var result error
		var sent time.Time
		for _, o := range all[:len(r.Grant.Names)] {
			switch err := o.request.Wait(); {
			case err != nil && !IsGone(result):
				result = err
			case err == nil && (sent.IsZero() || o.sent.Before(sent)):
				sent = o.sent
			}
		}
		all = all[len(r.Grant.Names):]
		r.Done(sent, result)
	}
}

// Extend keeps g for at least ttl from now or, with exact, for just that long. If g is
// no more, it returns a [GoneError].
func (s *Store) Extend(ctx context.Context, g *Grant, ttl time.Duration, exact bool) error {
	if err := CheckTTL(ttl, time.Millisecond); err != nil {
		return err
	}
	if err := s.raisePromise(ctx, g, ttl); err != nil {
		return err
	}
	return s.persist(ctx, g.ops(ctx, kindRenew, change{ttl: ttl, exact: exact}))
}

// Release frees g, or leaves it to the end of its minimum hold. If g was gone
// already, it returns a [GoneError]. A quiet release wakes no waiter.
func (s *Store) Release(ctx context.Context, g *Grant, quiet bool) error {
	return s.persist(ctx, g.ops(ctx, kindRelease, change{quiet: quiet}))
}

// Revoke frees g at once, whatever its minimum hold.
func (s *Store) Revoke(ctx context.Context, g *Grant) error {
	return s.persist(ctx, g.ops(ctx, kindRelease, change{exact: true}))
}

// GiveBack is [Store.Release] for a holder that cannot call again. Any number of those can come
// at once, so it goes on past the end of ctx for as long as the server is working through them.
func (s *Store) GiveBack(ctx context.Context, g *Grant, quiet bool) error {
	return s.persistWithin(patience{ctx, s.scheduler}, g.ops(context.WithoutCancel(ctx), kindRelease, change{quiet: quiet}))
}
