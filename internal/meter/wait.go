package meter

import (
	"context"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/keyqueue"
)

// Wait carries out c, a [Take] that its limit can give, as soon as it is allowed.
func (m *Meter) Wait(ctx context.Context, c Call) error {
	return m.report(ctx, "ratelimit.wait", c.Key, func(ctx context.Context, out *conn.Outcome) error {
		start := time.Now()
		defer func() { out.Wait = time.Since(start) }()
		if personal, err := m.personal(ctx); err != nil {
			return err
		} else if !personal {
			turn, err := m.queue(ctx, c, out)
			if err != nil {
				return err
			}
			defer turn.Leave()
		}
		for {
			v, err := m.do(ctx, c, out)
			if err != nil || v.Allowed {
				return err
			}
			if err := inTime(ctx, v, out); err != nil {
				return err
			}
			given, trusted := m.exhausted.watch(c.Key)
			select {
			case <-time.After(min(v.RetryAfter, trusted)):
			case <-given:
			case <-ctx.Done():
			}
		}
	})
}

// queue returns when it is the caller's turn to ask. As many ask at once as can be allowed within
// [trust], so a slow limit serves its waiters in order, and a fast one is not held back by round trips.
func (m *Meter) queue(ctx context.Context, c Call, out *conn.Outcome) (*keyqueue.Ticket[Call, struct{}], error) {
	slots := c.Burst
	if c.Rate > 0 {
		slots, _ = mulAddDiv(c.Rate, int64(trust), 0, int64(c.Period))
	}
	o := keyqueue.Options{Slots: int(max(min(slots, c.Burst, batchWeight), 1))}
	if _, hasDeadline := ctx.Deadline(); hasDeadline {
		if turn, err := m.waiters.Enter(ctx, c, keyqueue.Options{Slots: o.Slots, Deadline: time.Now()}); err == nil {
			return turn, nil
		}
		v, belief := m.exhausted.judge(c)
		if belief != sure {
			peek := c
			peek.Op = Peek
			var err error
			if v, err = m.do(ctx, peek, out); err != nil {
				return nil, err
			}
		}
		if err := inTime(ctx, v, out); err != nil {
			return nil, err
		}
	}
	return m.waiters.Enter(ctx, c, o)
}

// inTime returns an error if the context's deadline comes before the end of v's wait.
func inTime(ctx context.Context, v Verdict, out *conn.Outcome) error {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < v.RetryAfter {
		out.Guard = refusal
		return fmt.Errorf("the limit allows the next in %v, which is too late: %w", v.RetryAfter.Round(time.Millisecond), context.DeadlineExceeded)
	}
	return nil
}
