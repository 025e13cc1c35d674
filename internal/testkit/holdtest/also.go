package holdtest

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch"
)

func (e env[L, O]) alsoOrder() {
	j, other := &journal{}, e.instance()
	l := e.on(e.db.DB, func(_ context.Context, name string, _ func(error)) (func(context.Context) error, error) {
		j.add(fmt.Sprint("take ", name, " ", e.try(other, name)))
		return func(ctx context.Context) error {
			j.add(fmt.Sprint("free ", name, " ", e.try(other, name)))
			return ctx.Err()
		}, nil
	})
	held := e.must(l.LockAll(e.ctx, []string{"b", "a"}))
	ended, cancel := context.WithCancel(e.ctx)
	cancel()
	e.is("Unlock", held.Unlock(ended), nil)
	// Ours was free each time.
	e.expect(j, "take a <nil>", "take b <nil>", "free b <nil>", "free a <nil>")
}

func (e env[L, O]) alsoLost() {
	var lose func(error)
	other := e.instance()
	l := e.on(e.db.DB, func(_ context.Context, _ string, lost func(error)) (func(context.Context) error, error) {
		lose = lost
		return func(context.Context) error { return nil }, nil
	})
	expired := errors.New("expired")
	err := l.Do(e.ctx, "job", func(ctx context.Context, _ L) error {
		lose(expired)
		e.is("the cause", context.Cause(ctx), rowlatch.ErrLockLost)
		e.is("ours is kept", e.try(other, "job"), rowlatch.ErrLocked)
		return nil
	})
	if lost, ok := errors.AsType[*rowlatch.LockLostError](err); !ok || lost.Name != "job" || !errors.Is(lost.Cause, expired) {
		e.Errorf("Do returned %v", err)
	}
	e.is("afterwards", e.try(other, "job"), nil)
}

func (e env[L, O]) alsoFailsOrIsHeld() {
	down := errors.New("down")
	var refusals, held atomic.Int64
	other := e.instance()
	l := e.on(e.db.DB, func(_ context.Context, name string, _ func(error)) (func(context.Context) error, error) {
		switch {
		case name == "down":
			return nil, down
		case refusals.Add(-1) >= 0:
			return nil, rowlatch.ErrLocked
		}
		held.Add(1)
		return func(context.Context) error { held.Add(-1); return nil }, nil
	})
	e.is("failing", failure(l.LockAll(e.ctx, []string{"a", "down"})), down)
	refusals.Store(4)
	e.is("held there", e.try(l, "job"), rowlatch.ErrLocked)
	e.is("freed there", e.must(l.Lock(e.ctx, "job")).Unlock(e.ctx), nil)
	e.must(other.Lock(e.ctx, "job"))
	e.is("held here", failure(l.Lock(e.ctx, "job", e.Wait(10*time.Millisecond))), rowlatch.ErrLocked)
	if n := held.Load(); n != 0 {
		e.Errorf("%d of the other system's locks were not given back", n)
	}
}
