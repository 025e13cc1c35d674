package load

import (
	"context"
	"errors"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/rowlatch/rowlatch/bench/internal/contender"
	"github.com/rowlatch/rowlatch/bench/internal/stats"
)

// Footprint is the memory that a contender's instances and workers hold while they work.
type Footprint struct {
	contender.Contender
	Workers int
	Bytes   float64
}

// Footprint samples the live heap and the stacks during a turn, and returns by how much their
// median exceeds what the process held before the first call. Nothing else may be open meanwhile.
func (a Arena) Footprint(ctx context.Context, kind Case, c contender.Contender, duration time.Duration) (_ Footprint, err error) {
	fleet, err := a.Open(ctx, c, kind)
	if err != nil {
		return Footprint{}, err
	}
	defer func() { err = errors.Join(err, fleet.Close()) }()
	var idle float64
	var samples []float64
	fleet.watch = func(work func()) {
		runtime.GC() // it takes two to empty a sync.Pool
		idle = held()
		done := make(chan struct{})
		go func() { work(); close(done) }()
		// The first part of the turn is a warm-up, and the last allows for late samples.
		for time.Sleep(duration * 4 / 10); len(samples) < 5; time.Sleep(duration / 15) {
			samples = append(samples, held())
		}
		<-done
	}
	if _, err := fleet.run(ctx, duration, runtime.Gosched); err != nil {
		return Footprint{}, err
	}
	shape := fleet.arena.Shape
	return Footprint{Contender: c, Workers: shape.Instances * shape.Workers, Bytes: stats.Summarise(samples).Median - idle}, nil
}

// held collects the garbage, and returns the bytes of heap and stack that the collection found in use.
func held() float64 {
	runtime.GC()
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}
