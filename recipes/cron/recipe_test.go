package cron_test

import (
	"context"
	"log/slog"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/rowlatch/rowlatch/lease"
)

// Call addJob before c.Start.
func addJob(ctx context.Context, c *cron.Cron, locks *lease.Locker, name, spec string, job func(context.Context, *lease.Lock, time.Time) error) (id cron.EntryID, err error) {
	id, err = c.AddFunc(spec, func() {
		entry := c.Entry(id)
		tick := entry.Prev // the time for which this run was scheduled
		if every, ok := entry.Schedule.(cron.ConstantDelaySchedule); ok {
			tick = tick.Truncate(every.Delay) // "@every" counts from each instance's start
		}
		standBy := lease.Wait(time.Until(entry.Next))
		if _, err := locks.Once(ctx, name, tick, func(ctx context.Context, l *lease.Lock) error { return job(ctx, l, tick) }, standBy); err != nil {
			slog.Error("a scheduled job failed", "job", name, "tick", tick, "error", err)
		}
	})
	return id, err
}
