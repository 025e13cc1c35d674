package applytest_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// A flight is a call on a goroutine of its own, and what an observer saw of it.
type flight struct {
	cancel        context.CancelFunc
	started, done chan struct{}
	start         func()

	// These may be read once done is closed.
	err        error
	operations []rowlatch.Operation
	outcomes   []rowlatch.Outcome
}

type flightKey struct{}

// watcher tells each flight of the operations that were reported with its context.
type watcher struct{}

func (watcher) Start(ctx context.Context, _ rowlatch.Operation) context.Context {
	if f, ok := ctx.Value(flightKey{}).(*flight); ok {
		f.start()
	}
	return ctx
}

func (watcher) End(ctx context.Context, op rowlatch.Operation, out rowlatch.Outcome) {
	if f, ok := ctx.Value(flightKey{}).(*flight); ok {
		f.operations, f.outcomes = append(f.operations, op), append(f.outcomes, out)
	}
}

func (s shop) plain() *rowlatch.DB   { return s.pool.DB.Observe(watcher{}) }
func (s shop) grouped() *rowlatch.DB { return s.plain().Grouped() }

// launch starts the calls in order, each once the one before has begun.
func launch(t *testing.T, db *rowlatch.DB, calls ...call) []*flight {
	return times(len(calls), func(i int64) *flight {
		f := &flight{started: make(chan struct{}), done: make(chan struct{})}
		f.start = sync.OnceFunc(func() { close(f.started) })
		ctx, cancel := context.WithCancel(context.WithValue(t.Context(), flightKey{}, f))
		f.cancel = cancel
		go func() {
			defer close(f.done)
			defer f.start()
			f.err = calls[i](ctx, db)
		}()
		<-f.started
		return f
	})
}

// land waits for the flights, and returns them.
func land(t *testing.T, flights ...*flight) []*flight {
	t.Helper()
	for i, f := range flights {
		select {
		case <-f.done:
		case <-time.After(testdb.Patience):
			t.Fatalf("call %d of %d has not returned", i, len(flights))
		}
	}
	return flights
}

// succeed waits for the flights, and requires that none failed.
func succeed(t *testing.T, flights ...*flight) []*flight {
	t.Helper()
	for i, f := range land(t, flights...) {
		if f.err != nil {
			t.Fatalf("call %d of %d: %v", i, len(flights), f.err)
		}
	}
	return flights
}

func (f *flight) landed() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// group is the size of the largest group that the call was seen in.
func (f *flight) group() (size int) {
	for _, out := range f.outcomes {
		size = max(size, out.Group)
	}
	return size
}

func shared(flights []*flight) bool {
	return slices.ContainsFunc(flights, func(f *flight) bool { return f.group() > 1 })
}

// drain takes every connection of the pool, so that calls pile up until it is refilled.
func (s shop) drain(t *testing.T) (refill func()) {
	t.Helper()
	var returns []func()
	if pool := s.pool.Pgx; pool != nil {
		for range pool.Config().MaxConns {
			c, err := pool.Acquire(t.Context())
			must(t, err)
			returns = append(returns, c.Release)
		}
	} else {
		for range s.pool.SQL.Stats().MaxOpenConnections {
			c, err := s.pool.SQL.Conn(t.Context())
			must(t, err)
			returns = append(returns, func() { _ = c.Close() })
		}
	}
	refill = sync.OnceFunc(func() {
		for _, giveBack := range returns {
			giveBack()
		}
	})
	t.Cleanup(refill)
	return refill
}

// settle gives calls that have begun a moment to queue. No test depends on its being enough.
func settle() { time.Sleep(time.Millisecond) }

// burst starts calls on the grouped handle so that they are likely to meet. The first few calls on
// an idle handle may run alone, so some that find no row go ahead.
func (s shop) burst(t *testing.T, calls ...call) []*flight {
	t.Helper()
	ahead := slices.Repeat([]call{update(products, 0, rowlatch.Add("stock", 1))}, 2)
	flights := s.pileUp(t, append(ahead, calls...)...)
	t.Cleanup(func() { land(t, flights[:len(ahead)]...) })
	return flights[len(ahead):]
}

// pileUp starts calls on the grouped handle while its pool has no connection to give.
func (s shop) pileUp(t *testing.T, calls ...call) []*flight {
	t.Helper()
	defer s.drain(t)()
	defer settle()
	return launch(t, s.grouped(), calls...)
}

// until repeats a round, whose checks must hold every time, until it reports that the calls met
// as the test needs them to.
func until(t *testing.T, what string, round func() bool) {
	t.Helper()
	for range 50 {
		if round() || t.Failed() {
			return
		}
	}
	t.Errorf("in no round %s", what)
}

func untilShared(t *testing.T, round func() []*flight) {
	t.Helper()
	until(t, "did calls share a commit", func() bool { return shared(round()) })
}
