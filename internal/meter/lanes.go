package meter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/group"
	"github.com/rowlatch/rowlatch/internal/keyqueue"
)

// lane is the calls that may share statements. One batch of a lane runs at a time, while the next gathers.
type lane struct {
	volatile bool
	looks    bool   // its calls only read, and so wait for no lock
	key      string // if set, all of its calls name this key, whose row somebody may be holding
}

const (
	// A batch has at most batchWeight calls, and fewer if their keys have more than keyBytes.
	batchWeight, keyBytes = 256, 128
	// patience is how long a batch waits for the one before it, whose connection may be dead. It is longer than a wait for a lock.
	patience = 1500 * time.Millisecond
)

// errStalled tells a caller that its batch gave up waiting for a row, and did nothing.
var errStalled = errors.New("rowlatch: another transaction holds a row of the batch")

// stalled reports whether a statement has given up waiting for a row.
func (m *Meter) stalled(err error) bool {
	return m.db.Dialect().RowLocks && dialect.LockTimeout.Has(err)
}

// share runs c in a batch. After [group.ErrEjected] it has not happened.
func (m *Meter) share(ctx context.Context, c Call, looks bool) (*pending, error) {
	for {
		p, l := &pending{Call: c}, lane{looks: true}
		if !looks {
			l = lane{volatile: m.volatile, key: m.suspects.lane(p.Key)}
			if sharded, err := m.sharded(ctx); err != nil {
				return p, err
			} else if sharded { // a transaction keeps to one shard
				l.key = p.Key
			}
		}
		r, opened := m.groups.Submit(ctx, l, 1+len(p.Key)/keyBytes, p)
		if opened != nil {
			go m.run(opened)
		}
		if err := r.Wait(); !errors.Is(err, errStalled) {
			return p, err
		}
	}
}

// sharded reports whether the table is spread over the shards of a gateway.
func (m *Meter) sharded(ctx context.Context) (bool, error) {
	if !m.db.Dialect().VariedTransactions {
		return false, nil
	}
	server, err := m.db.Server(ctx)
	return server.Sharded(m.rows.Schema), err
}

func (m *Meter) run(b *group.Batch[lane, *pending]) {
	turn, _ := m.turns.Enter(context.Background(), b.Key, keyqueue.Options{Patience: patience}) // which has no way to fail
	defer turn.Leave()
	defer func() {
		if cause := recover(); cause != nil { // in a hook of the pool
			b.Abort(fmt.Errorf("%w: %v", errs.ErrPanicked, cause))
		}
	}()
	m.groups.Yield(b.Key)

	var calls []*pending
	var requests []*group.Request[lane, *pending]
	for _, r := range b.Take() {
		// The batch before this one may have found the key exhausted.
		if v, belief := m.exhausted.judge(r.Value.Call); belief == sure {
			r.Value.verdict = v
			r.Finish(nil)
		} else {
			r.Value.request = r
			calls, requests = append(calls, r.Value), append(requests, r)
		}
	}
	if len(calls) == 0 {
		return
	}
	ctx, cancel := b.Context()
	defer cancel()
	seat := m.seat(ctx, b.Key)
	if seat == nil {
		b.Fail(errStalled)
		return
	}
	defer seat.Leave()
	keys, asked := byKey(calls), time.Now()
	err := m.send(ctx, keys, b.Key.looks)
	m.exhausted.note(keys, asked)
	switch {
	case m.stalled(err) && !b.Key.looks:
		m.suspects.add(keys)
		err = errStalled
	case err != nil && !errs.IsUnknown(err) && m.db.Pool().Contextual():
		err = group.ErrEjected // a hook may want something of the caller's context
	case err == nil && b.Key.key != "":
		m.suspects.clear(b.Key.key)
	}
	for _, r := range requests {
		if r.Value.company > 0 {
			r.Finish(nil)
		} else {
			r.Finish(cmp.Or(err, context.Canceled)) // with no error, its caller has gone
		}
	}
}

// send looks at keys or decides them, and tells each call that has its verdict how many shared the statements.
func (m *Meter) send(ctx context.Context, keys []*keyed, looks bool) (err error) {
	if looks {
		err = m.look(ctx, keys)
	} else {
		err = m.decide(ctx, keys)
	}
	company := 0
	for _, k := range keys {
		company += len(k.calls)
	}
	for _, k := range keys {
		for i := 0; k.decided && i < len(k.calls); i++ {
			k.calls[i].company = company
		}
	}
	return err
}
