package apply

import (
	"cmp"
	"context"
	"errors"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/group"
)

// Played is what became of one list in [Play].
type Played struct {
	Err error
	// Sent is set if the group sent the call on, and has no verdict.
	Sent bool
}

// Play runs lists as one group, in the order given. The calls for which a slow machine leaves it no time form the next.
func Play(ctx context.Context, h *conn.Handle, lists ...List) []Played {
	results, calls := make([]Played, len(lists)), make([]*call, len(lists))
	for i, list := range lists {
		calls[i], _, _ = request{ops: list}.call(ctx, h)
		results[i].Sent = true
	}
	const groups = 30
	for range groups {
		for i, m := range playOnce(ctx, h, calls) {
			if m == nil {
				continue
			}
			switch err := m.Wait(); {
			case errors.Is(err, errAgain), errors.Is(err, errStalled):
				continue
			case err == nil:
				if results[i] = (Played{Err: listed(lists[i].resolved(ctx, h, m.Value.verdict), 0)}); results[i].Err == nil {
					results[i].Err = m.Value.deliver()
				}
			}
			calls[i] = nil
		}
	}
	return results
}

// playOnce runs those of calls that are not nil.
func playOnce(ctx context.Context, h *conn.Handle, calls []*call) []*member {
	l, members := lanesOf(h), make([]*member, len(calls))
	var batch *group.Batch[lane, *call]
	for i, c := range calls {
		if c != nil {
			m, opened := l.groups.Submit(ctx, lane{}, 0, c)
			members[i], batch = m, cmp.Or(opened, batch)
		}
	}
	if batch != nil {
		l.run(h, batch)
	}
	return members
}

// Carefully runs l with no shortcut, which is what defines its result.
func (l List) Carefully(ctx context.Context, h *conn.Handle) error {
	return h.Transact(ctx, conn.TxOptions{}, func(ctx context.Context, tx *conn.Handle) error {
		for i, o := range l {
			o.Plan().Alone = false
			if err := o.Alone(ctx, tx, nil); err != nil {
				return OpError(i, err)
			}
		}
		return nil
	})
}

// Judgeable reports whether the book may judge l.
func (l List) Judgeable(ctx context.Context, h *conn.Handle) bool {
	c, _, _ := request{ops: l}.call(ctx, h)
	return c != nil && c.judgeable
}
