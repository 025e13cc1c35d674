package apply

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/group"
)

// Played is what became of one list in [Play].
type Played struct {
	Err error
	// Sent is set if the group sent the call on, and has no verdict.
	Sent bool
}

// Play runs lists as one group, in the order given.
func Play(ctx context.Context, h *conn.Handle, lists ...List) []Played {
	l := lanesOf(h)
	var batch *group.Batch[lane, *call]
	members := make([]*member, len(lists))
	for i, list := range lists {
		if c, _, _ := (request{ops: list}).call(ctx, h); c != nil {
			m, opened := l.groups.Submit(ctx, lane{}, 0, c)
			if members[i] = m; opened != nil {
				batch = opened
			}
		}
	}
	if batch != nil {
		l.run(h, batch)
	}
	results := make([]Played, len(lists))
	for i, m := range members {
		if m == nil || m.Wait() != nil {
			results[i].Sent = true
		} else if results[i].Err = listed(lists[i].resolved(m.Value.verdict), 0); results[i].Err == nil {
			results[i].Err = m.Value.deliver()
		}
	}
	return results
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
