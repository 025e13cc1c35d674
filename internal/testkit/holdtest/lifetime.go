package holdtest

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/errs"
)

type testKey struct{}

func (e env[L, O]) holdContext() {
	a, b := e.instance(), e.instance()
	ctx, cancel := context.WithCancel(context.WithValue(e.ctx, testKey{}, "kept"))
	l := e.must(a.Lock(ctx, "job"))
	cancel()
	_, bounded := l.Context().Deadline()
	if l.Context().Err() != nil || bounded || l.Context().Value(testKey{}) != "kept" {
		e.Errorf("the hold's context is %v", l.Context())
	}
	e.is("after the cancellation", e.try(b, "job"), rowlatch.ErrLocked)
	e.is("Unlock with an ended context", l.Unlock(ctx), nil)
	e.is("at once after Unlock", e.try(b, "job"), nil)
	e.is("the hold's cause", context.Cause(l.Context()), context.Canceled)
}

func (e env[L, O]) do() {
	a, b := e.instance(), e.instance()
	own := errors.New("the function's own")
	e.is("error", a.Do(e.ctx, "job", func(context.Context, L) error { return own }), own)

	func() {
		defer func() {
			if got := recover(); got != "boom" {
				e.Errorf("recovered %v", got)
			}
		}()
		e.Error(a.Do(e.ctx, "job", func(context.Context, L) error { panic("boom") }))
	}()
	e.is("after a panic", e.try(b, "job"), nil)

	ctx, cancel := context.WithCancelCause(e.ctx)
	defer cancel(nil)
	e.is("the caller's cancellation", a.Do(ctx, "job", func(ctx context.Context, _ L) error {
		cancel(own)
		cause := e.awaitEnd(ctx)
		e.is("until the function returns", e.try(b, "job"), rowlatch.ErrLocked)
		return cause
	}), own)
	e.is("after the cancellation", e.try(b, "job"), nil)
}

func (e env[L, O]) close() {
	a, b := e.instance(), e.instance()
	e.must(b.Lock(e.ctx, "theirs"))
	mine := e.must(a.Lock(e.ctx, "mine"))
	var wg sync.WaitGroup
	for _, name := range []string{"mine", "theirs", "theirs"} {
		wg.Go(func() {
			if l, err := a.Lock(e.ctx, name); err == nil { // "mine" can be granted as Close frees it
				e.is("a late grant", e.awaitEnd(l.Context()), rowlatch.ErrLockLost)
			} else {
				e.is("a waiter", err, errs.ErrClosed)
			}
		})
	}
	e.awaitQueue(a, "mine", 1)
	e.awaitQueue(a, "theirs", 1)
	e.is("Do across Close", a.Do(e.ctx, "running", func(context.Context, L) error { return a.Close() }), rowlatch.ErrLockLost)
	wg.Wait()
	e.is("the hold's cause", context.Cause(mine.Context()), rowlatch.ErrLockLost)
	e.is("Unlock", mine.Unlock(e.ctx), rowlatch.ErrLockLost)
	e.is("after Close", e.try(a, "new"), errs.ErrClosed)
	e.must(b.Lock(e.ctx, "mine"))
	e.is("freed by Close", e.try(b, "running"), nil)
}

// journal records events from many goroutines. It is also an observer.
type journal struct {
	mu     sync.Mutex
	events []string
}

func (j *journal) add(event string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events, event)
}

func (j *journal) Start(ctx context.Context, _ rowlatch.Operation) context.Context { return ctx }

func (j *journal) End(_ context.Context, op rowlatch.Operation, out rowlatch.Outcome) {
	event := op.Name + " " + op.Lock
	if out.Wait > 0 {
		event += " waited"
	}
	if out.Hold > 0 {
		event += " held"
	}
	if out.Guard != "" {
		event += " " + out.Guard
	}
	j.add(event)
}

func (e env[L, O]) expect(j *journal, want ...string) {
	e.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	if !slices.Equal(j.events, want) {
		e.Errorf("got  %q\nwant %q", j.events, want)
	}
	j.events = nil
}

func (e env[L, O]) observer() {
	j := &journal{}
	l := e.on(e.db.DB.Observe(j), nil)
	lock, held := e.Package+".lock job waited", e.Package+".hold job held"
	e.is("TryDo", e.try(l, "job"), nil)
	e.expect(j, lock, held)
	e.must(l.Lock(e.ctx, "job"))
	e.is("TryDo", e.try(l, "job"), rowlatch.ErrLocked)
	e.is("Close", l.Close(), nil)
	e.expect(j, lock, lock+" locked", held+" lock")
}
