package lease

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/lease/store"
	"github.com/rowlatch/rowlatch/internal/lease/wait"
)

// lateGrants is how many grants may arrive too late to be trusted before a call gives up.
const lateGrants = 3

// Locker takes leases in one database. It is safe for concurrent use, and one is
// enough for a process.
//
// A name is 1 to 512 bytes of UTF-8 with no NUL, compared byte for byte.
type Locker struct {
	config   Config
	db       *conn.Handle
	engine   *hold.Engine
	store    *store.Store
	line     *wait.Line
	watchdog *watchdog
}

// New returns a locker on db, which must be a pool. It does no I/O, so a missing
// table, a standby or a multi-primary cluster is reported by the first call.
func New(db *rowlatch.DB, config Config) (*Locker, error) {
	h := (*conn.Handle)(db)
	s, err := store.New(h, store.Config{
		Schema: config.Schema, Owner: config.Owner, MaxConns: config.MaxConns, Logger: config.Logger, NoPrune: config.NoPrune,
	})
	if err != nil {
		return nil, err
	}
	if _, err := config.options(nil); err != nil {
		return nil, err
	}
	if config.MaxHeld < 0 {
		return nil, fmt.Errorf("rowlatch: Config.MaxHeld is %d, and cannot be negative", config.MaxHeld)
	}
	engine := hold.New(hold.Config{Package: "lease", DB: h, MaxHeld: config.MaxHeld, Also: config.Also, Logger: config.Logger})
	return &Locker{config: config, db: h, engine: engine, store: s, line: wait.New(h, s, engine.Log), watchdog: newWatchdog(s, engine.Log)}, nil
}

// Close fails the calls that are waiting, ends the holds that remain as lost,
// releases their leases and closes the locker's connections. It does not wait for
// holders to stop working. It goes on for as long as the server works through the
// releases, and gives up when that has been silent for five seconds. Call it before
// closing the pool. It is safe to repeat, and always returns nil.
func (l *Locker) Close() error {
	l.watchdog.stop()
	l.engine.Close()
	l.line.Close()
	l.store.Close()
	l.watchdog.rounds.Wait()
	return nil
}

// Lock waits for the named lease. ctx bounds the wait and not the hold, which
// lasts until [Lock.Unlock]. Callers of one locker are served in arrival order,
// and processes take turns.
//
// Leases are not re-entrant: if ctx derives from the context of a hold on the
// same name, Lock fails at once.
//
// After an error the caller holds nothing. If the error matches
// [rowlatch.ErrUnknownOutcome], the server may have granted the lease, which is
// then given back as soon as the server answers, or runs out.
func (l *Locker) Lock(ctx context.Context, name string, opts ...Option) (*Lock, error) {
	return l.LockAll(ctx, []string{name}, opts...)
}

// TryLock is [Locker.Lock] with no wait. It returns [rowlatch.ErrLocked] if
// another holds the lease or is next in line for it.
func (l *Locker) TryLock(ctx context.Context, name string, opts ...Option) (*Lock, error) {
	return l.Lock(ctx, name, trying(opts)...)
}

func trying(opts []Option) []Option { return append(slices.Clip(opts), Wait(0)) }

// LockAll takes up to 1,000 names at once, or none. They have one token, and
// losing one loses all. Calls with overlapping names cannot deadlock.
func (l *Locker) LockAll(ctx context.Context, names []string, opts ...Option) (*Lock, error) {
	o, err := l.config.options(opts)
	if err != nil {
		return nil, err
	}
	var limit hold.Limit
	if o.wait != nil {
		limit = hold.Within(*o.wait)
	}
	var lock *Lock
	acquire := func(ctx context.Context, a hold.Attempt) (hold.Release, error) {
		g, err := l.acquire(ctx, o.request(a.Names), a.Limit)
		if err != nil {
			return nil, err
		}
		lock = l.begin(a, g, o)
		return lock.release, nil
	}
	if _, err := l.engine.Lock(ctx, hold.Request{Names: names, Slots: o.slots, Limit: limit, Acquire: acquire}); err != nil {
		return nil, err
	}
	return lock, nil
}

// acquire returns a grant that can still be trusted when it arrives.
func (l *Locker) acquire(ctx context.Context, r store.Request, limit hold.Limit) (wait.Grant, error) {
	for n := 1; ; n++ {
		g, err := l.line.Acquire(ctx, r, limit)
		if err != nil {
			return g, err
		}
		took := time.Since(g.Sent)
		if took < trusted(r.TTL) {
			return g, nil
		}
		late := fmt.Errorf("the server took %v to grant the lease, which is too long for a TTL of %v", took.Round(time.Millisecond), r.TTL)
		// Left there, it would refuse the next attempt for as long as its MinHold.
		bounded, cancel := conn.Cleanup(ctx)
		err = l.store.Revoke(bounded, g.Grant)
		cancel()
		switch {
		case err != nil && !store.IsGone(err):
			return g, store.Transient(errs.Unknown(fmt.Errorf("%w; giving it back: %w", late, err)))
		case n == lateGrants:
			return g, store.Transient(late)
		}
	}
}

// Do runs fn under the named lease, and unlocks when fn returns or panics. fn's
// context ends with ctx, or when the lease is lost.
//
// If the lease was lost, Do returns [rowlatch.ErrLockLost] even if fn returned
// nil, joined with fn's error otherwise. What fn wrote stays written.
func (l *Locker) Do(ctx context.Context, name string, fn func(ctx context.Context, l *Lock) error, opts ...Option) error {
	if fn == nil {
		return hold.ErrNilFunc
	}
	lock, err := l.Lock(ctx, name, opts...)
	if err != nil {
		return err
	}
	return lock.run(ctx, fn)
}

// TryDo is [Locker.Do] with no wait. If the lease is taken it returns
// [rowlatch.ErrLocked] and does not run fn.
func (l *Locker) TryDo(ctx context.Context, name string, fn func(ctx context.Context, l *Lock) error, opts ...Option) error {
	return l.Do(ctx, name, fn, trying(opts)...)
}

// Lead campaigns for the named lease, and runs fn while this process has it. If
// the lease is lost, fn's context ends, and once fn has returned Lead campaigns
// again. It also goes on through an outage of the database, or of the system
// behind [Config.Also].
//
// Lead returns fn's result if fn returns with the lease intact, which resigns.
// Otherwise it returns when ctx ends, when the locker is closed, or on an error
// that waiting cannot cure, such as a missing table. It does not take [Wait].
func (l *Locker) Lead(ctx context.Context, name string, fn func(ctx context.Context, l *Lock) error, opts ...Option) error {
	switch o, err := l.config.options(opts); {
	case err != nil:
		return err
	case fn == nil:
		return hold.ErrNilFunc
	case o.wait != nil:
		return errors.New("rowlatch: Lead campaigns for as long as its context lasts, and does not take Wait")
	}
	for failures := 1; ; failures++ {
		lock, err := l.Lock(ctx, name, opts...)
		if err == nil {
			if err = lock.run(ctx, fn); lock.hold.Err() == nil {
				return err
			}
			failures = 1
		} else if !curable(err) || ctx.Err() != nil {
			return conn.WithEnd(ctx, err)
		}
		if l.engine.Err() != nil {
			return hold.Wrap(name, l.engine.Err())
		}
		l.engine.Log.Warn("rowlatch: campaigning again", "lock", name, "error", err)
		if err := conn.Sleep(ctx, conn.Backoff(failures, 50*time.Millisecond, time.Second)); err != nil {
			return hold.Wrap(name, err)
		}
	}
}

// curable reports whether a campaign that failed with err may succeed later. What
// can be lost during the wait is the lock of Config.Also.
func curable(err error) bool {
	return store.IsTransient(err) || errors.Is(err, hold.ErrAlso) || errors.Is(err, rowlatch.ErrLockLost)
}
