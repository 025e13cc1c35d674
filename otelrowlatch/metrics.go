package otelrowlatch

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/rowlatch/rowlatch"
)

// The SDK's default buckets suit milliseconds, not seconds or small counts.
var (
	secondsBuckets  = []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}
	holdBuckets     = []float64{.001, .005, .025, .1, .5, 1, 5, 15, 60, 300, 900, 3600, 21600}
	groupBuckets    = []float64{1, 2, 4, 8, 16, 32, 64, 128, 256}
	attemptsBuckets = []float64{1, 2, 3, 5, 10, 20}
)

type instruments struct {
	operations, conflicts, lost metric.Int64Counter
	held                        metric.Int64UpDownCounter
	attempts, group             metric.Int64Histogram
	duration, wait, hold        metric.Float64Histogram
}

// newInstruments returns instruments that are usable even after an error, as the SDK's are.
func newInstruments(meter metric.Meter) (instruments, error) {
	var errs []error
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	seconds := func(name, description string, buckets []float64) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(buckets...))
		errs = append(errs, err)
		return h
	}
	held, heldErr := meter.Int64UpDownCounter("rowlatch.locks.held", metric.WithUnit("{lock}"),
		metric.WithDescription("Locks that this process holds."))
	attempts, attemptsErr := meter.Int64Histogram("rowlatch.operation.attempts", metric.WithUnit("{attempt}"),
		metric.WithDescription("Tries that an operation needed."), metric.WithExplicitBucketBoundaries(attemptsBuckets...))
	group, groupErr := meter.Int64Histogram("rowlatch.group.size", metric.WithUnit("{call}"),
		metric.WithDescription("Calls that shared an operation's commit."), metric.WithExplicitBucketBoundaries(groupBuckets...))
	m := instruments{
		operations: counter("rowlatch.operations", "{operation}", "Operations that ended."),
		conflicts:  counter("rowlatch.conflicts", "{conflict}", "Tries that lost a race."),
		lost:       counter("rowlatch.locks.lost", "{lock}", "Locks that were lost while held."),
		held:       held,
		attempts:   attempts,
		group:      group,
		duration:   seconds("rowlatch.operation.duration", "Duration of an operation, with its waits and retries.", secondsBuckets),
		wait:       seconds("rowlatch.wait.duration", "Time spent queueing or waiting for a lock.", secondsBuckets),
		hold:       seconds("rowlatch.lock.hold.duration", "Time for which a lock was held.", holdBuckets),
	}
	return m, errors.Join(append(errs, heldErr, attemptsErr, groupErr)...)
}

// record measures an operation that has ended. result says which it was and how it ended.
func (m *instruments) record(ctx context.Context, r *running, op rowlatch.Operation, out rowlatch.Outcome, how outcome, result metric.MeasurementOption) {
	m.operations.Add(ctx, 1, result)
	if isHold(op) { // a hold's length is the user's work, and would swamp the other durations
		m.held.Add(ctx, -1, r.subject)
		m.hold.Record(ctx, out.Hold.Seconds(), result)
		if how == lost {
			m.lost.Add(ctx, 1, r.subject)
		}
		return
	}
	m.duration.Record(ctx, time.Since(r.since).Seconds(), result)
	if out.Attempts > 0 {
		m.attempts.Record(ctx, int64(out.Attempts), r.subject)
	}
	if out.Group > 0 {
		m.group.Record(ctx, int64(out.Group), r.subject)
	}
	m.conflicts.Add(ctx, int64(out.Conflicts), r.subject)
	if out.Wait > 0 || isWait(op) {
		m.wait.Record(ctx, out.Wait.Seconds(), result)
	}
}
