package store

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// outcome is how one attempt at a lease ended.
type outcome uint8

const (
	busy    outcome = iota // a row looked free and could not be had: try again soon
	blocked                // it is held, or due to an earlier waiter
	resized                // its rows were made ready: try again now
	granted
)

// take is one attempt at a [Request].
type take struct {
	*Request
	holder []byte
	ticket Ticket
	inLine []place // to delete with the grant
	choice int     // which of the free slots to try

	// The answer. slot is set before anything is written, so that an attempt whose
	// outcome is unknown can be undone.
	outcome outcome
	refusal error
	slot    int
	token   int64
	Denial
}

// take answers a batch of attempts.
func (c *session) take(ctx context.Context, batch []*op) error {
	var plain, rest []*take
	names := make(map[string]bool, len(batch))
	for _, o := range batch {
		t := o.take
		if c.takePlain != nil && len(t.Names) == 1 && t.Slots == 1 && !t.Reenter && !names[t.Names[0]] {
			plain, names[t.Names[0]] = append(plain, t), true
		} else {
			rest = append(rest, t)
		}
	}
	if len(plain) > 0 {
		semaphores, err := c.takePlain(c, ctx, plain)
		if err != nil {
			return err
		}
		rest = append(rest, semaphores...)
	}
	if len(rest) == 0 {
		return nil
	}
	return c.takeLocking(ctx, rest)
}

// takeLocking reads first without locks, so that polling for a held lease never
// gets in the way of its renewal, and then locks the rows that seemed free.
func (c *session) takeLocking(ctx context.Context, takes []*take) error {
	v, err := c.readUnlocked(ctx, takes)
	if err != nil {
		return err
	}
	var candidates []*take
	var keys, missing []Key
	for _, t := range takes {
		if name, slots := v.toResize(t); slots > 0 {
			if err := c.resize(ctx, t, name, slots); err != nil {
				return err
			}
		} else if t.refusal == nil && v.choose(t) {
			candidates = append(candidates, t)
			for _, name := range t.Names {
				keys = append(keys, Key{name, t.slot})
				if len(v.rows[name]) == 0 {
					missing = append(missing, Key{name, 0})
				}
			}
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	return c.transact(c, ctx, func(ctx context.Context, tx *conn.Handle) error {
		if err := c.create(ctx, tx, missing); err != nil {
			return err
		}
		locked, err := c.fetch(ctx, tx, keys, lockHolder)
		if err != nil || len(locked) == 0 {
			return err
		}
		now, err := c.clock(ctx, tx)
		if err != nil {
			return err
		}
		var rows []Row
		var served []place
		for _, t := range candidates {
			if rows = append(rows, t.grant(locked, now, c.owner)...); t.outcome == granted {
				served = append(served, t.inLine...)
			}
		}
		if err := c.put(ctx, tx, rows); err != nil || len(served) == 0 {
			return err
		}
		return tx.Exec(ctx, c.deletePlaces(served).Query())
	})
}

// grant returns the new rows if all that t chose are locked and free.
func (t *take) grant(locked map[Key]Row, now int64, owner []byte) []Row {
	token := now
	for i, name := range t.Names {
		r, ok := locked[Key{name, t.slot}]
		if !ok || r.Slots != t.Slots || !r.Free() && !t.reenters(r) {
			t.At = i
			return nil
		}
		token = max(token, r.Token+1)
	}
	t.outcome, t.token = granted, token
	return column(t.Names, func(name string) Row {
		return Row{
			Key: Key{name, t.slot}, Slots: t.Slots, State: Held, Token: token,
			AcquiredAt: now, KeptUntil: now + micros(t.MinHold), ExpiresAt: now + micros(t.life()),
			Holder: t.holder, Owner: owner, Secret: t.Secret, Metadata: t.Metadata,
		}
	})
}

func (t *take) reenters(r Row) bool {
	return t.Reenter && r.State == Held && !r.Free() && bytes.Equal(r.Secret, t.Secret)
}

// micros rounds up, so that the server never keeps a lease for less than was asked.
func micros(d time.Duration) int64 {
	return d.Microseconds() + min(int64(d%time.Microsecond), 1)
}

// resize gives name t's number of slots in place of old. A name always has rows
// 0 to slots-1, which all say slots. That changes only here and in Prune, with
// every row locked and free, so whoever locks one row knows the count is right.
func (c *session) resize(ctx context.Context, t *take, name string, old int) error {
	keys := make([]Key, old)
	for slot := range keys {
		keys[slot] = Key{name, slot}
	}
	return c.transact(c, ctx, func(ctx context.Context, tx *conn.Handle) error {
		if err := c.create(ctx, tx, keys[:1]); err != nil {
			return err
		}
		locked, err := c.fetch(ctx, tx, keys, lockHolder)
		if err != nil {
			return err
		}
		blank := Row{Slots: t.Slots}
		for _, key := range keys {
			r, ok := locked[key]
			if !ok || r.Slots != old || !r.Free() {
				return nil
			}
			blank.Token, blank.ExpiresAt = max(blank.Token, r.Token), r.Now
		}
		rows := slices.Repeat([]Row{blank}, t.Slots)
		for slot := range rows {
			rows[slot].Key = Key{name, slot}
		}
		if err := c.put(ctx, tx, rows); err != nil {
			return err
		}
		t.outcome = resized
		return c.remove(ctx, tx, keys[min(old, t.Slots):])
	})
}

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
