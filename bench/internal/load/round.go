package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/bench/internal/contender"
	"github.com/rowlatch/rowlatch/bench/internal/stats"
)

// grace is how long a call may run on after its round, before it is cancelled and counts as failed.
const grace = 10 * time.Second

// The ways in which a contender can be wrong. Each ends the benchmark.
var (
	ErrMiscounted = errors.New("updates were lost or repeated")
	ErrTwoHolders = errors.New("two workers held one lock")
	ErrDisagree   = errors.New("the stock and the orders disagree")
	ErrOversold   = errors.New("an item with no stock was sold")
)

// Round is one contender's turn.
type Round struct {
	Rate          float64       // calls per second that succeeded before the round's end
	P50, P99, Max time.Duration // of every call that began, however and whenever it ended
	Calls, Failed int
	Failure       error   // one of the failures
	Statements    float64 // per second, from the instance that sent the most; counted only in a flood
}

type call func(ctx context.Context, instance int, key contender.Key) error

// tally is what workers saw.
type tally struct {
	latencies             []time.Duration
	calls, inTime, failed int
	doubtful              int // failures that may have written
	failure               error
	statements            int64
}

func (t *tally) add(more tally) {
	t.latencies = append(t.latencies, more.latencies...)
	t.calls += more.calls
	t.inTime += more.inTime
	t.failed += more.failed
	t.doubtful += more.doubtful
	t.statements += more.statements
	t.failure = cmp.Or(t.failure, more.failure)
}

// settle waits for abandoned writes, which may still land and must not do so in the next round.
func (t *tally) settle() {
	if t.doubtful > 0 {
		time.Sleep(time.Second)
	}
}

// round sums up what was seen in a turn of the given length.
func (t *tally) round(duration time.Duration) Round {
	slices.Sort(t.latencies)
	return Round{
		Rate: float64(t.inTime) / duration.Seconds(),
		P50:  stats.Percentile(t.latencies, 50), P99: stats.Percentile(t.latencies, 99), Max: stats.Percentile(t.latencies, 100),
		Calls: t.calls, Failed: t.failed, Failure: t.failure,
		Statements: float64(t.statements) / duration.Seconds(),
	}
}

// Run runs one round, and checks it.
func (f *Fleet) Run(ctx context.Context, duration time.Duration) (Round, error) {
	t, err := f.run(ctx, duration, runtime.Gosched)
	if err != nil {
		return Round{}, err
	}
	return t.round(duration), nil
}

// WarmUp is a round in which connections open and caches fill. It holds each lock for a
// millisecond, which gives a second holder far more time to show than a measured round does.
func (f *Fleet) WarmUp(ctx context.Context, duration time.Duration) error {
	_, err := f.run(ctx, duration, func() { time.Sleep(time.Millisecond) })
	return err
}

func (f *Fleet) run(ctx context.Context, duration time.Duration, hold func()) (tally, error) {
	var t tally
	var err error
	switch f.kind.Work {
	case Job:
		t, err = f.runJobs(ctx, duration)
	case Lock:
		t, err = f.runLocks(ctx, duration, hold)
	case Checkout:
		t, err = f.runCheckouts(ctx, duration)
	case Limit:
		t, err = f.runLimits(ctx, duration)
	}
	if err == nil && t.failed == t.calls {
		err = fmt.Errorf("every call failed: %w", t.failure)
	}
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return t, fmt.Errorf("%s, %s: %w", f.kind.Name, f.name, err)
	}
	return t, nil
}

func (f *Fleet) runJobs(ctx context.Context, duration time.Duration) (tally, error) {
	before, err := f.arena.total(ctx)
	if err != nil {
		return tally{}, err
	}
	t := f.drive(ctx, duration, func(ctx context.Context, instance int, key contender.Key) error {
		return f.jobs[instance](ctx, key)
	})
	t.settle()
	after, err := f.arena.total(ctx)
	if err != nil {
		return t, err
	}
	if rise, succeeded := after-before, t.calls-t.failed; rise < succeeded || rise > succeeded+t.doubtful {
		return t, fmt.Errorf("%w: the counters rose by %d after %d jobs succeeded and %d may have", ErrMiscounted, rise, succeeded, t.doubtful)
	}
	return t, nil
}

func (a Arena) total(ctx context.Context) (sum int, err error) {
	err = a.Admin.QueryRowContext(ctx, "SELECT SUM(n) FROM counters").Scan(&sum)
	return sum, err
}

func (f *Fleet) runLocks(ctx context.Context, duration time.Duration, hold func()) (tally, error) {
	holders := make([]atomic.Int32, len(f.keys)+1)
	var overlaps atomic.Int64
	t := f.drive(ctx, duration, func(ctx context.Context, instance int, key contender.Key) error {
		return f.locks[instance](ctx, key, func() error {
			if holders[key.ID].Add(1) > 1 {
				overlaps.Add(1)
			}
			hold()
			holders[key.ID].Add(-1)
			return nil
		})
	})
	if n := overlaps.Load(); n > 0 {
		return t, fmt.Errorf("%w, %d times", ErrTwoHolders, n)
	}
	return t, nil
}

// drive has each worker make one call after another, and at least one, until the time is up. It
// waits for the calls that are then under way, since those are the slowest.
func (f *Fleet) drive(ctx context.Context, duration time.Duration, do call) tally {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(duration+grace, cancel).Stop() // a deadline would replace a peer's own time limit

	shape := f.arena.Shape
	tallies := make([]tally, shape.Instances*shape.Workers)
	work := func() {
		// The label tells the contenders apart in a CPU profile. Goroutines inherit it.
		pprof.Do(ctx, pprof.Labels("contender", f.name), func(context.Context) {
			end := time.Now().Add(duration)
			var workers sync.WaitGroup
			for i := range tallies {
				workers.Go(func() { tallies[i] = f.work(ctx, end, i%shape.Instances, do) })
			}
			workers.Wait()
		})
	}
	if f.watch != nil {
		f.watch(work)
	} else {
		work()
	}

	var all tally
	for _, t := range tallies {
		all.add(t)
	}
	return all
}

func (f *Fleet) work(ctx context.Context, end time.Time, instance int, do call) (t tally) {
	for began := time.Now(); ; {
		err := do(ctx, instance, f.keys[rand.IntN(len(f.keys))])
		now := time.Now()
		t.calls++
		if f.watch == nil {
			t.latencies = append(t.latencies, now.Sub(began))
		}
		if err != nil {
			t.failed++
			t.failure = err
			if !errors.Is(err, contender.ErrNoLock) {
				t.doubtful++
			}
		}
		if now.After(end) || err != nil && ctx.Err() != nil {
			return t
		}
		if err == nil {
			t.inTime++
		}
		began = now
	}
}
