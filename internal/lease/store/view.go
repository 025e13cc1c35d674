package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// view is an unlocked read of some names, and what a batch has made of it so far.
type view struct {
	rows   map[string][]Row
	lines  map[string][]Waiter
	chosen map[Key]bool
}

func (c *session) readUnlocked(ctx context.Context, takes []*take) (*view, error) {
	var names, queued []string
	for _, t := range takes {
		names = append(names, t.Names...)
		if t.ticket.Since != skipsLine {
			queued = append(queued, t.Names...)
		}
	}
	rows, err := readRows(ctx, c.db, c.selectRows(false).sql(" WHERE ").nameIn(names))
	if err != nil {
		return nil, err
	}
	var waiters []Waiter
	if len(queued) > 0 {
		if waiters, err = readWaiters(ctx, c.db, c.selectWaiters().nameIn(queued)); err != nil {
			return nil, err
		}
	}
	v := &view{rows: map[string][]Row{}, lines: map[string][]Waiter{}, chosen: map[Key]bool{}}
	var now int64
	for _, r := range rows {
		v.rows[r.Name], now = append(v.rows[r.Name], r), r.Now
	}
	for _, w := range waiters {
		v.lines[w.Name], now = append(v.lines[w.Name], w), w.Now
	}
	for _, t := range takes {
		t.Now = now
	}
	return v, nil
}

// toResize returns a name whose number of slots is not t's, and that number,
// if it can be changed. If the name is in use it refuses t instead.
func (v *view) toResize(t *take) (name string, slots int) {
	for _, name := range t.Names {
		rows, slots := v.rows[name], 1
		if len(rows) > 0 {
			slots = rows[0].Slots
		}
		switch {
		case slots == t.Slots:
		case slices.ContainsFunc(rows, func(r Row) bool { return !r.Free() }):
			t.refusal = fmt.Errorf("%s is held with Slots(%d), and this call has Slots(%d): all callers must agree", errs.Show(name), slots, t.Slots)
			return "", 0
		default:
			return name, slots
		}
	}
	return "", 0
}

// choose picks a slot for t, if each name has one left over by the waiters ahead.
func (v *view) choose(t *take) bool {
	for i, name := range t.Names {
		rows := v.rows[name]
		if len(rows) == 0 {
			rows = []Row{{Key: Key{name, 0}}}
		}
		var free []int
		t.At, t.Ahead, t.Left = i, 0, MaxTTL
		for _, r := range rows {
			switch {
			case v.chosen[r.Key]:
			case r.Free() || t.reenters(r):
				free = append(free, r.Slot)
			default:
				t.Left = min(t.Left, time.Duration(r.ExpiresAt-r.Now)*time.Microsecond)
			}
		}
		for _, w := range v.lines[name] {
			if w.before(t.ticket) && !t.reenters(rows[0]) {
				t.Ahead++
			}
		}
		if len(free) <= t.Ahead {
			if !slices.ContainsFunc(rows, func(r Row) bool { return v.chosen[r.Key] }) {
				t.outcome = blocked // otherwise the one who chose it may yet fail
			}
			return false
		}
		t.slot = free[t.choice%len(free)]
	}
	for _, name := range t.Names {
		v.chosen[Key{name, t.slot}] = true
	}
	return true
}
