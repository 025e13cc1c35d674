package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// change is the renewal or release of one row by its holder.
type change struct {
	Key
	holder []byte
	ttl    time.Duration
	// exact lets a renewal shorten the lease, and a release ignore its minimum hold.
	exact     bool
	quiet     bool // a release wakes nobody
	unguarded bool // see [Grant.Unguarded]
	semaphore bool // its name has several slots
}

// refusal returns why o may not change r.
func (o *op) refusal(r Row) error {
	err := r.heldBy(o.change.holder)
	if err == nil && o.kind == kindRenew && r.State == Broken {
		return ErrBroken
	}
	return err
}

// skipped returns why o did not get the lock on a row that an unlocked read shows as r.
func (o *op) skipped(r Row) error { return cmp.Or(o.refusal(r), errBusy) }

// changeAll runs a batch of renewals, or one of releases.
func (c *session) changeAll(ctx context.Context, all []*op) error {
	batch := make([]*op, 0, len(all))
	seen := make(map[Key]bool, len(all))
	for _, o := range all {
		if seen[o.change.Key] {
			o.err = errBusy // a statement writes a row once
		} else {
			batch, seen[o.change.Key] = append(batch, o), true
		}
	}
	return c.change(c, ctx, batch)
}

func (c *session) changeLocking(ctx context.Context, batch []*op) error {
	return c.transact(c, ctx, func(ctx context.Context, tx *conn.Handle) error { return c.changeRows(ctx, tx, batch) })
}

// changeRows goes down from the strongest access that the batch can use. A
// release also clears the holder that MySQL's guards read, unless a guard is
// open on it: the takeover that must wait for that guard then does so.
func (c *session) changeRows(ctx context.Context, tx *conn.Handle, batch []*op) error {
	modes := []access{lockExpiry, unlocked}
	if batch[0].kind == kindRelease && c.guardTable {
		modes = []access{lockHolder, lockExpiry, unlocked}
	}
	var changed, cleared []Row
	for _, how := range modes {
		rows, err := c.fetch(ctx, tx, column(batch, func(o *op) Key { return o.change.Key }), how)
		if err != nil {
			return err
		}
		batch = slices.DeleteFunc(batch, func(o *op) bool {
			r, found := rows[o.change.Key]
			if how == unlocked {
				o.err = o.skipped(r)
			} else if found {
				if o.err = o.refusal(r); o.err == nil {
					changed = append(changed, o.apply(r))
				}
				if o.err == nil && how == lockHolder {
					cleared = append(cleared, Row{Key: r.Key})
				}
			}
			return found
		})
	}
	if err := c.putExpiries(ctx, tx, changed); err != nil {
		return err
	}
	return c.putGuards(ctx, tx, cleared)
}

// apply returns r as o leaves it. Unless it is exact a renewal never shortens
// the lease, so one that was given up and lands late does no harm.
func (o *op) apply(r Row) Row {
	floor := r.KeptUntil
	switch {
	case o.kind == kindRenew && !o.change.exact:
		floor = r.ExpiresAt
	case o.kind == kindRelease && o.change.exact:
		floor = 0
	}
	if o.kind == kindRelease {
		r.State = Released
	}
	r.ExpiresAt = max(floor, r.Now+micros(o.change.ttl))
	return r
}
