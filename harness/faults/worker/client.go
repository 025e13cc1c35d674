package worker

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/harness/faults/history"
	"github.com/rowlatch/rowlatch/statemachine"
)

// client is one goroutine that makes one call at a time.
type client struct {
	*process
	*workload
	db   *rowlatch.DB // the pool's handle, or a grouped one
	rand *rand.Rand

	tick        int64        // the same in every process
	unsettled   int64        // an idempotency key whose last call failed
	holdCall    history.Time // when it asked for the lock that it holds
	unsupported bool
	took        map[history.Kind]time.Duration // by the last call that succeeded
}

func (c *client) loop(phase time.Duration) {
	for !c.stopping.Load() && !c.unsupported {
		now := time.Duration(history.Now()) - phase
		c.tick = int64(now/c.Period) + 1
		time.Sleep(c.Period - now%c.Period)
		c.working.RLock()
		c.step(c)
		if c.Lock == NoLock && c.Rows > 0 && c.Evidence.Stored() { // a holder has read already
			c.read()
		}
		c.working.RUnlock()
	}
}

// row is the row that every client of the workload goes for in this tick, or now and then another.
func (c *client) row() int64 {
	if c.rand.IntN(4) == 0 {
		return c.rand.Int64N(c.Rows) + 1
	}
	return c.tick%c.Rows + 1
}

// do reports op, makes the call, and reports the outcome. The call may fill in op's results.
func (c *client) do(op *history.Op, call func(ctx context.Context) error) error {
	timeout := c.timeout(op)
	c.sign(op)
	op.Call = history.Now()
	c.emit(Event{Op: op})

	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), opKey{}, op), timeout)
	defer cancel()
	err := survive(func() error { return call(ctx) })
	op.Return, op.Outcome = history.Now(), classify(err)
	if err != nil {
		op.Err, op.Expired = fmt.Sprintf("%.300s", err), timeout == callTimeout && ctx.Err() != nil
	} else {
		c.took[op.Kind] = op.Return.Sub(op.Call)
	}
	c.unsupported = c.unsupported || op.Outcome == history.Unsupported && slices.Contains(c.Refused, c.Name)
	c.emit(Event{Op: op})
	return err
}

// sign gives op its ID and says whose it is.
func (c *client) sign(op *history.Op) {
	op.ID, op.Worker, op.Workload = history.ID(int64(c.Serial)*1e8+c.ids.Add(1)), c.Index, c.Name
}

// timeout draws the time that a call is given.
func (c *client) timeout(op *history.Op) time.Duration {
	upTo := func(d time.Duration) time.Duration { return time.Duration(c.rand.Int64N(int64(d) + 1)) }
	switch pace := *c.pace.Load(); {
	case pace == GiveUp && (op.Kind != history.Hold || op.Key == 0 && c.rand.IntN(2) == 0):
		return 50*time.Millisecond + upTo(200*time.Millisecond)
	case pace == Hurry && c.rand.IntN(2) == 0:
		return upTo(8 * time.Millisecond)
	case pace == CutClose && c.rand.IntN(4) != 0:
		return upTo(c.took[op.Kind] * 5 / 4)
	}
	return callTimeout
}

func classify(err error) history.Outcome {
	switch {
	case err == nil:
		return history.OK
	case errors.Is(err, rowlatch.ErrUnknownOutcome):
		return history.Unknown
	case errors.Is(err, errors.ErrUnsupported):
		return history.Unsupported
	case errors.Is(err, rowlatch.ErrCondition), errors.Is(err, statemachine.ErrTransition):
		return history.Refused
	}
	return history.Failed
}
