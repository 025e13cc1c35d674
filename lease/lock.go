package lease

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/lease/store"
	"github.com/rowlatch/rowlatch/internal/lease/wait"
)

// Lock is a held lease, or the leases of one [Locker.LockAll]. It is safe for
// concurrent use.
type Lock struct {
	locker *Locker
	hold   *hold.Hold
	grant  wait.Grant
	term   *term
	guard  store.Guard
	// guarded is set before guard is used, and so before that asks term whether it may write.
	guarded atomic.Bool
}

// begin makes a lock of g, and starts to renew it.
func (l *Locker) begin(a hold.Attempt, g wait.Grant, o options) *Lock {
	a.Hold.SetToken(g.Token)
	t := newTerm(a.Hold, g.Grant, o)
	if !o.manual {
		l.watchdog.add(t)
	}
	idle := cmp.Or(l.config.GuardTimeout, max(o.ttl, time.Second))
	return &Lock{
		locker: l, hold: a.Hold, grant: g, term: t,
		guard: store.Guard{Trust: t, Store: l.store, Grant: g.Grant, Since: time.Now(), Idle: idle},
	}
}

// Name returns the lease's name, or the first of [Lock.Names].
func (l *Lock) Name() string { return l.grant.Names[0] }

// Names returns the names held, sorted.
func (l *Lock) Names() []string { return slices.Clone(l.grant.Names) }

// Slot returns which of the name's [Slots] this is, counting from 0.
func (l *Lock) Slot() int { return l.grant.Slot }

// Token returns the fencing token. It is fixed while the lease is held, and
// higher than that of any earlier acquisition of the same name and slot. Pass it
// to package fencedwrite, or to any system that can refuse a lower one.
func (l *Lock) Token() int64 { return l.grant.Token }

// Context returns the context for work under the lease. It has the values of the
// context that took the lease, but not its deadline or cancellation. It ends on
// Unlock, or with a [*rowlatch.LockLostError] as its cause when the lease can no
// longer be trusted, which is a tenth of the TTL before [Lock.Expiry] at the latest.
// After a shorter renewal, by Extend or under [MaxHold], it is a tenth of that.
func (l *Lock) Context() context.Context { return l.hold.Context() }

// Expiry returns the earliest time, by this process's monotonic clock, at which
// the lease can run out. Renewals move it on. After a loss it stays as it was,
// and tells how long the work has to stop.
func (l *Lock) Expiry() time.Time { return l.term.expiry() }

// Guard returns a clause for a write to the database that keeps the lease. The
// write lands only if the lease has been neither released nor taken over, and
// otherwise fails with [rowlatch.ErrLockLost]. A takeover waits for the write's
// transaction to end, so the next holder sees all that this one wrote.
//
// That refusal ends the hold. On PostgreSQL above READ COMMITTED a takeover can also
// show as a serialization failure, after which [rowlatch.InTx] runs again and is refused.
//
// In a transaction whose snapshot is older than the lease, and so hides what the last
// holder wrote, the write fails with [errors.ErrUnsupported] and the hold goes on.
// Take the lease before the transaction begins, or use READ COMMITTED.
func (l *Lock) Guard() rowlatch.Clause {
	l.guarded.Store(true)
	return l.guard.Clause()
}

// Check is [Lock.Guard] for SQL of your own: if it returns nil, nobody else can
// have the lease until tx ends. Call it last, before the commit, and roll back if
// it fails. Outside a transaction it would protect nothing, and is an error.
func (l *Lock) Check(ctx context.Context, tx *rowlatch.DB) error {
	l.guarded.Store(true)
	h := (*conn.Handle)(tx)
	return h.Report(ctx, conn.Operation{Name: "lease.check", Lock: l.Name()}, nil, func(ctx context.Context) error { return l.guard.Check(ctx, h) })
}

// Extend makes the lease last for at least d from now, but not past [MaxHold].
// It never shortens it. If the lease has expired, or been broken or unlocked, it
// returns [rowlatch.ErrLockLost].
func (l *Lock) Extend(ctx context.Context, d time.Duration) error {
	if err := store.CheckTTL(d, minTTL); err != nil {
		return err
	}
	return l.locker.db.Report(ctx, conn.Operation{Name: "lease.extend", Lock: l.Name()}, nil, func(ctx context.Context) error {
		if err := l.term.Ready(); err != nil {
			return err
		}
		sent := time.Now()
		d := l.term.allowed(sent, d)
		err := l.locker.store.Extend(ctx, l.grant.Grant, d, false)
		l.term.renewed(sent, d, err)
		return cmp.Or(l.term.Ready(), hold.Wrap(l.Name(), err))
	})
}

// Unlock frees the lease, even if ctx has ended. It returns
// [rowlatch.ErrLockLost] if the lease had been lost, and then leaves any
// successor alone. If the server answers nothing for five seconds it returns
// an error, and the lease runs out. Further calls return the same.
func (l *Lock) Unlock(ctx context.Context) error { return l.hold.Unlock(ctx) }

func (l *Lock) run(ctx context.Context, fn func(context.Context, *Lock) error) error {
	return l.hold.Run(ctx, func(ctx context.Context) error { return fn(ctx, l) })
}

// release is called once, on Unlock or after a loss.
func (l *Lock) release(ctx context.Context) error {
	runOut, lost := l.term.stop()
	l.locker.watchdog.remove(l.term)
	if runOut {
		return lost
	}
	l.grant.Unguarded.Store(!l.guarded.Load()) // the term is over, and refuses any later guard
	err := l.locker.line.Release(ctx, l.grant, l.hold)
	if store.IsGone(err) {
		return l.term.lostError(err)
	}
	return err
}
