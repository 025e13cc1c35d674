package gocron_test

import (
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/jonboulle/clockwork"
	"github.com/robfig/cron/v3"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// slowClock is behind the real one, so that a scheduler's timers fire late.
type slowClock struct {
	clockwork.Clock
	by time.Duration
}

func (c slowClock) Now() time.Time { return c.Clock.Now().Add(-c.by) }

func TestThreeSchedulers(t *testing.T) {
	recipe.RunsEachTickOnce(t, func(t *testing.T, locks *lease.Locker, late time.Duration, jobs map[string]recipe.Job) func() {
		s, err := gocron.NewScheduler(gocron.WithClock(slowClock{clockwork.NewRealClock(), late}), gocron.WithStopTimeout(testdb.Patience))
		recipe.Check(t, err)
		_, err = addCronJob(s, locks, "cron", "CRON_TZ=UTC */2 * * * * *", jobs["cron"])
		recipe.Check(t, err)
		_, err = addDurationJob(s, locks, "duration", recipe.Period, jobs["duration"])
		recipe.Check(t, err)
		s.Start()
		return func() { recipe.Check(t, s.Shutdown()) }
	}, "cron", "duration")
}

func TestLastDue(t *testing.T) {
	for _, spec := range []string{"* * * * *", "*/7 * * * *", "17 3 * * *", "0 9,10 * * 1-5", "0 0 1 * *", "0 0 29 2 *"} {
		schedule, err := cron.ParseStandard("CRON_TZ=America/New_York " + spec)
		recipe.Check(t, err)
		due := schedule.Next(time.Date(2025, time.March, 1, 0, 0, 0, 0, time.UTC)) // the clocks change on the 9th
		for range 12 {
			next := schedule.Next(due)
			for _, now := range []time.Time{due, due.Add(time.Millisecond), due.Add(next.Sub(due) / 2), next.Add(-1)} {
				if got := lastDue(schedule, now.UTC()); !got.Equal(due) {
					t.Fatalf("%s at %v: got %v, want %v", spec, now, got, due)
				}
			}
			due = next
		}
	}
}
