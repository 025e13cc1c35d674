package meter

import (
	"context"
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// look gives each call the verdict that it would have by itself, from a read that takes no lock.
func (m *Meter) look(ctx context.Context, keys []*keyed) error {
	if _, err := m.readAlone(ctx, keys, false); err != nil {
		return err
	}
	for _, k := range keys {
		for _, p := range k.calls {
			r := k.reading
			p.verdict = r.apply(p.Call)
		}
		if k.decided = true; k.used == 0 { // it may have no row, and suits any limit
			k.Limit = k.calls[0].Limit
		}
	}
	return nil
}

var errReadOnly = dialect.Unfit("the server is read-only, and a limit must be decided by the primary")

// decide carries out the calls. After an error, some keys may be decided all the same.
func (m *Meter) decide(ctx context.Context, keys []*keyed) error {
	if m.sql.shortcut != nil {
		if err := m.sql.shortcut(m, ctx, keys); err != nil {
			return err
		}
		if keys = slices.DeleteFunc(slices.Clone(keys), func(k *keyed) bool { return k.decided || k.deserted() }); len(keys) == 0 {
			return nil
		}
	}
	sharded, err := m.sharded(ctx) // then no other key waits behind this one
	if err != nil {
		return err
	}
	err = conn.InBatches(ctx, m.db, conn.TxOptions{ReadCommitted: true, Bounded: true, Patient: sharded}, func(ctx context.Context, tx *conn.Handle) error {
		for _, k := range keys {
			k.recall()
		}
		// Making the missing rows in the same pass as locking the others keeps first uses from deadlocking.
		if _, err := tx.Write(ctx, m.sql.lock(m, keys), nil); err != nil {
			return err
		}
		if readOnly, err := m.read(ctx, tx, keys, false); err != nil {
			return err
		} else if readOnly {
			return errReadOnly
		}
		var changed []*keyed
		for _, k := range keys {
			if k.change() {
				changed = append(changed, k)
			}
		}
		if len(changed) == 0 {
			return nil
		}
		return tx.RunLast(ctx, []conn.Statement{{Query: m.sql.write(m, changed), Stores: true}})
	})
	for _, k := range keys {
		k.decided = err == nil
	}
	return err
}

// isHeld reports whether another transaction holds the row of key. If it cannot tell, the decision will meet the same error.
func (m *Meter) isHeld(ctx context.Context, key string) bool {
	k := &keyed{key: key}
	found := func(free bool) bool {
		_, err := m.read(ctx, m.db, []*keyed{k}, free)
		return err == nil && k.Period != 0
	}
	return !found(true) && found(false)
}

// readAlone is [Meter.read] outside a transaction, where it can be tried again.
func (m *Meter) readAlone(ctx context.Context, keys []*keyed, free bool) (readOnly bool, err error) {
	err = conn.Retry(ctx, m.db, nil, func() (err error) {
		readOnly, err = m.read(ctx, m.db, keys, free)
		return err
	})
	return readOnly, err
}

// read sets each key's reading. It also reports whether the server is read-only, if it finds a row.
// With free, a row that another transaction holds counts as missing.
func (m *Meter) read(ctx context.Context, h *conn.Handle, keys []*keyed, free bool) (readOnly bool, _ error) {
	server, err := h.Server(ctx)
	if err != nil {
		return false, err
	}
	var lock string
	if d := h.Dialect(); free {
		lock = d.Locks[dialect.LockUpdate] + d.SkipLocked
	}
	most := int64(len(keys))
	if server.RowLimit > 0 {
		most = min(most, server.RowLimit-1)
	}
	for some := range slices.Chunk(keys, int(most)) {
		for _, k := range some {
			k.reading = reading{step: m.sql.step}
		}
		each := m.scan(some, &readOnly, func(k *keyed, r reading) { k.reading = r })
		if _, err := h.Read(ctx, m.sql.read(m, some, lock), each); err != nil {
			return false, err
		}
	}
	return readOnly, nil
}
