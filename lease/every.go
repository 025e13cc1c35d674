package lease

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/lease/store"
)

const (
	minPeriod = 10 * time.Millisecond
	maxPeriod = store.MaxTTL
	// leastJobTTL bounds the TTL that Every chooses, since a shorter lease is lost to any hiccup.
	leastJobTTL = 2 * time.Second
	// leastPoll is the shortest pause between two looks at another's run.
	leastPoll = 10 * time.Millisecond
	// maxSleep is how long Every trusts a timer, which stands still while the
	// machine is suspended and knows nothing of a step of the database's clock.
	maxSleep = time.Minute
)

// Every runs fn once for each tick, as [Locker.Once] does, in whichever process is
// first. Call it in all of them. The ticks are the multiples of period since 1970-01-01
// 00:00 UTC by the database's clock, and fn gets them in UTC. The period is from 10 ms
// to ten years.
//
// Only the latest tick is ever run. So a process that starts runs it at once if it has
// not succeeded, however long ago it was due, and older ticks are not made up for. Runs
// do not overlap: one that outlasts its period is not stopped, and delays the next.
//
// While a tick is open, because fn failed or its process died, every process retries it with
// backoff, first within a tenth of the period, until the next is due. fn's errors go to
// [Config.Logger] and to the observer. A panic releases the lease and goes on to the caller.
// The lease of a process that died has to run out first, so unless a TTL is set, it is a
// third of the period, from 2 to 15 seconds.
//
// Every goes on through an outage of the database. It returns, always with an error, when
// ctx ends, when the locker is closed, or on a failure that waiting cannot cure, such as a
// missing table. It does not take [Wait], [MinHold], or [Slots] above 1.
func (l *Locker) Every(ctx context.Context, name string, period time.Duration, fn func(ctx context.Context, l *Lock, tick time.Time) error, opts ...Option) error {
	o, err := l.jobOptions("Every", name, opts)
	switch {
	case err != nil:
		return err
	case fn == nil:
		return hold.ErrNilFunc
	case o.wait != nil:
		return errors.New("rowlatch: Every retries an open tick until the next is due, and does not take Wait")
	case period < minPeriod || period > maxPeriod:
		return fmt.Errorf("rowlatch: Every: the period is %v, and must be from %v to ten years", period, minPeriod)
	}
	if ttl := min(max(period/3, leastJobTTL), defaultTTL); l.config.TTL == 0 {
		opts = append([]Option{TTL(ttl)}, opts...)
	}
	r := &rota{locker: l, name: name, opts: opts, fn: fn, pace: pace{period: period, ttl: o.ttl}}
	for pause, outages := time.Duration(0), 0; ; {
		if err := l.sleep(ctx, pause); err != nil {
			return hold.Wrap(name, err)
		}
		switch pause, err = r.step(ctx); {
		case err == nil:
			outages = 0
		case l.engine.Err() != nil:
			return hold.Wrap(name, l.engine.Err())
		case ctx.Err() != nil || !passing(err):
			return conn.WithEnd(ctx, err)
		default:
			l.engine.Log.Warn("rowlatch: a scheduled job could not be run, and will be tried again", "lock", name, "error", err)
			outages++
			pause = r.afterOutage(outages)
		}
	}
}

// passing reports whether a later turn may not meet err. A try has a deadline of its own, for a server that is silent.
func passing(err error) bool {
	return curable(err) || errs.IsUnknown(err) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, hold.ErrFull)
}

// rota is one call of [Locker.Every].
type rota struct {
	locker *Locker
	name   string
	opts   []Option
	fn     func(context.Context, *Lock, time.Time) error
	pace
}

// step looks at the job, takes a turn if one is due, and returns how long to sleep. Its
// error is never fn's, which could be taken for one of the locker's own, unless ctx has ended.
func (r *rota) step(ctx context.Context) (time.Duration, error) {
	l := r.locker
	job, err := l.job(ctx, r.name)
	if err != nil {
		return 0, err
	}
	read := time.Now()
	if r.turnTo(store.TickAt(job.Now, r.period)) {
		l.warnIfSilenced(r.name, job)
	}
	if pause := r.pause(job.Now, job.Done(r.tick)); pause > 0 {
		return pause, nil
	}
	if job.Held && !job.Leaving {
		r.gaveWay(job.Now)
		return r.pause(job.Now, false), nil
	}

	t := &turn{locker: l, name: r.name, tick: r.tick, period: r.period, limit: hold.Within(0), opts: r.opts}
	t.fn = func(ctx context.Context, lock *Lock) error { return r.fn(ctx, lock, t.tick) }
	err = l.operate(ctx, "lease.every", r.name, t.take)
	r.turnTo(t.tick)
	now := job.Now.Add(time.Since(read))
	switch {
	case t.done:
		return 0, nil
	case (t.failed || t.ran && passing(err)) && ctx.Err() == nil && l.engine.Err() == nil:
		l.engine.Log.Error("rowlatch: a run of a scheduled job failed", "lock", r.name, "tick", t.tick, "error", err)
		r.failed(now)
	case err != nil:
		return 0, err
	default:
		r.gaveWay(now)
	}
	return r.pause(now, false), nil
}

// pace says when one process next looks at a job. Its times are by the database's clock.
type pace struct {
	period, ttl time.Duration

	tick            time.Time
	retryAt         time.Time
	failures, waits int // of this process, at this tick
}

// turnTo makes tick the current one, and reports whether it was not already.
func (p *pace) turnTo(tick time.Time) bool {
	if tick.Equal(p.tick) {
		return false
	}
	*p = pace{period: p.period, ttl: p.ttl, tick: tick}
	return true
}

// pause returns how long to sleep from now, or 0 if it is time for a turn.
func (p *pace) pause(now time.Time, done bool) time.Duration {
	until := p.tick.Add(p.period)
	if !done && p.retryAt.Before(until) {
		until = p.retryAt
	}
	return min(max(until.Sub(now), 0), maxSleep)
}

// firstRetry leaves half of the promised tenth of the period for reaching the database.
func (p *pace) firstRetry() time.Duration { return min(p.period/20, time.Second) }

// failed backs off from a function that has failed.
func (p *pace) failed(now time.Time) {
	p.failures++
	p.retryAt = now.Add(conn.Backoff(p.failures, p.firstRetry(), p.period/4))
}

// gaveWay backs off from another holder, but only so far that the end of its run is soon seen.
func (p *pace) gaveWay(now time.Time) {
	p.waits++
	most := min(p.period/20, p.ttl)
	p.retryAt = now.Add(max(min(p.firstRetry(), most)/2+conn.Backoff(p.waits, p.firstRetry(), most)/2, leastPoll))
}

// afterOutage returns the pause after the nth failure in a row of the database or the lease.
func (p *pace) afterOutage(n int) time.Duration {
	return conn.Backoff(n, min(p.firstRetry(), 50*time.Millisecond), time.Second)
}
