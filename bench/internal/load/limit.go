package load

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/bench/internal/contender"
)

// The sizes of the buckets.
const (
	generous = 50_000_000 // more than a run can take
	scarce   = 2          // the warm-up empties it
)

// bucket is what a key's callers have been told since the fleet opened.
type bucket struct {
	mu       sync.Mutex
	admitted int
	used     int // the most by which an answer was short of the burst
}

func (f *Fleet) runLimits(ctx context.Context, duration time.Duration) (tally, error) {
	burst := generous
	if f.kind.Flood {
		burst = scarce
	}
	var refused atomic.Int64
	t := f.drive(ctx, duration, func(ctx context.Context, instance int, key contender.Key) error {
		verdict, err := f.limits[instance](ctx, key, burst)
		switch {
		case err != nil:
		case verdict.Allowed:
			b := &f.buckets[key.ID-1]
			b.mu.Lock()
			b.admitted, b.used = b.admitted+1, max(b.used, burst-max(verdict.Remaining, 0))
			b.mu.Unlock()
		case !f.kind.Flood:
			refused.Add(1)
		}
		return err
	})
	for _, count := range f.statements {
		t.statements = max(t.statements, count.Swap(0))
	}
	if n := refused.Load(); n > 0 {
		return t, fmt.Errorf("%w, %d times", ErrRefused, n)
	}
	refills := int(time.Since(f.opened)/contender.Refill) + 1 // and one for redis_rate's rounding
	for i := range f.buckets {
		if b := &f.buckets[i]; b.admitted > b.used+refills {
			return t, fmt.Errorf("%w: key %d admitted %d calls, and its bucket fell by %d", ErrOverAdmitted, i+1, b.admitted, b.used)
		}
	}
	return t, nil
}

// The ways in which a limiter can be wrong.
var (
	ErrOverAdmitted = errors.New("more calls were admitted than the limiter counted or allows")
	ErrRefused      = errors.New("a call within the limit was refused")
)
