package lease

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/lease/store"
)

const (
	// maxAhead is how far a tick may be ahead of the database's clock.
	maxAhead = time.Minute
	// unseenHolder is for how long a call goes on trying a lease that is refused although the table
	// shows no holder. That outlasts a request in flight, and the place in line of a dead waiter.
	unseenHolder = store.PlaceTTL + time.Second
)

// Once runs fn under the named lease, unless tick or a later one has succeeded under
// that name, or another holder is running. In those cases it returns false and nil.
//
// tick is the time for which the job was scheduled, and must be the same instant in
// every process, to the microsecond. The zero time is an error. So is a tick more than
// a minute ahead of the database's clock, which would silence the job until then.
//
// ran reports whether fn was called, and true with a nil error means that its success
// is durably recorded. That is done even if ctx has ended, so fn must return an error if
// it stops early. If fn fails or panics, or the process dies, the tick stays open for
// another call. It also does if the lease is lost before the success is recorded: Once then
// returns [rowlatch.ErrLockLost] even if fn returned nil. So fn must be safe to run again.
//
// With [Wait], Once waits that long for a holder that is running, and runs fn if that one
// leaves the tick open. It does not take [MinHold], or [Slots] above 1.
func (l *Locker) Once(ctx context.Context, name string, tick time.Time, fn func(ctx context.Context, l *Lock) error, opts ...Option) (ran bool, err error) {
	o, err := l.jobOptions("Once", name, opts)
	switch {
	case err != nil:
		return false, err
	case fn == nil:
		return false, hold.ErrNilFunc
	case tick.Before(time.Time{}.Add(time.Microsecond)):
		return false, hold.Wrap(name, errors.New("the tick is the zero time, or earlier; give the time for which the job was scheduled"))
	}
	t := &turn{locker: l, name: name, tick: tick, opts: opts, fn: fn, limit: hold.Within(0)}
	if o.wait != nil {
		t.limit = hold.Within(*o.wait)
	}
	err = l.operate(ctx, "lease.once", name, func(ctx context.Context) error {
		job, err := l.job(ctx, name)
		switch {
		case err != nil:
			return err
		case tick.After(job.Now.Add(maxAhead)):
			return hold.Wrap(name, fmt.Errorf("the tick %s is more than a minute ahead of the database's clock, which reads %s",
				tick.UTC().Format(time.RFC3339), job.Now.Format(time.RFC3339)))
		case job.Done(tick):
			l.warnIfSilenced(name, job)
			return nil
		}
		return t.take(ctx)
	})
	return t.ran, err
}

// jobOptions checks the name and the options of a scheduled job.
func (l *Locker) jobOptions(call, name string, opts []Option) (options, error) {
	o, err := l.config.options(opts)
	switch {
	case err != nil:
		return o, err
	case o.slots != 1:
		return o, fmt.Errorf("rowlatch: %s runs one holder at a time, and does not take Slots(%d)", call, o.slots)
	case o.minHold != 0:
		return o, fmt.Errorf("rowlatch: %s does not take MinHold: it remembers the last tick, and a kept lease would only hold off a retry or the next tick", call)
	}
	return o, hold.CheckName(name)
}

func (l *Locker) job(ctx context.Context, name string) (store.Job, error) {
	job, err := l.store.Job(ctx, name)
	return job, hold.Wrap(name, err)
}

func (l *Locker) warnIfSilenced(name string, job store.Job) {
	if job.Last.After(job.Now.Add(maxAhead)) {
		l.engine.Log.Warn("rowlatch: the database's clock has gone back, and a job will not run until it passes the job's last tick",
			"lock", name, "tick", job.Last, "clock", job.Now)
	}
}

// turn is one attempt at a tick that has been seen to be open.
type turn struct {
	locker *Locker
	name   string
	tick   time.Time
	period time.Duration // if set, tick moves on to its latest multiple when the lease is had
	limit  hold.Limit    // on waiting for a holder that is running
	opts   []Option
	fn     func(context.Context, *Lock) error

	ran    bool // fn was called
	failed bool // and returned an error
	done   bool // the tick has succeeded, here or elsewhere
}

// take runs the tick under the lease, unless it turns out to be done or another is running.
func (t *turn) take(ctx context.Context) error {
	lock, err := t.lock(ctx)
	if lock == nil {
		return err
	}
	err = lock.run(ctx, func(held context.Context, lock *Lock) error {
		job, err := lock.job(held)
		if t.done = job.Done(t.tick); err != nil || t.done {
			return err
		}
		if held.Err() != nil {
			return hold.Wrap(t.name, conn.Cancelled(held))
		}
		if t.period > 0 {
			t.tick = later(t.tick, store.TickAt(job.Now, t.period))
		}
		t.ran = true
		if err := t.fn(held, lock); err != nil {
			t.failed = true
			return err
		}
		err = lock.record(ctx, t.tick)
		t.done = err == nil
		return err
	})
	if t.done {
		return nil // a loss after this point has harmed nothing
	}
	return err
}

// lock returns the lease, or nil if the tick is done or another holder is running.
//
// A refusal alone does not show that. The holder may have come for an earlier tick that is
// done, and then it will run nothing: to give way to it would leave this tick to nobody.
func (t *turn) lock(ctx context.Context) (*Lock, error) {
	l, secret := t.locker, store.TickSecret(t.tick)
	opts := append(slices.Clip(t.opts), func(o *options) { o.secret = secret })
	var unseen hold.Limit
	for n := 1; ; n++ {
		lock, err := l.TryLock(ctx, t.name, opts...)
		if !errors.Is(err, rowlatch.ErrLocked) || ctx.Err() != nil {
			return lock, err
		}
		job, err := l.job(ctx, t.name)
		if t.done = job.Done(t.tick); err != nil || t.done {
			return nil, err
		}
		if job.Held || n == 1 {
			unseen = hold.Within(unseenHolder)
		}
		if running := job.Held && !job.Leaving || unseen.Over(); running && t.limit.Over() {
			return nil, nil
		}
		if err := l.sleep(ctx, conn.Backoff(n, 5*time.Millisecond, 500*time.Millisecond)); err != nil {
			return nil, hold.Wrap(t.name, err)
		}
	}
}

// sleep waits for d, unless ctx ends or the locker is closed.
func (l *Locker) sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-l.store.Closed():
	case <-ctx.Done():
		return conn.Cancelled(ctx)
	}
	return l.engine.Err()
}
