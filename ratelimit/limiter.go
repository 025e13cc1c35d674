package ratelimit

import (
	"context"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/meter"
)

// Config configures a [Limiter]. The zero value is good.
type Config struct {
	// Schema is where migrations.Up put the tables, if not in the default schema.
	Schema string

	// Volatile lets a decision be reported before it is on disk, which is faster. A crash
	// of the server or a failover can then forget the last moments, and admit those units
	// again. It applies on PostgreSQL. Other servers have no such setting for one commit.
	Volatile bool

	// NoPrune keeps the rows of keys that are full again, until [Limiter.Prune].
	NoPrune bool
}

// Limiter keeps rate limits in one database. It is safe for concurrent use, and needs no closing.
//
// A key is 1 to 512 bytes, compared byte for byte. A new key has its full allowance.
//
// An error is never an admission. If it matches [rowlatch.ErrUnknownOutcome], the
// call may have taken effect all the same.
type Limiter struct{ meter *meter.Meter }

// New returns a limiter on db, which must be a pool: a decision commits by itself, and is no
// part of a transaction of yours. It does no I/O, so a missing table is reported by the first call.
func New(db *rowlatch.DB, config Config) (*Limiter, error) {
	m, err := meter.New((*conn.Handle)(db), meter.Config(config))
	if err != nil {
		return nil, err
	}
	return &Limiter{m}, nil
}

// Result is a decision. Its times assume that nobody else uses the key meanwhile.
type Result struct {
	// Allowed says whether the units were taken. From [Limiter.Peek], it says whether one could be.
	Allowed bool
	// Remaining is how many more units could be taken now.
	Remaining int
	// RetryAfter is how long it is until the same call would be allowed. It is 0 if this one was.
	RetryAfter time.Duration
	// ResetAfter is how long it is until the key has its full allowance.
	ResetAfter time.Duration
}

// Allow takes one unit of key's allowance if there is one. A refusal is no error, and uses nothing up.
func (l *Limiter) Allow(ctx context.Context, key string, limit Limit) (Result, error) {
	return l.do(ctx, meter.Take, key, limit, 1)
}

// AllowN takes n units, or none. It is an error to ask for more than the limit
// holds when it is full. An n of 0 is always allowed.
func (l *Limiter) AllowN(ctx context.Context, key string, limit Limit, n int) (Result, error) {
	return l.do(ctx, meter.Take, key, limit, n)
}

// Peek says whether [Limiter.Allow] would be allowed and what remains, and changes nothing.
func (l *Limiter) Peek(ctx context.Context, key string, limit Limit) (Result, error) {
	return l.do(ctx, meter.Peek, key, limit, 1)
}

// Wait takes one unit as soon as there is one. If that cannot be a little before ctx's deadline, it
// fails at once with an error that matches [context.DeadlineExceeded]. It reserves nothing
// while it waits, so other processes and [Limiter.Allow] can take a unit first.
func (l *Limiter) Wait(ctx context.Context, key string, limit Limit) error {
	c, err := limit.call(meter.Take, key, 1)
	if err != nil {
		return err
	}
	return l.meter.Wait(ctx, c)
}

// Refund gives n units back, as when the work that they were for has failed. It stops
// at full. It does not know whose units are in use, so refund soon, and only what you took.
//
// This process sees a refund at once, and others within 100 ms.
func (l *Limiter) Refund(ctx context.Context, key string, limit Limit, n int) error {
	_, err := l.do(ctx, meter.Give, key, limit, n)
	return err
}

// Reset gives key its full allowance. It is seen as soon as a [Limiter.Refund] is.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	_, err := l.meter.Do(ctx, meter.Call{Op: meter.Reset, Key: key})
	return err
}

// Prune deletes the rows of the keys that have been full for a few seconds, and returns how many
// those were, also if it fails partway. It is needed only with [Config.NoPrune].
func (l *Limiter) Prune(ctx context.Context) (int64, error) { return l.meter.Prune(ctx) }

func (l *Limiter) do(ctx context.Context, op meter.Op, key string, limit Limit, n int) (Result, error) {
	c, err := limit.call(op, key, n)
	if err != nil {
		return Result{}, err
	}
	v, err := l.meter.Do(ctx, c)
	return Result{Allowed: v.Allowed, Remaining: int(v.Remaining), RetryAfter: v.RetryAfter, ResetAfter: v.ResetAfter}, err
}
