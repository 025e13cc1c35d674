package store

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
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
	choice int     // where among the free slots its batch starts
	from   *Grant  // the holder that it is to replace; see [Handover]

	// The answer. slot is set before anything is written, so that an attempt whose
	// outcome is unknown can be undone.
	outcome outcome
	refusal error
	slot    int
	token   int64
	Denial
}

// plain reports whether t asks for one name with one slot, and no more.
func (t *take) plain() bool { return len(t.Names) == 1 && t.Slots == 1 && !t.Reenter }

func (t *take) asGrant(sent time.Time) *Grant {
	return &Grant{
		Names: t.Names, Slot: t.slot, Slots: t.Slots, Holder: t.holder, Token: t.token, Sent: sent, SkippedLine: t.ticket.Since == skipsLine,
	}
}

// take answers a batch of attempts.
func (c *session) take(ctx context.Context, batch []*op) error {
	var heirs, plain, rest []*take
	names := make(map[string]bool, len(batch))
	for _, o := range batch {
		switch t := o.take; {
		case t.from != nil:
			heirs = append(heirs, t)
		case c.takePlain != nil && t.plain() && !names[t.Names[0]]:
			plain, names[t.Names[0]] = append(plain, t), true
		default:
			rest = append(rest, t)
		}
	}
	for heirs := range slices.Chunk(heirs, maxAtOnce) {
		if _, err := c.grantAtOnce(c, ctx, c.db, heirs, nil); err != nil {
			return err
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
	for _, w := range v.due(takes) {
		c.wake(w.ID)
	}
	slices.SortStableFunc(takes, func(a, b *take) int {
		if a.inLine == nil && b.inLine == nil {
			return cmp.Compare(a.ticket.Since, b.ticket.Since) // newcomers stay in the order of their arrival
		}
		return a.ticket.compare(b.ticket)
	})
	var candidates []*take
	resizing := map[string]bool{}
	var missing []Key
	for _, t := range takes {
		if name, slots := v.toResize(t); resizing[name] {
			t.outcome = resized // or not, which its next attempt shows
		} else if slots > 0 {
			if err := c.resize(ctx, t, name, slots); err != nil {
				return err
			}
			resizing[name] = t.outcome == resized
		} else if t.refusal == nil && v.choose(t) {
			candidates = append(candidates, t)
			for _, name := range t.Names {
				if v[name].missing() {
					missing = append(missing, Key{name, 0})
				}
			}
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	return c.grantAll(ctx, v, candidates, missing)
}

// grantAll grants those of takes whose choices in v are still free. The rows of missing are created first.
func (c *session) grantAll(ctx context.Context, v view, takes []*take, missing []Key) error {
	atOnce := c.grantAtOnce != nil && len(takes) <= maxAtOnce && !slices.ContainsFunc(takes, func(t *take) bool { return !t.plain() })
	if atOnce && len(missing) == 0 && !slices.ContainsFunc(takes, func(t *take) bool { return len(t.inLine) > 0 }) {
		if done, err := c.grantAtOnce(c, ctx, c.db, takes, nil); done || err != nil {
			return err
		}
		atOnce = false
	}
	return c.transact(c, ctx, func(ctx context.Context, tx *conn.Handle) error {
		done, err := false, c.create(ctx, tx, missing)
		if err == nil && atOnce {
			done, err = c.grantAtOnce(c, ctx, tx, takes, missing)
		}
		if err == nil && !done {
			err = c.grantEach(ctx, tx, v, takes)
		}
		var served []place
		for _, t := range takes {
			if t.outcome == granted {
				served = append(served, t.inLine...)
			}
		}
		if err != nil || len(served) == 0 {
			return err
		}
		return tx.Exec(ctx, c.deletePlaces(served).Query())
	})
}

// grantEach locks the rows that takes have chosen, and grants each whose rows are all free.
func (c *session) grantEach(ctx context.Context, tx *conn.Handle, v view, takes []*take) error {
	var keys []Key
	for _, t := range takes {
		for _, name := range t.Names {
			keys = append(keys, Key{name, t.slot})
		}
	}
	locked, err := c.fetch(ctx, tx, keys, lockHolder)
	if err == nil {
		err = c.lockSpares(ctx, tx, v, takes, locked)
	}
	if err != nil || len(locked) == 0 {
		return err
	}
	var now, floor int64
	fresh := false
	for _, r := range locked {
		fresh = fresh || r.Token == 0
	}
	if fresh {
		now, floor, err = c.clockAndFloor(ctx, tx)
	} else if !c.sharded {
		now, err = c.clock(ctx, tx)
	}
	if err != nil {
		return err
	}
	var rows []Row
	for _, t := range takes {
		if c.sharded {
			now = t.shardClock(locked)
		}
		rows = append(rows, t.grant(locked, now, floor, c.owner)...)
	}
	return c.put(ctx, tx, rows)
}

// lockSpares finds other slots for the attempts whose own have gone to another
// process since the view, or have a guard open on them, and adds them to locked.
func (c *session) lockSpares(ctx context.Context, tx *conn.Handle, v view, takes []*take, locked map[Key]Row) error {
	unlucky := map[string][]*take{}
	for _, t := range takes {
		if r, ok := locked[Key{t.Names[0], t.slot}]; t.Slots > 1 && (!ok || !r.Free()) {
			unlucky[t.Names[0]] = append(unlucky[t.Names[0]], t)
		}
	}
	for name, takes := range unlucky {
		spare := v[name].spare(name)
		if len(spare) == 0 {
			continue
		}
		q := c.selectKeys(spare, lockHolder).sql(" AND l.expires_at <= " + c.dialect.Clock + " LIMIT ").int(int64(len(takes)))
		rows, err := readRows(ctx, tx, q.sql(c.locks[lockHolder]))
		if err != nil {
			return err
		}
		for i, r := range rows {
			locked[r.Key], takes[i].slot = r, r.Slot
		}
	}
	return nil
}

// grant returns the new rows if all that t chose are locked and free.
func (t *take) grant(locked map[Key]Row, now, floor int64, owner []byte) []Row {
	token := now
	for i, name := range t.Names {
		r, ok := locked[Key{name, t.slot}]
		if !ok || r.Slots != t.Slots || !r.Free() && !t.reenters(r) {
			t.At = i
			return nil
		}
		token = max(token, cmp.Or(r.Token, floor)+1)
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
