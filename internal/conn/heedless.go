package conn

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rowlatch/rowlatch/internal/stmt"
)

// heeding is this file's part of a pool's state. It is nil until the pool has been watched.
type heeding struct{ heeds atomic.Pointer[bool] }

// HeedsContext reports whether the pool h may choose a tenant by a caller's context. A pool with hooks or
// wrappers is watched through one statement, to see if they look for any value but a span.
func (h *Handle) HeedsContext(ctx context.Context) (bool, error) {
	known := Part[heeding](h.state)
	if heeds := known.heeds.Load(); heeds != nil {
		return *heeds, nil
	}
	// This also leaves a connection in the pool, since some hooks run only for one that is used again.
	if _, err := h.Server(ctx); err != nil {
		return false, err
	}
	var heeds atomic.Bool
	if h.Pool().Sharing() != ShareFreely {
		watched := spy{ctx, func(key any) { heeds.CompareAndSwap(false, !harmless(key)) }}
		if _, err := h.Unhooked().Read(watched, stmt.Text("SELECT 1"), Into(new(int64))); err != nil {
			return false, err
		}
	}
	known.heeds.CompareAndSwap(nil, new(heeds.Load()))
	return *known.heeds.Load(), nil
}

// MayHeedContext is [Handle.HeedsContext] as far as that is known without a statement.
func (h *Handle) MayHeedContext() bool {
	if h.Pool().Sharing() == ShareFreely {
		return false
	}
	heeds := Part[heeding](h.state).heeds.Load()
	return heeds == nil || *heeds
}

// spy is a context that tells which values are looked for.
type spy struct {
	context.Context
	tell func(key any)
}

func (s spy) Value(key any) any {
	s.tell(key)
	return s.Context.Value(key)
}

// cancelKey is the key by which package context finds a parent of its own.
var cancelKey = func() (found any) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = context.Cause(spy{ended, func(key any) { found = key }})
	return found
}()

// harmless reports whether the value under key is known to name no tenant.
func harmless(key any) bool {
	if key == nil || key == cancelKey {
		return true
	}
	owner := reflect.TypeOf(key).PkgPath()
	return slices.Contains([]string{"internal/nettrace", "net", "runtime/trace", "go.opentelemetry.io/otel/trace"}, owner) ||
		strings.HasPrefix(owner, "github.com/jackc/") || owner == reflect.TypeFor[spy]().PkgPath()
}
