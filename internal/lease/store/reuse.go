package store

import (
	"hash/maphash"
	"sync/atomic"
	"time"
)

// A name that comes back just after it was pruned has its rows made again, which on MySQL costs its whole
// batch a transaction. So while many names come back after more than [sweepAge], sweeps leave all names for longer.
const (
	reusedAge   = 30 * time.Second
	reusedFor   = time.Minute // from the last sign of that
	sampleOneIn = 16
	manyReused  = 8 // of the sample, between two sweeps
)

var nameSeed = maphash.MakeSeed()

// reuse watches a sample of the names that are asked for. Its times are by [prune.Clock].
type reuse struct {
	// seen has the top half of a name's hash, and the second in which it was last asked for.
	seen  [2048]atomic.Uint64
	late  atomic.Int64
	until time.Duration // it belongs to whoever sweeps
}

func (r *reuse) note(name string, clock func() time.Duration) {
	hash := maphash.String(nameSeed, name)
	if hash%sampleOneIn != 0 {
		return
	}
	const low = 1<<32 - 1
	entry := hash&^low | uint64(clock()/time.Second)&low //nolint:gosec // the clock starts at 0
	last := r.seen[hash/sampleOneIn%uint64(len(r.seen))].Swap(entry)
	// For another name's entry the difference is far more.
	if gap := entry - last; gap >= uint64(sweepAge/time.Second) && gap <= uint64(reusedAge/time.Second) {
		r.late.Add(1)
	}
}

// age returns how long a name must have been free for the sweep that begins now.
func (r *reuse) age(now time.Duration) time.Duration {
	if r.late.Swap(0) >= manyReused {
		r.until = now + reusedFor
	}
	if now < r.until {
		return reusedAge
	}
	return sweepAge
}
