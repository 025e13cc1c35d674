package store

import (
	"context"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/prune"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// An index on expires_at would cost every renewal and release a write to it. So the sweep goes round the table
// by name. Each covers a few thousand rows, and more for every name that it deletes: a table that is mostly
// garbage is soon through, and one that is mostly held costs little.
const (
	// sweepAge is how long a name is free before it goes. One that is used more often keeps its row.
	sweepAge = 5 * time.Second

	sweepRows, rowsPerDeleted = 5000, 20

	// A sweep rests for so many times as long as it has read, which matters while an old snapshot keeps dead rows.
	restAfterWork, restAfterNothing = 10, 100
	longestRest                     = 30 * time.Second

	// outlastPrune is how long a caller that will not wait tries a name that is being pruned.
	outlastPrune = 2 * time.Second
)

// sweeper is what the stores on one pool share for a table. Whoever has claimed the pacer has the rest.
type sweeper struct {
	prune.Pacer
	reuse reuse
	after string
	rest  time.Duration
}

// used starts a sweep in the background if one is due. name has just been asked for or renewed.
func (s *Store) used(name string) {
	if s.sweeper == nil || !s.sweeper.Due() || s.db.Fragile() || !s.sweeper.Claim() {
		return
	}
	if !s.inBackground(func() { s.sweep(s.sweeping, name, time.Time{}) }) {
		s.sweeper.Rest(0)
	}
}

// aboutToUse is for a caller that will now ask for name. Where a write beside the holder's own
// transaction could fail that, the caller sweeps for a moment itself, and nothing does in the background.
func (s *Store) aboutToUse(ctx context.Context, name string) {
	if s.sweeper == nil {
		return
	}
	s.sweeper.reuse.note(name, prune.Clock)
	if s.dialect.InProcess && s.sweeper.Due() && s.db.Fragile() && s.sweeper.Claim() {
		s.sweep(ctx, name, time.Now().Add(prune.InlineBudget))
	}
}

func (s *Store) sweep(ctx context.Context, used string, until time.Time) {
	table := stmt.Table{Schema: s.schema, Name: schema.LeasesTable}
	s.sweeper.Run(ctx, s.db, table, func(ctx context.Context, working func() context.Context) (time.Duration, error) {
		return (&sweep{store: s, working: working, age: s.sweeper.reuse.age(prune.Clock()), until: until}).run(ctx, used)
	})
}

// sweep is one turn of a [sweeper].
type sweep struct {
	store   *Store
	working func() context.Context
	age     time.Duration
	until   time.Time // if set, no step but the first begins later
	steps   int
	deleted int64
	reading time.Duration
}

func (w *sweep) run(ctx context.Context, used string) (rest time.Duration, err error) {
	state := w.store.sweeper
	from := state.after
	if state.after, err = w.walk(ctx, from, sweepRows); err == nil && (from != "" || state.after != "") {
		// The table takes several sweeps. Garbage is likeliest among the names that differ from one in use only in a number.
		_, err = w.walk(ctx, strings.TrimRight(used, "0123456789abcdefABCDEF-"), 1)
	}
	if w.overdue() && w.deleted > 0 {
		return prune.InlineBudget, err
	}
	rest = restAfterNothing * w.reading
	if w.deleted > 0 {
		rest = restAfterWork * w.reading
	}
	state.rest = max(min(rest, 2*state.rest, longestRest), prune.Every) // one slow answer has little effect
	return state.rest, err
}

func (w *sweep) overdue() bool { return w.steps > 0 && !w.until.IsZero() && time.Now().After(w.until) }

// walk prunes from after until it has spent its allowance of rows. It returns where to go on, which is "" at the end.
func (w *sweep) walk(ctx context.Context, after string, allowance int64) (string, error) {
	for allowance > 0 && after != PastAll && !w.overdue() {
		p := &pruning{after: after, age: micros(w.age), withWaiters: w.steps == 0}
		if err := w.step(ctx, p); err != nil {
			return after, err
		}
		w.steps, w.deleted, w.reading = w.steps+1, w.deleted+p.deleted, w.reading+p.took
		// What it has earned is capped, or a heap of garbage would pay for a walk through all that is held.
		after, allowance = p.last, min(allowance+rowsPerDeleted*p.deleted, 2*rowsPerDeleted*sweepRows)-int64(w.store.pruneSpan)
	}
	return strings.TrimSuffix(after, PastAll), nil
}

func (w *sweep) step(ctx context.Context, p *pruning) error {
	err := w.store.aside(ctx, p.find)
	if err != nil || !p.names && !p.waiters {
		return err
	}
	ctx, start := w.working(), time.Now()
	for err == nil && p.waiters {
		err = w.store.aside(ctx, p.deleteWaiters)
	}
	if err == nil && p.names {
		err = w.store.aside(ctx, p.deleteNames)
	}
	if err != nil || p.last == PastAll || !w.until.IsZero() || w.store.dialect.RowLocks && w.store.Backlogged(batchTimeout) {
		return err // there is no next step, or a caller is waiting for it, or it has to queue anyway
	}
	return prune.Pause(ctx, start)
}

// aside runs a job that is no part of any call. No hook sees it, and a refusal does not cost the connection, which renewals may need.
func (s *Store) aside(ctx context.Context, job func(context.Context, *session) error) error {
	o := &op{kind: kindJob, ctx: ctx, weight: batchWeight, aside: true}
	o.job = func(ctx context.Context, c *session) error {
		unhooked := *c
		unhooked.db = c.db.Unhooked()
		err := job(ctx, &unhooked)
		if c.broken = unhooked.broken; dialect.Denied.Has(err) {
			o.err = err
			return nil
		}
		return err
	}
	return s.scheduler.do(o)
}

// beingPruned reports whether a prune may be why name has looked free and could not be had. It has then been
// free for long, and is gone or locked against renewals too, which a guard's lock is not.
func (s *Store) beingPruned(ctx context.Context, name string) bool {
	may := make(chan bool, 1)
	err := s.aside(ctx, func(ctx context.Context, c *session) error {
		q := c.selectRows(false).sql(" WHERE l.name = ").text(name).sql(" AND l.slot = 0")
		rows, err := readRows(ctx, c.db, q)
		if err != nil || len(rows) == 0 || rows[0].ExpiresAt > rows[0].Now-micros(sweepAge) {
			may <- len(rows) == 0
			return err
		}
		return c.transact(c, ctx, func(ctx context.Context, tx *conn.Handle) error {
			locked, err := c.fetch(ctx, tx, []Key{rows[0].Key}, lockExpiry)
			may <- len(locked) == 0
			return err
		})
	})
	return err == nil && <-may
}

// outlastsPrune reports whether a caller that would now give up on a busy name is to try again.
func (a *Acquisition) outlastsPrune(ctx context.Context, t *take) bool {
	if a.prunedSince.IsZero() {
		a.prunedSince = time.Now()
	}
	return time.Since(a.prunedSince) < outlastPrune && a.store.beingPruned(ctx, a.request.Names[t.At])
}
