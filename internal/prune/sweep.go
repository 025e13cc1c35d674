package prune

import (
	"context"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// While an old snapshot is open, a deleted row stays in the index. So a sweep starts where the last one ended.
// But rows turn up behind that cursor: one was locked, committed late, or had its expiry moved back. For those a
// sweep now and then rewinds to the beginning. That is as cheap as any other unless dead entries are
// piling up, so rewinds are spaced by how much longer the last one took.
const (
	soonestRewind = 3 * time.Second
	latestRewind  = 5 * time.Minute
	rewindShare   = 2000 // they take about one part in so many of the time
	rewindGrowth  = 4    // one slow answer puts the next off by no more than this factor

	// stepTimeout bounds each statement of a sweep, with its wait for a connection.
	stepTimeout = 10 * time.Second
)

// tenant is one table's progress.
type tenant struct {
	pacer Pacer
	place place
	seen  time.Time // guarded by the mutex of [tenants]

	// These belong to whoever has claimed the pacer.
	cursor   int64
	usual    time.Duration // how long the last sweep's first read took, rewinds apart
	rewound  time.Time
	interval time.Duration
}

// sweep reports whether its budget, if it has one, ran out before the expired rows did.
func (t *tenant) sweep(ctx context.Context, table Table, pool *conn.Handle, working func() context.Context, budget time.Duration) (more bool, err error) {
	w := newWalk(table, pool, t.place, t.cursor)
	w.background = true
	rewind := time.Since(t.rewound) >= t.interval
	if rewind {
		w.after = beginning
	}
	var first, slowest time.Duration
	defer func() {
		if err == nil {
			t.cursor = w.after
		}
		t.schedule(rewind, first, slowest)
	}()
	for start := time.Now(); ; {
		step, from := time.Now(), w.after
		more, err = w.find(ctx)
		if slowest = max(slowest, time.Since(step)); first == 0 {
			first = slowest
		}
		if err == nil && len(w.found) > 0 {
			ctx = working()
			if err = w.check(ctx); err == nil {
				err = w.deleteFound(ctx)
			}
		}
		if err != nil || !more || budget > 0 && time.Since(start) > budget {
			return more && err == nil, err
		}
		// If rows expire faster than they go, steps grow and follow each other at once.
		if losing := from != beginning && w.after > from && w.after-from < 2*time.Since(step).Microseconds(); losing && budget == 0 {
			w.hurry()
		} else if budget == 0 {
			w.relax()
		}
	}
}

func (t *tenant) schedule(rewound bool, first, slowest time.Duration) {
	switch {
	case !rewound:
		t.usual = first
	case t.rewound.IsZero():
		t.rewound, t.interval = time.Now(), soonestRewind
	default:
		t.rewound = time.Now()
		t.interval = max(min((slowest-t.usual)*rewindShare, t.interval*rewindGrowth, latestRewind), soonestRewind)
	}
}

func (w *walk) check(ctx context.Context) error {
	ctx, cancel := w.bound(ctx, stepTimeout)
	defer cancel()
	return w.h.Check(ctx, dialect.Server.CheckWrites)
}
