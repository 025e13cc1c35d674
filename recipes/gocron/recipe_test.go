package gocron_test

import (
	"context"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/robfig/cron/v3"

	"github.com/rowlatch/rowlatch/lease"
)

func addCronJob(s gocron.Scheduler, locks *lease.Locker, name, spec string, job func(context.Context, *lease.Lock, time.Time) error) (gocron.Job, error) {
	schedule, err := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(spec)
	if err != nil {
		return nil, err
	}
	return s.NewJob(gocron.CronJob(spec, true), gocron.NewTask(func(ctx context.Context) error {
		tick := lastDue(schedule, time.Now().Add(time.Second/2)) // a timer may fire a little early
		standBy := lease.Wait(time.Until(schedule.Next(tick)))
		_, err := locks.Once(ctx, name, tick, func(ctx context.Context, l *lease.Lock) error { return job(ctx, l, tick) }, standBy)
		return err
	}), gocron.WithName(name))
}

// lastDue returns the latest time of the schedule that is not after now.
func lastDue(schedule cron.Schedule, now time.Time) time.Time {
	tick := schedule.Next(now)
	for back := time.Second; tick.After(now); back *= 2 {
		tick = schedule.Next(now.Add(-back))
	}
	for next := tick; !next.IsZero() && !next.After(now); next = schedule.Next(next) {
		tick = next
	}
	return tick
}

func addDurationJob(s gocron.Scheduler, locks *lease.Locker, name string, period time.Duration, job func(context.Context, *lease.Lock, time.Time) error) (gocron.Job, error) {
	inStep := gocron.WithStartAt(gocron.WithStartDateTimePast(time.Now().Truncate(period)))
	return s.NewJob(gocron.DurationJob(period), gocron.NewTask(func(ctx context.Context) error {
		tick := time.Now().Add(min(period/4, 30*time.Second)).Truncate(period) // a timer may fire a little early
		standBy := lease.Wait(time.Until(tick.Add(period)))
		_, err := locks.Once(ctx, name, tick, func(ctx context.Context, l *lease.Lock) error { return job(ctx, l, tick) }, standBy)
		return err
	}), gocron.WithName(name), inStep)
}
