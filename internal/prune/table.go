package prune

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/usercode"
)

// Table is a table whose indexed column expires_at says, in microseconds
// by the server's clock, from when a row means the same as no row.
type Table struct {
	Schema, Name string
	Key          []string // the columns of its primary key, which hold bytes
	// Lasts is for PostgreSQL, where a write costs much more if it changes an indexed column. If it is set, expires_at
	// may be early, and this is the SQL for a row's true expiry. A row that is found too soon is put off until then.
	Lasts string
}

// Prune deletes all that has expired and is not locked, and returns how many
// rows that was, also with an error. h is a pool or a connection.
func (t Table) Prune(ctx context.Context, h *conn.Handle) (int64, error) {
	if err := h.Check(ctx, dialect.Server.CheckWrites); err != nil {
		return 0, err
	}
	place, err := locate(ctx, h, t.Schema)
	if err != nil {
		return 0, err
	}
	w := newWalk(t, h, place, beginning)
	for more := true; more && err == nil; {
		if more, err = w.find(ctx); err == nil {
			err = w.deleteFound(ctx)
		}
	}
	return w.deleted, schema.Explain(err)
}

// usage is what a pool keeps for a [Table].
type usage struct {
	sampler sampler
	tenants tenants
	begun   atomic.Bool
}

// Used notes that a call on h is about to use the table, and starts a sweep on h's pool if one is due.
// It does not block. Call after when the call is over and holds no connection: defer t.Used(ctx, h)().
//
// As a rule after does nothing. At a pool's first use it gives the sweep up to [Linger], since the program may be about
// to end. And where nothing may run beside the callers, as in SQLite with no busy timeout, it takes the next steps itself.
// Those wait for the write lock, so a call that has written nothing should leave after uncalled.
func (t Table) Used(ctx context.Context, h *conn.Handle) (after func()) {
	pool := h.Owner()
	if pool == nil {
		return nothing
	}
	u := StateOf[usage](pool, t.Schema, t.Name)
	contextual := pool.MayHeedContext()
	if !u.sampler.picks(contextual) {
		return nothing
	}
	return t.start(ctx, h, pool, u, contextual)
}

func nothing() {}

func (t Table) start(ctx context.Context, h, pool *conn.Handle, u *usage, contextual bool) (after func()) {
	// A sweep that waited for SQLite's lock would have one of two connections, and the lock's holder may need it.
	fragile := pool.Fragile()
	if pool.Dialect().InProcess && (fragile || pool.Size() == 2) {
		if after, ok := onceOver(h, func() { t.sweep(ctx, pool, u, false, InlineBudget) }); ok || fragile {
			return after
		}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		awaitEnd(h)
		if contextual && heeds(ctx, pool) {
			t.sweep(context.WithoutCancel(ctx), pool, u, true, 0)
		} else {
			t.sweep(context.Background(), pool, u, false, 0)
		}
	}()
	if u.begun.Swap(true) {
		return nothing
	}
	after, _ = onceOver(h, func() {
		select {
		case <-done:
		case <-ctx.Done():
		case <-time.After(Linger):
		}
	})
	return after
}

// heeds reports whether a sweep needs the values of a caller's context. If that cannot be found out, the sweep will say why.
func heeds(ctx context.Context, pool *conn.Handle) (needs bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	err := usercode.Run(func() (err error) {
		needs, err = pool.HeedsContext(ctx)
		return err
	})
	return needs || err != nil
}

// awaitEnd waits a while for h to end, if it is a transaction that may be failed for
// using a key which was deleted since its snapshot, as under MariaDB's snapshot isolation.
func awaitEnd(h *conn.Handle) {
	if !h.InTx() || !h.Dialect().WritesPastSnapshot {
		return
	}
	// A transaction that its user has ended no longer leads to a pool.
	for start := time.Now(); h.Err() == nil && h.Owner() != nil && time.Since(start) < stepTimeout; {
		time.Sleep(min(time.Millisecond+time.Since(start)/4, longestPause))
	}
}

// onceOver has fn run when a call on h has given its connection back, or reports false if it cannot see that.
func onceOver(h *conn.Handle, fn func()) (after func(), ok bool) {
	if h.Pool() != nil {
		return fn, true
	}
	origin := h.Origin()
	return nothing, origin != nil && origin.Pool() != nil && h.Tx().AfterCommit(fn) == nil
}

// sweep goes on until it has caught up, or for budget if that is not 0.
func (t Table) sweep(ctx context.Context, pool *conn.Handle, u *usage, contextual bool, budget time.Duration) {
	name := stmt.Table{Schema: t.Schema, Name: t.Name}
	tenant := u.tenants.find(ctx, pool, name, contextual)
	if tenant == nil || !tenant.pacer.Claim() {
		return
	}
	rest := Every
	tenant.pacer.Run(ctx, pool, name, func(ctx context.Context, working func() context.Context) (time.Duration, error) {
		more, err := tenant.sweep(ctx, t, pool, working, budget)
		if more {
			rest = budget
		}
		// The sampler keeps the time. This rest only stops its extra picks from repeating the sweep.
		return rest * 3 / 4, schema.Explain(err)
	})
	if rest < Every {
		u.sampler.dueIn(rest)
	}
}
