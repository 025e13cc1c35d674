package redislock

import (
	"context"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/lease/byvalue"
)

// Lock is an obtained lock. It is safe for concurrent use. A nil *Lock can be
// refreshed, released and used as a guard, all of which fail.
type Lock struct {
	*Client
	request byvalue.Request
	lock    *byvalue.Lock
}

// Key returns the first of [Lock.Keys].
func (l *Lock) Key() string { return l.request.Names[0] }

// Keys returns the keys as they were given.
func (l *Lock) Keys() []string { return l.request.Names }

// Token returns the proof of ownership. It is not the [Lock.FencingToken].
func (l *Lock) Token() string { return l.request.Value }

// Metadata returns [Options.Metadata].
func (l *Lock) Metadata() string { return l.request.Metadata }

// TTL asks the server for the least time that any key has left, in whole
// milliseconds. If the lock is no longer held it returns 0 and no error.
func (l *Lock) TTL(ctx context.Context) (time.Duration, error) {
	if l == nil {
		return 0, ErrLockNotHeld
	}
	var ttl time.Duration
	err := l.locks.Report(ctx, "redislock.ttl", l.Key(), func(ctx context.Context, _ *conn.Outcome) error {
		left, err := l.lock.Remaining(ctx)
		if err == nil {
			ttl = left.Truncate(time.Millisecond)
		} else if !byvalue.Refused(err) {
			return err
		}
		return nil
	})
	return ttl, err
}

// Refresh makes the lock last for ttl from now, which may shorten it. If the lock
// is no longer held it returns [ErrNotObtained]. Of opt it uses only the
// RetryStrategy, for failures of the database.
func (l *Lock) Refresh(ctx context.Context, ttl time.Duration, opt *Options) error {
	if l == nil {
		return ErrNotObtained
	}
	r := l.request
	r.TTL = ttl
	if err := l.locks.Check(r); err != nil {
		return err
	}
	return l.locks.Report(ctx, "redislock.refresh", l.Key(), func(ctx context.Context, out *conn.Outcome) error {
		return retry(ctx, ttl, opt.orDefaults().RetryStrategy, out, func() (again bool, err error) {
			if err = l.lock.Refresh(ctx, ttl); byvalue.Refused(err) {
				return false, ErrNotObtained
			}
			return err != nil, err
		})
	})
}

// Release frees the lock, or returns [ErrLockNotHeld]. With a context that has
// ended it frees nothing.
func (l *Lock) Release(ctx context.Context) error {
	if l == nil {
		return ErrLockNotHeld
	}
	return l.locks.Report(ctx, "redislock.release", l.Key(), func(ctx context.Context, _ *conn.Outcome) error {
		err := l.lock.Release(ctx)
		if byvalue.Refused(err) {
			return ErrLockNotHeld
		}
		return err
	})
}

// FencingToken returns a number that grows with every acquisition of a key, for
// package fencedwrite or another system.
func (l *Lock) FencingToken() int64 { return l.held().Token() }

// Guard returns a clause for a write to the database that keeps the lock. The
// write lands only if the lock has not been released, obtained again or kept
// past its TTL, and otherwise fails with [rowlatch.ErrLockLost]. A takeover waits
// for the write's transaction to end.
func (l *Lock) Guard() rowlatch.Clause { return l.held().Guard() }

// Check is [Lock.Guard] for SQL of your own: if it returns nil, nobody else can
// have the lock until tx ends. Call it last, before the commit.
func (l *Lock) Check(ctx context.Context, tx *rowlatch.DB) error {
	return l.held().Check(ctx, "redislock.check", tx)
}

func (l *Lock) held() *byvalue.Lock {
	if l == nil {
		return byvalue.Unheld()
	}
	return l.lock
}
