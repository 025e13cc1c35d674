package meter

import (
	"context"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/keyqueue"
)

// Wait carries out c, a [Take] of one unit, as soon as it is allowed.
func (m *Meter) Wait(ctx context.Context, c Call) error {
	return m.report(ctx, "ratelimit.wait", c.Key, func(ctx context.Context, out *conn.Outcome) error {
		start := time.Now()
		defer func() { out.Wait = time.Since(start) }()
		w := waiter{Meter: m, call: c, out: out}
		if deadline, ok := ctx.Deadline(); ok {
			// To ask at the last moment would take a unit for a caller who is gone when the answer comes.
			w.latest = deadline.Add(-min(deadline.Sub(start)/10, trust))
		}
		return w.wait(ctx)
	})
}

// waiter is one call of [Meter.Wait].
type waiter struct {
	*Meter
	call   Call
	out    *conn.Outcome
	latest time.Time // at which it may ask, or zero
}

func (w *waiter) wait(ctx context.Context) error {
	personal, err := w.personal(ctx)
	if err != nil {
		return err
	}
	if !personal {
		turn, err := w.queue(ctx)
		if err != nil {
			return err
		}
		defer turn.Leave()
	}
	for {
		v, err := w.do(ctx, w.call, w.out)
		if err != nil || v.Allowed {
			return err
		}
		if err := w.inTime(v.RetryAfter); err != nil {
			return err
		}
		given, trusted := w.exhausted.watch(w.call.Key)
		select {
		case <-time.After(min(v.RetryAfter, trusted)):
		case <-given:
		case <-ctx.Done():
		}
	}
}

// queue returns when it is w's turn to ask. As many ask at once as can be allowed within [trust], so
// a slow limit serves its waiters in order, and a fast one is not held back by round trips.
func (w *waiter) queue(ctx context.Context) (*keyqueue.Ticket[Call, struct{}], error) {
	c := w.call
	slots := c.Burst
	if c.Rate > 0 {
		slots, _ = mulAddDiv(c.Rate, int64(trust), 0, int64(c.Period))
	}
	o := keyqueue.Options{Slots: int(max(min(slots, c.Burst, batchWeight), 1)), Deadline: w.latest}
	if !w.latest.IsZero() {
		if turn, err := w.waiters.Enter(ctx, c, keyqueue.Options{Slots: o.Slots, Deadline: time.Now()}); err == nil {
			return turn, nil
		}
		v, err := w.do(ctx, Call{Op: Glance, Key: c.Key, Limit: c.Limit, N: 1}, w.out)
		if err != nil {
			return nil, err
		}
		if err := w.inTime(v.RetryAfter + c.serves(max(int64(w.waiters.Waiting(c))-v.Remaining, 0))); err != nil {
			return nil, err
		}
	}
	turn, err := w.waiters.Enter(ctx, c, o)
	if err != nil && ctx.Err() == nil {
		w.out.Guard, err = refusal, fmt.Errorf("others were waiting for the limit until it was too late: %w", context.DeadlineExceeded)
	}
	return turn, err
}

// serves returns the least time in which l gives n more units to a key that has just had one.
func (l Limit) serves(n int64) time.Duration {
	if l.Rate == 0 {
		n /= l.Burst
	}
	d, _ := mulAddDiv(n, int64(l.Period), 0, max(l.Rate, 1))
	return min(time.Duration(d), MaxPeriod)
}

// inTime returns an error if w cannot wait for d.
func (w *waiter) inTime(d time.Duration) error {
	if !w.latest.IsZero() && time.Until(w.latest) < d {
		w.out.Guard = refusal
		return fmt.Errorf("the limit allows this call in %v at the soonest, which is too late: %w", d.Round(time.Millisecond), context.DeadlineExceeded)
	}
	return nil
}
