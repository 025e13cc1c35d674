package main

import (
	"cmp"
	"context"
	"time"

	"github.com/rowlatch/rowlatch/bench/internal/load"
	"github.com/rowlatch/rowlatch/bench/internal/report"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

// scenario is one section of the page.
type scenario struct {
	name       string
	run        func(*runner, context.Context) error
	database   servers.Kind
	shape      load.Shape
	delay      time.Duration // added to each round trip
	rounds     int
	cases      []load.Case
	contenders []string
	targets    []report.Target
	chart      string // its title, if the scenario has the chart
}

var (
	usual      = load.Shape{Instances: 4, Pool: 8, Workers: 16, Keys: 10_000, Pieces: 4}
	tenfold    = load.Shape{Instances: 4, Pool: 8, Workers: 160, Keys: 100_000}
	everyone   = []string{"store", "coalesce", "advisory", "lease", "redsync", "redislock", "etcd", "for-update", "cas", "update"}
	spreadJobs = []load.Case{load.JobSpread}
)

var scenarios = []scenario{
	{
		name: "postgres", run: (*runner).compare, database: servers.Postgres, shape: usual, rounds: 11,
		cases: load.Cases, contenders: everyone, targets: report.PostgresTargets,
		chart: "Calls per second on PostgreSQL with pgx",
	},
	{
		name: "mysql", run: (*runner).compare, database: servers.MySQL, shape: usual, rounds: 3,
		cases: load.Cases, contenders: everyone, targets: report.MySQLTargets,
	},
	{
		name: "latency", run: (*runner).compare, database: servers.Postgres, shape: usual, rounds: 3, delay: time.Millisecond,
		cases: load.Cases, contenders: everyone, targets: report.RatiosOnly,
	},
	{
		name: "scale", run: (*runner).compare, database: servers.Postgres, shape: tenfold, rounds: 3,
		cases: load.Cases, contenders: everyone, targets: report.RatiosOnly,
	},
	{
		name: "coalesce", run: (*runner).compare, database: servers.Postgres, shape: usual, rounds: 5,
		cases: spreadJobs, contenders: []string{"store", "coalesce"},
	},
	{
		name: "wrapped", run: (*runner).compare, database: servers.Postgres, shape: usual, rounds: 5,
		cases: spreadJobs, contenders: []string{"store", "add", "wrapped", "wrapped-add", "redsync"},
	},
	{
		name: "grants", run: (*runner).compare, database: servers.MySQL, shape: usual, rounds: 5,
		cases:      []load.Case{load.JobSpread, load.JobHot},
		contenders: []string{"store", "coalesce", "add", "wrapped", "wrapped-add", "granted", "granted-coalesce", "granted-add", "redsync"},
	},
	{
		name: "allocations", run: (*runner).allocations, shape: usual,
		cases: spreadJobs, contenders: []string{"add", "store", "coalesce", "cas", "update"},
	},
}

var soakScenario = scenario{name: "soak", run: (*runner).soak, database: servers.Postgres, shape: usual}

// minSoak keeps the age at which the soak prunes at a millisecond or more.
const minSoak = 120 * time.Millisecond

func (r *runner) compare(ctx context.Context) error {
	s, rounds := r.scenario, cmp.Or(r.options.rounds, r.scenario.rounds)
	return r.inArena(ctx, s.database, func(arena load.Arena) error {
		r.describeShape()
		r.note("Rounds: %d, in which each turn lasts %v.", rounds, r.options.duration)
		var comparisons []load.Comparison
		for _, heat := range r.options.heats(s) {
			c, err := arena.Compare(ctx, heat.kind, heat.contenders, rounds, r.options.duration)
			if err != nil {
				return err
			}
			comparisons = append(comparisons, c)
			r.add(report.Comparison(c))
			for _, series := range c.Series {
				if failed, _, example := series.Failures(); failed > 0 {
					progress("One of the %d failures of %s: %q", failed, series.Name, example)
				}
			}
		}
		r.summarise(comparisons)
		return nil
	})
}

func (r *runner) summarise(comparisons []load.Comparison) {
	s := r.scenario
	r.addJudged(report.Ratios(s.targets, comparisons), report.Targets(s.targets, comparisons))
	if s.chart != "" {
		r.chart = report.Chart(s.chart, comparisons)
	}
}

func (r *runner) allocations(ctx context.Context) error {
	for _, database := range []servers.Kind{servers.Postgres, servers.MySQL} {
		err := r.inArena(ctx, database, func(arena load.Arena) error {
			var all []load.Allocation
			for _, c := range r.options.heats(r.scenario)[0].contenders {
				a, err := arena.Allocations(ctx, c, r.options.duration/2)
				if err != nil {
					return err
				}
				all = append(all, a)
			}
			r.add(report.Allocations(arena.Site.Dialect.String(), all))
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) soak(ctx context.Context) error {
	return r.inArena(ctx, r.scenario.database, func(arena load.Arena) error {
		r.describeShape()
		var samples []load.Sample
		err := arena.Soak(ctx, r.options.duration, func(s load.Sample) {
			samples = append(samples, s)
			progress("%+v", s)
		})
		if err == nil {
			r.summariseSoak(samples)
		}
		return err
	})
}

func (r *runner) summariseSoak(samples []load.Sample) {
	r.addJudged(report.Growth(samples), report.SoakTargets(samples))
	r.add(report.Samples(samples))
}
