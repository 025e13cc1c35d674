package worker

import (
	"context"
	"fmt"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/harness/faults/history"
	"github.com/rowlatch/rowlatch/ratelimit"
)

// limiting returns a step that asks three keys, under a bucket if rate is 1 and a window if it is 0:
//
//   - Key 1 is hot, and refills more slowly than it is asked.
//   - Key 2 is hot, never refills and never runs out, so each of its answers has a count of its own.
//   - The third is first used by every client at once. In turn it is a new key, or one that has been
//     full for so long that its row may be being pruned.
func limiting(rate int64) func(*client) {
	return func(c *client) {
		refilling := history.Limit{Rate: 5 * rate, Burst: 6, Period: c.Period * 9 / 10}
		third := &history.Op{Row: 100 + c.tick, Amount: 1, Limit: history.Limit{Rate: rate, Burst: history.Quota, Period: history.Lasting}}
		if c.tick%2 == 0 {
			third = &history.Op{Row: 3 + c.tick%14, Amount: 2, Limit: refilling}
		}
		ops := []*history.Op{
			{Row: 1, Amount: 1 + c.rand.Int64N(2), Limit: refilling},
			{Row: 2, Amount: 1, Limit: history.Limit{Rate: rate, Burst: 1e9, Period: history.Lasting}},
			third,
		}
		for _, i := range c.rand.Perm(len(ops)) {
			c.admit(ops[i])
		}
	}
}

func (c *client) admit(op *history.Op) {
	op.Kind = history.Admit
	limit := ratelimit.Bucket(int(op.Limit.Rate), op.Limit.Period, int(op.Limit.Burst))
	if op.Limit.Rate == 0 {
		limit = ratelimit.Window(int(op.Limit.Burst), op.Limit.Period)
	}
	key := fmt.Sprint(Marker, c.Name, ":", op.Row)
	if c.Control { // as if each process kept its own count
		key += fmt.Sprint(":", c.Index)
	}
	_ = c.do(op, func(ctx context.Context) error {
		limiter, err := ratelimit.New(c.db, ratelimit.Config{Volatile: c.Volatile})
		if err != nil {
			return err
		}
		r, err := limiter.AllowN(ctx, key, limit, int(op.Amount))
		switch {
		case err != nil:
			return err
		case !r.Allowed:
			return rowlatch.ErrCondition
		}
		op.Used = op.Limit.Burst - int64(r.Remaining)
		return nil
	})
}
