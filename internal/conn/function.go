package conn

import (
	"context"
	"runtime"
	"slices"
)

// A call from within a user's function must not wait for a seat behind those who are waiting
// for that function. A context tells such a call if the function is given one, and its stack if not.

type functionKey struct{}

// Holding calls fn, which runs a user's function for which a connection is being held.
//
//go:noinline
func Holding(fn func()) { fn() }

// holdingPC is on the stack of every function that [Holding] calls.
var holdingPC = func() (pc [1]uintptr) {
	Holding(func() { runtime.Callers(2, pc[:]) })
	return pc
}()[0]

func inFunction(ctx context.Context) bool {
	if in := innermost(ctx); in.running() && in.tx.tx.owned || ctx.Value(functionKey{}) != nil {
		return true
	}
	var stack [64]uintptr
	for skip := 0; ; skip += len(stack) {
		n := runtime.Callers(skip, stack[:])
		if found := slices.Contains(stack[:n], holdingPC); found || n < len(stack) {
			return found
		}
	}
}

// Awaited reports whether the caller is within a user's function that others on h's pool may be
// waiting for. Another goroutine that sent its statements for it would have to wait behind them.
func (h *Handle) Awaited(ctx context.Context) bool {
	return h.Pool() != nil && h.budget.watchers.Load() > 0 && inFunction(ctx)
}
