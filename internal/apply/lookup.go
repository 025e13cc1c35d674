package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/group"
	"github.com/rowlatch/rowlatch/internal/keyqueue"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// Lookup is a read of one row by its key, with no guard and no lock.
type Lookup struct {
	Plan   *stmt.Plan
	Row    stmt.RowID
	Select string // the statement up to its FROM
	Width  int    // how many columns that has
	Each   func(conn.Row) error
	// Leads is set if a write of the row is to follow. Such reads take turns with the groups of writes, which
	// those callers would wait for anyway. That brings the callers into step, and so doubles the size of both.
	Leads bool
}

// lookups is this package's part of a pool's state, for reads.
type lookups struct {
	ready   sync.Once
	groups  group.Group[lookupKey, *lookup]
	turns   keyqueue.Queue[lookupKey, struct{}]
	crowded mood
	lone    atomic.Int64 // the reads that are running alone
}

// lookupKey is all of a read but its row.
type lookupKey struct {
	table                        *shape.Table
	selects, key, scope, account string
	leads                        bool
}

type lookup struct {
	group.Scan
	plan    *stmt.Plan
	key     []any
	text    string
	company int
}

// Run shares a statement with other reads, on the grouped handle h, or else calls alone. Each may be called on
// another goroutine, though never after Run has returned. After [group.ErrEjected], read the row afresh by itself.
func (l Lookup) Run(ctx context.Context, h *conn.Handle, out *conn.Outcome, alone func() (int64, error)) (int64, error) {
	if h.Sharing() == conn.ShareNever || h.Dialect().InProcess || h.Awaited(ctx) {
		return alone()
	}
	all := conn.Part[lookups](h.Pool().State())
	all.ready.Do(func() { all.groups.Limit = maxRows })
	if !all.crowded.lasts() {
		if all.lone.Add(1) < crowd {
			defer all.lone.Add(-1)
			return alone()
		}
		all.lone.Add(-1)
	}
	own, key := l.detach(ctx, h)
	if own == nil {
		return alone()
	}
	m, opened := all.groups.Submit(ctx, key, 1, own)
	if opened != nil {
		go all.run(h, opened, l.Width)
	}
	err := m.Wait()
	if own.Close(); err != nil {
		return 0, group.ErrEjected
	}
	out.Group = own.company
	return 1, nil
}

// detach returns l as another goroutine can run it, or nil.
func (l Lookup) detach(ctx context.Context, h *conn.Handle) (*lookup, lookupKey) {
	p := l.Plan
	if !p.Unique() || !keySpelt(p.Shape, p.Key) {
		return nil, lookupKey{}
	}
	located, account, ok := List{write.Idle(p, l.Row)}.locate(ctx, h, true)
	if !ok {
		return nil, lookupKey{}
	}
	p, row, _, ok := located[0].Plan().Detach(l.Row)
	if !ok {
		return nil, lookupKey{}
	}
	key := lookupKey{table: p.Shape, selects: l.Select, key: strings.Join(p.Key, "\x00"), account: account, leads: l.Leads}
	if len(p.Scope) > 0 {
		q := p.Where(p.New(), stmt.RowID{}).Query()
		if q.Err != nil || slices.ContainsFunc(q.Args, func(v any) bool { return !shape.Flat(v) && !stmt.Is[[]byte](v) }) {
			return nil, lookupKey{}
		}
		key.scope = fmt.Sprintf("%s %#v %[2]v", q.SQL, q.Args) // only the second form shows the offset of a time
	}
	return &lookup{Scan: group.Scan{Each: l.Each}, plan: p, key: row.Values, text: keyText(p, row)}, key
}

// run reads the rows of a batch. A lookup whose row does not come, or cannot be scanned, is ejected.
func (all *lookups) run(h *conn.Handle, b *group.Batch[lookupKey, *lookup], width int) {
	turn, _ := all.turns.Enter(context.Background(), b.Key, keyqueue.Options{Patience: time.Second}) // which has no way to fail
	defer turn.Leave()
	if b.Key.leads {
		between, _ := lanesOf(h).turns.Enter(context.Background(), lane{account: b.Key.account}, keyqueue.Options{Shared: true, Patience: patience})
		defer between.Leave()
		defer time.AfterFunc(patience, between.Leave).Stop() // it may be one of several, and stuck
	}
	defer b.Fail(group.ErrEjected)
	defer func() { _ = recover() }() // a panic in a hook of the pool is left for the callers to meet
	all.groups.Yield(b.Key)
	members := b.Send()
	if len(members) == 0 {
		return
	}
	ctx, cancel := b.Context()
	defer cancel()
	byText, keys := map[string][]*lookup{}, [][]any(nil)
	for _, m := range members {
		if byText[m.Value.text] == nil {
			keys = append(keys, m.Value.key)
		}
		byText[m.Value.text] = append(byText[m.Value.text], m.Value)
	}
	p := members[0].Value.plan
	s := byKey(p, p.New().SQL(b.Key.selects), width, keys, "", func(text string, row conn.Row) error {
		for _, l := range byText[text] {
			if err := l.Row(row); err != nil {
				return err
			}
			l.company = len(members)
		}
		return nil
	})
	_, _ = h.Read(ctx, s.Query, s.Each) // those that it has not served meet the error by themselves
	if len(members) >= crowd {
		all.crowded.set(lull)
	}
	for _, m := range members {
		if m.Value.company > 0 {
			m.Finish(nil)
		}
	}
}
