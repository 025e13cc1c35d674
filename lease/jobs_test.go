package lease_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

// This file has what the tests of Once and Every share.

// decade is a period whose tick does not change during a test.
const decade = 10 * 365 * 24 * time.Hour

var errJob = errors.New("the job failed")

// hour returns the nth tick of an hourly job in the past.
func hour(n int) time.Time { return time.Date(2020, time.January, 1, n, 0, 0, 0, time.UTC) }

func wantRan(t *testing.T, locks *lease.Locker, tick time.Time, want bool, opts ...lease.Option) {
	t.Helper()
	called := false
	ran, err := locks.Once(t.Context(), "job", tick, func(context.Context, *lease.Lock) error { called = true; return nil }, opts...)
	if ran != want || called != want || err != nil {
		t.Fatalf("Once(%v) = %t, %v, and called is %t; want %t", tick, ran, err, called, want)
	}
}

type onceResult struct {
	ran bool
	err error
}

func onceLater(ctx context.Context, locks *lease.Locker, tick time.Time, fn func(context.Context, *lease.Lock) error, opts ...lease.Option) <-chan onceResult {
	done := make(chan onceResult, 1)
	go func() {
		ran, err := locks.Once(ctx, "job", tick, fn, opts...)
		done <- onceResult{ran, err}
	}()
	return done
}

func wantOnce(t *testing.T, c <-chan onceResult, ran bool, err error) {
	t.Helper()
	if r := receive(t, c); r.ran != ran || !errors.Is(r.err, err) {
		t.Fatalf("Once = %t, %v; want %t, %v", r.ran, r.err, ran, err)
	}
}

// midRun starts a run of tick, and returns the function that ends it with a result.
func midRun(t *testing.T, locks *lease.Locker, tick time.Time) (finish func(error)) {
	t.Helper()
	started, verdict := make(chan struct{}), make(chan error, 1)
	done := onceLater(t.Context(), locks, tick, func(ctx context.Context, _ *lease.Lock) error {
		close(started)
		select {
		case err := <-verdict:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	receive(t, started)
	return func(err error) {
		t.Helper()
		verdict <- err
		wantOnce(t, done, true, err)
	}
}

// lastTick returns the recorded tick of "job", or the zero time.
func lastTick(t *testing.T, db *testdb.Target) time.Time {
	t.Helper()
	for _, micros := range testdb.Column[int64](t, db, `SELECT tick FROM rowlatch_ticks WHERE name = ?`, []byte("job")) {
		return time.UnixMicro(micros)
	}
	return time.Time{}
}

func wantLastTick(t *testing.T, db *testdb.Target, want time.Time) {
	t.Helper()
	if got := lastTick(t, db); !got.Equal(want) {
		t.Fatalf("the last tick is %v, want %v", got, want)
	}
}

func readsTick(call conn.Call) bool {
	return call.Step == conn.StepRead && strings.Contains(call.SQL, "rowlatch_ticks")
}

func writesTick(call conn.Call) bool {
	return strings.HasPrefix(call.SQL, "UPDATE") && strings.Contains(call.SQL, "rowlatch_ticks")
}

// jobLog is an observer and a log, and keeps what they are told.
type jobLog struct {
	config lease.Config
	// onEnd, if set, is called in the goroutine of each operation that ends.
	onEnd func(op string, err error)

	mu   sync.Mutex
	ends map[string][]error
	text strings.Builder
}

func (j *jobLog) locker(t *testing.T, db *rowlatch.DB) *lease.Locker {
	j.ends, j.config.Logger = map[string][]error{}, slog.New(slog.NewTextHandler(j, nil))
	return locker(t, db.Observe(j), j.config)
}

func (j *jobLog) Start(ctx context.Context, _ rowlatch.Operation) context.Context { return ctx }

func (j *jobLog) End(_ context.Context, op rowlatch.Operation, out rowlatch.Outcome) {
	j.mu.Lock()
	j.ends[op.Name+" "+op.Lock] = append(j.ends[op.Name+" "+op.Lock], out.Err)
	j.mu.Unlock()
	if j.onEnd != nil {
		j.onEnd(op.Name, out.Err)
	}
}

func (j *jobLog) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

// outcomes returns the errors with which the operations op on "job" have ended.
func (j *jobLog) outcomes(op string) []error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.ends[op+" job"]
}

func (j *jobLog) await(t *testing.T, op string, n int) {
	t.Helper()
	testdb.Eventually(t, op, func() bool { return len(j.outcomes(op)) >= n })
}

func (j *jobLog) awaitLine(t *testing.T, text string) {
	t.Helper()
	testdb.Eventually(t, "the log to say "+text, func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		return strings.Contains(j.text.String(), text)
	})
}
