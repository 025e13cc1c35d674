package meter

import (
	"context"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// pending is a call on its way through the database.
type pending struct {
	Call
	verdict Verdict
	company int // how many calls shared its statements
}

// keyed is the calls of a batch that name one key, in the order of their arrival.
type keyed struct {
	key   string
	calls []*pending
	reading
	decided bool // the verdicts and the reading are final
}

// byKey sorts the keys, which is the order in which every process locks their rows.
func byKey(calls []*pending) []*keyed {
	slices.SortStableFunc(calls, func(a, b *pending) int { return strings.Compare(a.Key, b.Key) })
	keys := make([]*keyed, 0, len(calls))
	for len(calls) > 0 {
		n := 1
		for n < len(calls) && calls[n].Key == calls[0].Key {
			n++
		}
		keys, calls = append(keys, &keyed{key: calls[0].Key, calls: calls[:n]}), calls[n:]
	}
	return keys
}

// play carries out k's calls on k.reading, and returns how many units they took.
func (k *keyed) play() (taken int64) {
	for _, p := range k.calls {
		p.verdict = k.apply(p.Call)
		taken += p.verdict.Taken
	}
	return taken
}

func (k *keyed) gives() bool {
	return slices.ContainsFunc(k.calls, func(p *pending) bool { return p.Op == Give || p.Op == Reset })
}

// spent reports whether the next call for k is likely to be refused.
func (k *keyed) spent() bool {
	return k.free() == 0 || slices.ContainsFunc(k.calls, func(p *pending) bool { return !p.verdict.Allowed })
}

// look gives each call the verdict that it would have by itself, from a read that takes no lock.
func (m *Meter) look(ctx context.Context, keys []*keyed) error {
	err := conn.Retry(ctx, m.db, nil, func() error { _, err := m.read(ctx, m.db, keys); return err })
	if err != nil {
		return err
	}
	for _, k := range keys {
		for _, p := range k.calls {
			r := k.reading
			p.verdict = r.apply(p.Call)
		}
		k.decided = true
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
		if keys = slices.DeleteFunc(slices.Clone(keys), func(k *keyed) bool { return k.decided }); len(keys) == 0 {
			return nil
		}
	}
	err := conn.InBatches(ctx, m.db, conn.TxOptions{ReadCommitted: true, Bounded: true}, func(ctx context.Context, tx *conn.Handle) error {
		// Making the missing rows in the same pass as locking the others keeps first uses from deadlocking.
		if _, err := tx.Write(ctx, m.sql.lock(m, keys), nil); err != nil {
			return err
		}
		if readOnly, err := m.read(ctx, tx, keys); err != nil {
			return err
		} else if readOnly {
			return errReadOnly
		}
		var changed []*keyed
		for _, k := range keys {
			before := k.level
			if k.play(); k.level != before {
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

// read sets each key's reading. It also reports whether the server is read-only, if it finds a row.
func (m *Meter) read(ctx context.Context, h *conn.Handle, keys []*keyed) (readOnly bool, _ error) {
	server, err := h.Server(ctx)
	if err != nil {
		return false, err
	}
	most := int64(len(keys))
	if server.RowLimit > 0 {
		most = min(most, server.RowLimit-1)
	}
	for some := range slices.Chunk(keys, int(most)) {
		for _, k := range some {
			k.reading = reading{step: m.sql.step}
		}
		each := m.scan(some, &readOnly, func(k *keyed, r reading) { k.reading = r.later(0) })
		if _, err := h.Read(ctx, m.sql.read(m, some), each); err != nil {
			return false, err
		}
	}
	return readOnly, nil
}
