package cron_test

import (
	"testing"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func TestThreeSchedulers(t *testing.T) {
	specs := map[string]string{"cron": "CRON_TZ=UTC */2 * * * * *", "every": "@every " + recipe.Period.String()}
	recipe.RunsEachTickOnce(t, func(t *testing.T, locks *lease.Locker, late time.Duration, jobs map[string]recipe.Job) func() {
		c := cron.New(cron.WithSeconds(), cron.WithChain(func(job cron.Job) cron.Job {
			return cron.FuncJob(func() {
				time.Sleep(late)
				job.Run()
			})
		}))
		for name, spec := range specs {
			_, err := addJob(t.Context(), c, locks, name, spec, jobs[name])
			recipe.Check(t, err)
		}
		c.Start()
		return func() { <-c.Stop().Done() }
	}, "cron", "every")
}
