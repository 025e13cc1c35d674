package prune

import (
	"context"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// A pool's hooks may choose a schema by the caller's context, and only the server can say which. So a
// few uses each second lend their contexts to a sweep, which first asks where it has been led.

// extraPicks is how many uses in a second are picked at random, besides the first.
// Otherwise a tenant that always came just after another would never have its turn.
const extraPicks = 3

// sampler picks the uses that start a sweep.
type sampler struct {
	ends atomic.Int64 // the current second, by [Clock]
	// These count uses and picks within that second, and are kept only on a pool that has such hooks.
	uses, next, stride, left atomic.Int64
}

func (s *sampler) picks(contextual bool) bool {
	now, ends := Clock(), s.ends.Load()
	if int64(now) >= ends && s.ends.CompareAndSwap(ends, int64(now+Every)) {
		stride := 2*s.uses.Swap(0)/extraPicks + 1
		s.stride.Store(stride)
		s.left.Store(extraPicks)
		s.next.Store(1 + rand.Int64N(stride))
		return true
	}
	if !contextual {
		return false
	}
	n, next := s.uses.Add(1), s.next.Load()
	return n >= next && s.left.Load() > 0 && s.next.CompareAndSwap(next, n+1+rand.Int64N(s.stride.Load())) && s.left.Add(-1) >= 0
}

func (s *sampler) dueIn(d time.Duration) { s.ends.Store(int64(Clock() + d)) }

// tenants has the tables that one name has led to.
type tenants struct {
	asking Pacer // backs off if the server does not say where a context leads

	mu     sync.Mutex
	byName map[string]*tenant
	last   place
	asked  time.Time
}

const (
	// placeAge is how long a pool without hooks is taken to lead to the same place.
	placeAge = time.Minute
	// forgetAfter is how long the cursor of an unused tenant is kept.
	forgetAfter = 10 * time.Minute
)

// find returns the tenant that ctx leads to, or nil if that is not known for now.
func (ts *tenants) find(ctx context.Context, pool *conn.Handle, table stmt.Table, contextual bool) *tenant {
	ts.mu.Lock()
	at, asked := ts.last, ts.asked
	ts.mu.Unlock()
	if contextual || time.Since(asked) > placeAge {
		if !ts.asking.Claim() {
			return nil
		}
		asked = time.Time{}
		ts.asking.Run(ctx, pool, table, func(ctx context.Context, _ func() context.Context) (_ time.Duration, err error) {
			ctx, cancel := context.WithTimeout(ctx, stepTimeout)
			defer cancel()
			if at, err = locate(ctx, pool, table.Schema); err == nil {
				asked = time.Now()
			}
			return 0, err
		})
		if asked.IsZero() {
			return nil
		}
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.last, ts.asked = at, asked
	t := ts.byName[at.name]
	if t == nil || t.place.sharded != at.sharded {
		if ts.byName == nil {
			ts.byName = map[string]*tenant{}
		}
		maps.DeleteFunc(ts.byName, func(_ string, old *tenant) bool { return time.Since(old.seen) > forgetAfter })
		t = &tenant{place: at, cursor: beginning}
		ts.byName[at.name] = t
	}
	t.seen = time.Now()
	return t
}
