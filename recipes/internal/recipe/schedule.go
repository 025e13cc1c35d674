package recipe

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
)

// Period is that of every job in a test of a scheduler.
const Period = 2 * time.Second

// lateness is more than half of the period, so that no rounding of the clock gives the tick.
const lateness = 1200 * time.Millisecond

// Job is the function that a scheduler's recipe runs.
type Job = func(context.Context, *lease.Lock, time.Time) error

// Instance adds jobs to a new scheduler whose timers fire late by the given
// time, and starts it. stop returns when the scheduler's jobs have.
type Instance func(t *testing.T, locks *lease.Locker, late time.Duration, jobs map[string]Job) (stop func())

// RunsEachTickOnce checks the named jobs under three schedulers, of which one starts a second after the others
// and is late. The first run of each job fails. A loaded machine may pass over a tick, so it counts no gaps. But at the end the late one
// is the only one left, and so has to show that its own ticks are those of the schedule.
func RunsEachTickOnce(t *testing.T, start Instance, names ...string) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		Check(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
		log := &runLog{ticks: map[string][]time.Time{}, calls: map[call]int{}}
		var failed sync.Map
		join := func(who string, late time.Duration) (stop func()) {
			locks, err := lease.New(db.Open(t).DB.Observe(callCounter{log, who}), lease.Config{TTL: time.Hour})
			Check(t, err)
			jobs := map[string]Job{}
			for _, name := range names {
				jobs[name] = func(_ context.Context, _ *lease.Lock, tick time.Time) error {
					if _, hasFailed := failed.LoadOrStore(name, true); !hasFailed {
						return errors.New("the first run fails")
					}
					if early := time.Until(tick); early > Period/4 {
						t.Errorf("%s ran %s %v before its tick", who, name, early)
					}
					log.add(name, tick)
					return nil
				}
			}
			stop = sync.OnceFunc(start(t, locks, late, jobs))
			t.Cleanup(func() {
				stop()
				Check(t, locks.Close())
			})
			return stop
		}
		await := func(what string, count func(name string) int, more int) {
			for name, had := range log.counts(names, count) {
				testdb.Eventually(t, what, func() bool { return log.counts(names, count)[name] >= had+more })
			}
		}
		runs := func(name string) int { return len(log.ticks[name]) }

		began := time.Now()
		stopA, stopB := join("a", 0), join("b", 0)
		time.Sleep(Period / 2) // a schedule that counts from its start is now out of step
		stopLate := join("late", lateness)
		await("the late instance's calls", func(name string) int { return log.calls[call{"late", name}] }, 2)
		stopA()
		stopB()
		await("a run by the late instance alone", runs, 1)
		stopLate()

		for _, name := range names {
			ticks := log.ticks[name]
			t.Logf("%s ran for %v", name, ticks)
			wrong := func(tick time.Time) bool {
				return !tick.Truncate(Period).Equal(tick) || tick.Before(began.Add(-Period))
			}
			if slices.ContainsFunc(ticks, wrong) || !slices.IsSortedFunc(ticks, time.Time.Compare) || len(slices.CompactFunc(slices.Clone(ticks), time.Time.Equal)) < len(ticks) {
				t.Errorf("%s ran twice for a tick, or for one that is not on its schedule", name)
			}
		}
	}, testdb.Only("postgres/pgx", testdb.MySQL))
}

type call struct{ who, name string }

// runLog has the ticks for which each job ran, and how many calls of Once have ended.
type runLog struct {
	mu    sync.Mutex
	ticks map[string][]time.Time
	calls map[call]int
}

func (r *runLog) add(name string, tick time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ticks[name] = append(r.ticks[name], tick)
}

func (r *runLog) counts(names []string, count func(name string) int) map[string]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := map[string]int{}
	for _, name := range names {
		counts[name] = count(name)
	}
	return counts
}

type callCounter struct {
	log *runLog
	who string
}

func (callCounter) Start(ctx context.Context, _ rowlatch.Operation) context.Context { return ctx }

func (c callCounter) End(_ context.Context, op rowlatch.Operation, out rowlatch.Outcome) {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	if op.Name == "lease.once" && out.Err == nil {
		c.log.calls[call{c.who, op.Lock}]++
	}
}
