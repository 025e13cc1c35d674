package conn

import (
	"context"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

const probeSavepoint = "SAVEPOINT rowlatch_probe"

// grantedKey finds in a context the time at which its innermost unguarded lock was granted.
type grantedKey struct{}

// Unguarded returns ctx for work under a named lock that has just been granted, and that no write can test.
func Unguarded(ctx context.Context) context.Context {
	return context.WithValue(ctx, grantedKey{}, time.Now())
}

// MayPredateHold reports whether h's snapshot may be older than a named lock, and nothing can tell.
// A wrapped transaction is known to be younger than the lock of ctx only if it was begun with that lock's context.
func (h *Handle) MayPredateHold(ctx context.Context) (may bool) {
	s := h.snapshot()
	if s == nil {
		return false
	}
	if h.tx.owned {
		s.locked(func() { may = s.heldLate })
		return may && h.repeats(ctx, s)
	}
	granted, held := ctx.Value(grantedKey{}).(time.Time)
	if d, ok := h.tx.driver.(interface{ BegunWith() context.Context }); ok && held {
		under, _ := d.BegunWith().Value(grantedKey{}).(time.Time)
		return under.Before(granted)
	}
	return held
}

// lockWrapped is [Handle.LockRows] in a transaction whose other statements cannot be seen.
//
// To compare the rows would begin a snapshot, so it does that only if there may be one already. The
// session's counters tell. A savepoint is passed on only to the engines that the transaction has used, so
// one that is not counted shows that it has touched no table. From then on it is enough to count SELECTs.
func (h *Handle) lockWrapped(ctx context.Context, s *snapshot, lock Granted, take func() error) error {
	var behind bool
	var selects string
	s.locked(func() { behind, selects = s.read, s.selects })
	var before, after activity
	var err error
	if !behind {
		before, err = h.activity(ctx)
		if behind = before.selects == "" || selects != "" && before.selects != selects; err == nil && selects == "" {
			err = h.Unhooked().Exec(ctx, stmt.Text(probeSavepoint))
		}
		if err != nil {
			return err
		}
	}
	refusal := take()
	if !behind && h.Err() == nil && ctx.Err() == nil {
		if after, err = h.activity(ctx); err != nil && refusal == nil {
			return err
		}
		behind = after.savepoints != before.savepoints
	}
	s.locked(func() {
		if s.selects = after.selects; behind {
			s.read, s.behind = true, true
		}
	})
	if refusal != nil || !behind {
		return refusal
	}
	return lock.Compare(ctx, h)
}

// activity is the answer to [dialect.ActivitySQL]. A counter that the server lacks is empty.
type activity struct{ selects, savepoints string }

func (h *Handle) activity(ctx context.Context) (activity, error) {
	if server, err := h.Server(ctx); err != nil || server.Sharded("") { // the answer would be some other shard's
		return activity{}, err
	}
	counters, err := Variables(ctx, h.Unhooked(), stmt.Text(dialect.ActivitySQL))
	return activity{counters["Com_select"], counters["Handler_savepoint"]}, err
}
