package prune

import (
	"context"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/usercode"
)

const (
	// Every is the usual time from the end of a sweep to the next.
	Every = time.Second
	// Linger is the longest that the end of a short program is held up for its first sweep.
	Linger = 100 * time.Millisecond

	// InlineBudget is how long a sweep goes on in a caller's goroutine.
	InlineBudget = 20 * time.Millisecond

	longestBackoff = time.Minute
	longestPause   = 50 * time.Millisecond
)

var epoch = time.Now()

// Clock is monotonic, and fits an atomic integer.
func Clock() time.Duration { return time.Since(epoch) }

// Pacer lets one sweep at a time run on a table. The zero Pacer is due.
type Pacer struct {
	due     atomic.Int64 // by [Clock]; never, while a sweep runs
	backoff time.Duration
}

// pacers is this package's part of a pool's state.
type pacers[T any] struct{ byTable sync.Map }

// StateOf returns the T that the pool h keeps for a table.
func StateOf[T any](h *conn.Handle, schema, name string) *T {
	all, key := &conn.Part[pacers[T]](h.Pool().State()).byTable, [2]string{schema, name}
	state, known := all.Load(key)
	if !known {
		state, _ = all.LoadOrStore(key, new(T))
	}
	return state.(*T)
}

// Due reports whether [Pacer.Claim] would succeed now.
func (p *Pacer) Due() bool { return int64(Clock()) >= p.due.Load() }

// Claim reports whether a sweep is due. If so, the caller must call [Pacer.Rest] or [Pacer.Run].
func (p *Pacer) Claim() bool {
	due := p.due.Load()
	return int64(Clock()) >= due && p.due.CompareAndSwap(due, math.MaxInt64)
}

// Rest ends a claim, and has the next sweep due after d.
func (p *Pacer) Rest(d time.Duration) { p.due.Store(int64(Clock() + d)) }

// A Sweep returns how long to rest after it. It calls working before it deletes, and goes on with that context.
type Sweep func(ctx context.Context, working func() context.Context) (rest time.Duration, err error)

// Run runs a sweep that has been claimed. h's observer is told of it only if it finds work or
// fails. After each failure in a row, which includes a panic in a user's hook, the rest is twice as long.
func (p *Pacer) Run(ctx context.Context, h *conn.Handle, table stmt.Table, sweep Sweep) {
	var rest time.Duration
	var end func(conn.Outcome)
	working := sync.OnceValue(func() (observed context.Context) {
		observed, end = conn.Start(ctx, h, conn.Operation{Name: "prune", Table: table.String()})
		return observed
	})
	err := usercode.Run(func() (err error) {
		rest, err = sweep(ctx, working)
		return err
	})
	if err != nil && (ctx.Err() != nil || isClosed(err)) {
		rest, err = Every, nil
	}
	if err == nil {
		p.backoff = 0
	} else {
		p.backoff = min(2*max(p.backoff, Every), longestBackoff)
	}
	if err != nil || end != nil {
		_ = usercode.Run(func() error { // there is nobody else to tell
			working()
			end(conn.Outcome{Err: err, Attempts: 1})
			return nil
		})
	}
	p.Rest(max(rest, p.backoff))
}

// isClosed reports whether err is from a pool that has been closed. Neither driver exports that error.
func isClosed(err error) bool {
	return strings.Contains(err.Error(), "sql: database is closed") || strings.Contains(err.Error(), "closed pool")
}

// Pause leaves the database to others after a step that began at start.
func Pause(ctx context.Context, start time.Time) error {
	return conn.Sleep(ctx, min(time.Since(start), longestPause))
}
