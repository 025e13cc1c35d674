package idempotency

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/keyqueue"
)

// errBusy says that another call has the key for now. It never reaches the caller.
var errBusy = errors.New("busy")

// errTaken rolls back a transaction that did not get its key.
var errTaken = errors.New("taken")

// keyQueue is this package's part of a pool's state. It lets one call at a time for
// each key go to the database. The others wait without a connection, so that
// duplicates cannot fill the pool and starve the work that they are waiting for.
type keyQueue = keyqueue.Queue[queueKey, struct{}]

type queueKey struct{ schema, scope, key string }

// grace is the least time that a statement gets before it is taken to be
// waiting for the key, where the only way to stop it is to cancel it.
const grace = time.Second

// acquire takes the key's row and calls work in the same transaction, or else
// returns the result that an earlier call stored. It fills in opts.Count.
//
// The primary key decides which call works: nothing here depends on a lock
// being seen by all. On a multi-primary cluster two nodes may both write the
// row; one transaction then fails certification, runs again and replays.
func (e *entry) acquire(ctx context.Context, h *conn.Handle, opts conn.TxOptions, work conn.TxFunc) ([]byte, error) {
	start, out := time.Now(), opts.Count
	deadline, worked := start.Add(e.wait), false
	defer func() {
		if !worked {
			out.Wait = time.Since(start)
		}
	}()
	server, err := h.Server(ctx)
	if err = cmp.Or(err, server.CheckWrites()); err != nil {
		return nil, e.wrap(err)
	}
	opts.Brisk = true
	a := attempt{e, server, opts, deadline, func(ctx context.Context, tx *conn.Handle) error {
		if !worked {
			worked, out.Wait = true, time.Since(start)
		}
		return work(ctx, tx)
	}}

	if pool := h.Pool(); pool != nil {
		ticket, err := conn.Part[keyQueue](pool.State()).Enter(ctx, queueKey{e.schema, e.scope, e.key}, keyqueue.Options{Deadline: deadline})
		if err != nil {
			return a.lastLook(ctx, h)
		}
		defer ticket.Leave()
	}
	for n, looks := 1, (pruneWatch{until: start.Add(grace)}); ; n++ {
		stored, err := a.try(ctx, h)
		if !errors.Is(err, errBusy) {
			return stored, err
		}
		left := time.Until(deadline)
		if left <= 0 && h.Err() == nil {
			left = looks.overtime(ctx, h, e)
		}
		if left <= 0 || h.Err() != nil {
			return nil, e.wrap(ErrInProgress)
		}
		if err := conn.Sleep(ctx, min(left, conn.Backoff(n, 2*time.Millisecond, 200*time.Millisecond))); err != nil {
			return nil, e.wrap(err)
		}
	}
}

// attempt holds what each try at a key needs.
type attempt struct {
	*entry
	server   dialect.Server
	opts     conn.TxOptions
	deadline time.Time
	work     conn.TxFunc
}

// lastLook serves a call that did not reach the head of the queue. Those ahead of it may only
// have been replaying.
func (a attempt) lastLook(ctx context.Context, h *conn.Handle) ([]byte, error) {
	brief, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	r, _, err := a.sql.peek(a, brief, h)
	if err != nil && (brief.Err() == nil || ctx.Err() != nil) {
		return nil, a.wrap(err)
	}
	if err == nil && !a.free(r) {
		if stored, err := a.replay(ctx, h, r); !errors.Is(err, errBusy) {
			return stored, err
		}
	}
	return nil, a.wrap(ErrInProgress)
}

// try returns a stored result, or runs the work, or fails with errBusy.
func (a attempt) try(ctx context.Context, h *conn.Handle) ([]byte, error) {
	// A caller's transaction does not read first: there it could see an old
	// snapshot, or lock the gap that other keys go into.
	if h.InTx() {
		return a.transact(ctx, h, a.take)
	}
	seen := repeatsOf(h)
	unread := a.sql.insertsUnread && !seen.lately()
	if unread {
		if err := a.tryNew(ctx, h, true); !errors.Is(err, errNotNew) {
			return nil, err
		}
	}
	r, locked, err := a.sql.peek(a, ctx, h) // most replays end here
	switch seen.note(unread || r != nil); {
	case err != nil:
		return nil, a.wrap(err)
	case !a.free(r):
		return a.replay(ctx, h, r)
	case locked:
		return nil, errBusy
	case r == nil && !unread && a.sql.insert != nil:
		if err := a.tryNew(ctx, h, false); !errors.Is(err, errNotNew) {
			return nil, err
		}
	}
	return a.transact(ctx, h, a.take)
}

// transact is try from the start of the transaction, in which take gets the key as [attempt.take] does.
func (a attempt) transact(ctx context.Context, h *conn.Handle, take func(context.Context, *conn.Handle) (bool, *row, error)) ([]byte, error) {
	var other *row
	var busy bool
	err := h.Transact(ctx, a.opts, func(ctx context.Context, tx *conn.Handle) error {
		ours, r, err := take(ctx, tx)
		busy = errors.Is(err, errBusy) || dialect.LockTimeout.Has(err) && h.Dialect().RowLocks ||
			conn.IsRetryable(err) && !h.InTx() && time.Now().Before(a.deadline)
		switch {
		case err != nil:
			return a.wrap(err)
		case !ours:
			other = r
			return errTaken
		}
		return a.work(ctx, tx)
	})
	switch {
	case busy && ctx.Err() == nil:
		return nil, errBusy
	case errors.Is(err, errTaken) && h.Err() != nil:
		return nil, h.Err()
	case errors.Is(err, errTaken):
		return a.replay(ctx, h, other)
	}
	return nil, err
}

// replay is [entry.answer], once the result is as safe as that of a call which has returned. The commit
// that stored it may have given up its wait for a standby. A caller's transaction has
// locked the row, and so makes that wait at its own commit.
func (a attempt) replay(ctx context.Context, h *conn.Handle, r *row) ([]byte, error) {
	stored, err := a.answer(r)
	if err != nil || !r.awaited || h.InTx() {
		return stored, err
	}
	switch found, err := a.awaitStandby(ctx, h); {
	case conn.IsRetryable(err), err == nil && !found:
		return nil, errBusy
	case err != nil:
		return nil, a.wrap(err)
	}
	return stored, nil
}
