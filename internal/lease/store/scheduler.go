package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/dedicated"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/group"
)

const (
	// batchTimeout bounds each batch and each attempt to connect.
	batchTimeout = 5 * time.Second
	// overtakeAfter is how long a serial batch keeps the next from starting on another connection.
	overtakeAfter = 10 * time.Millisecond
	// reserveAhead is how long before a renewal other work leaves a connection free for it. A batch
	// that began earlier has ended, or is about to be given up.
	reserveAhead = batchTimeout - time.Second
	// pingEvery keeps a session within the time for which the server lets it idle.
	pingEvery = time.Second
	// IdleTimeout is how long an unused connection is kept, unless it is pinned.
	IdleTimeout = 3 * time.Second
)

// serial reports whether batches of kind k wait for each other. A statement
// costs the server as much as ten of its rows, so two small batches side by side
// are slower than one large one.
func (k kind) serial() bool { return k != kindRenew && k != kindJob }

// scheduler gives batches to the store's connections, as [lanes] chooses. A connection takes
// no batch until it is open, so a full pool delays nothing that another can do.
type scheduler struct {
	store *Store
	ops   group.Group[kind, *op]
	conns dedicated.Set
	wake  dedicated.Signal

	nextRenewal moment // see [Store.ExpectRenewal]
	answered    moment // when the server last answered a batch of any other kind

	mu      sync.Mutex
	lanes   lanes
	serial  *time.Timer // of the serial batch that holds back the others
	overdue *time.Timer // fires when a waiting renewal becomes urgent
}

// moment is a time on the monotonic clock, or the zero time, for concurrent use.
type moment struct{ at atomic.Pointer[time.Time] }

func (m *moment) set(t time.Time) { m.at.Store(&t) }

func (m *moment) get() time.Time {
	if t := m.at.Load(); t != nil {
		return *t
	}
	return time.Time{}
}

func newScheduler(s *Store, conns int) *scheduler {
	return &scheduler{
		store: s, lanes: lanes{conns: conns}, wake: make(dedicated.Signal, 1), ops: group.Group[kind, *op]{Limit: batchWeight, Undo: passLate},
		conns: dedicated.Set{DB: s.db, Max: conns, Redial: 250 * time.Millisecond, OpenTimeout: batchTimeout, Recheck: pingEvery, Idle: IdleTimeout},
	}
}

// submit queues ops together.
func (s *scheduler) submit(ops ...*op) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range ops {
		var opened *batch
		o.request, opened = s.ops.Submit(o.ctx, o.kind, o.weight, o)
		s.lanes.add(o, opened)
	}
	s.dispatch()
}

func (s *scheduler) do(o *op) error {
	s.submit(o)
	return o.request.Wait()
}

// next returns the batch to run, or nil if none may start. The caller holds s.mu.
func (s *scheduler) next() *ready {
	now, renewal := time.Now(), s.nextRenewal.get()
	return s.lanes.next(now, !renewal.IsZero() && renewal.Sub(now) < reserveAhead, s.serial != nil)
}

// dispatch finds a connection for what is ready. The caller holds s.mu.
func (s *scheduler) dispatch() {
	if s.store.ctx.Err() != nil {
		s.lanes.fail(context.Cause(s.store.ctx))
	}
	if s.overdue != nil {
		s.overdue.Stop()
		s.overdue = nil
	}
	if s.next() != nil {
		s.wake.Raise()
		if n := s.conns.Len(); n < s.conns.Max && s.conns.Busy() && (n == 0 || !s.lanes.onlyAside()) {
			s.connect(n > 0)
		}
	} else if b := s.lanes.mostUrgent(); b != nil {
		s.overdue = time.AfterFunc(time.Until(b.urgent), func() { s.submit() })
	}
}

// patienceLeft returns how much longer the server has before it has answered nothing, but
// perhaps renewals, for patience. Their lane being in order, requests move up until then.
func (s *scheduler) patienceLeft(patience time.Duration) time.Duration {
	return time.Until(s.answered.get().Add(patience))
}

// Backlogged reports whether requests other than renewals are waiting for a server that has answered one within patience.
func (s *Store) Backlogged(patience time.Duration) bool {
	s.scheduler.mu.Lock()
	defer s.scheduler.mu.Unlock()
	return len(s.scheduler.lanes.others) > 0 && s.scheduler.patienceLeft(patience) > 0
}

// connect opens a connection in the background, if the set allows. The caller holds s.mu.
func (s *scheduler) connect(spare bool) {
	c := &session{tables: s.store.tables, owner: []byte(s.store.Owner), wake: s.store.wake}
	s.conns.Start(s.store.ctx, dedicated.Worker{
		Spare: spare, SetUp: c.open, Wake: s.wake,
		Work:  func(ctx context.Context) error { return s.work(ctx, c) },
		Check: func(ctx context.Context, _ time.Duration) error { return s.ping(ctx, c) },
		Closed: func(why error, served bool) {
			s.mu.Lock()
			defer s.mu.Unlock()
			if !served && !spare {
				s.lanes.fail(classify(errs.Wrap("connect", why)))
			} else if served && s.conns.Len() == 0 && s.conns.Pinned() && s.store.ctx.Err() == nil {
				s.connect(false) // the pool may be full by the time that a renewal is due
			}
			s.dispatch()
		},
	})
}

// work runs batches on c until none may start, or c fails.
func (s *scheduler) work(ctx context.Context, c *session) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for b := s.next(); b != nil && err == nil && ctx.Err() == nil; b = s.next() {
		err = s.run(ctx, c, b)
	}
	s.dispatch() // what waited for a failed batch need not wait for c to close
	return err
}

// run sends one batch. The caller holds s.mu, which is unlocked meanwhile.
func (s *scheduler) run(ctx context.Context, c *session, b *ready) error {
	s.lanes.start(b)
	defer s.lanes.end(b)
	requests := b.Send()
	if len(requests) == 0 {
		return nil
	}
	if b.Key.serial() {
		defer s.holdBack()()
	}
	s.dispatch()
	s.mu.Unlock()
	defer s.mu.Lock()
	returned, name := false, requests[0].Value.name()
	defer func() {
		if !returned { // a tracer of the user's may panic
			b.Fail(classify(errs.Unknown(errs.ErrPanicked)))
		}
	}()
	err := c.run(ctx, b.Key, requests)
	returned = true
	if c.used = time.Now(); err == nil && b.Key != kindRenew {
		s.answered.set(c.used)
	}
	if err == nil && name != "" {
		s.store.used(name)
	}
	s.ops.Yield(kindTake, kindRelease)
	return err
}

// holdBack keeps serial batches from starting until the returned function is called,
// or overtakeAfter has passed. Both are called with s.mu held.
func (s *scheduler) holdBack() (end func()) {
	var timer *time.Timer
	end = func() {
		if timer.Stop(); s.serial == timer {
			s.serial = nil
		}
	}
	timer = time.AfterFunc(overtakeAfter, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		end()
		s.dispatch()
	})
	s.serial = timer
	return end
}

// ping goes by what c has sent, since it may be woken for requests that are then withdrawn.
func (s *scheduler) ping(ctx context.Context, c *session) error {
	if c.ping == "" || time.Since(c.used) < pingEvery/2 {
		return nil
	}
	s.submit() // another connection must take what this one was woken for
	ctx, cancel := context.WithTimeout(ctx, 2*pingEvery)
	defer cancel()
	return c.exec(ctx, c.ping)
}
