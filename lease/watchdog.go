package lease

import (
	"log/slog"
	"sync"
	"time"

	"github.com/rowlatch/rowlatch/internal/lease/store"
)

// watchdog renews leases in rounds. It is one timer: it has a goroutine only
// during a round, and a round that hangs does not delay the next. Giving up is
// not its job, since each term has a timer of its own.
type watchdog struct {
	store  *store.Store
	log    *slog.Logger
	rounds sync.WaitGroup

	mu    sync.Mutex
	terms map[*term]schedule
	timer *time.Timer
	next  time.Time // when timer fires, or zero
	unpin func()
}

// schedule says when a term is next renewed. Both are zero during its renewal.
type schedule struct {
	due   time.Time // it starts a round then
	early time.Time // and joins any round from then, so that leases fall into step
}

func newWatchdog(s *store.Store, log *slog.Logger) *watchdog {
	w := &watchdog{store: s, log: log, terms: map[*term]schedule{}}
	w.timer = time.AfterFunc(time.Hour, w.round)
	w.timer.Stop()
	return w
}

func (w *watchdog) add(t *term) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.terms) == 0 {
		w.unpin = w.store.Pin()
	}
	w.terms[t] = schedule{}
	w.plan(t, false)
}

func (w *watchdog) remove(t *term) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, ok := w.terms[t]; !ok {
		return
	}
	if delete(w.terms, t); len(w.terms) == 0 {
		w.unpin()
		w.timer.Stop()
		w.next = time.Time{}
	}
}

// plan schedules t's next renewal, if it is to have one. The caller holds w.mu.
func (w *watchdog) plan(t *term, failed bool) {
	due, wanted := t.due()
	if _, watched := w.terms[t]; !watched || !wanted {
		return
	}
	s := schedule{due: due, early: due.Add(-t.ttl / 6)}
	if failed {
		now := time.Now()
		s = schedule{due: now.Add(min(t.ttl/30, 250*time.Millisecond)), early: now}
	}
	w.terms[t] = s
	w.fireBy(s.due)
}

func (w *watchdog) fireBy(at time.Time) {
	if w.next.IsZero() || at.Before(w.next) {
		w.next = at
		w.timer.Reset(time.Until(at))
	}
}

func (w *watchdog) round() {
	w.mu.Lock()
	w.next = time.Time{}
	now := time.Now()
	var renewals []store.Renewal
	var failures int
	var failure error
	for t, s := range w.terms {
		switch {
		case s.due.IsZero():
		case now.Before(s.early):
			w.fireBy(s.due)
		default:
			w.terms[t] = schedule{}
			ttl := t.allowed(now, t.ttl)
			renewals = append(renewals, store.Renewal{Grant: t.grant, TTL: ttl, Ctx: t.ctx, Done: func(err error) {
				t.renewed(now, ttl, err)
				if err != nil && t.ctx.Err() == nil {
					failures, failure = failures+1, err
				}
				w.mu.Lock()
				defer w.mu.Unlock()
				w.plan(t, err != nil)
			}})
		}
	}
	if len(renewals) == 0 {
		w.mu.Unlock()
		return
	}
	w.rounds.Add(1)
	defer w.rounds.Done()
	w.mu.Unlock()

	w.store.RenewAll(renewals)
	if failures > 0 {
		w.log.Warn("rowlatch: leases were not renewed, and will be tried again", "leases", failures, "error", failure)
	}
}
