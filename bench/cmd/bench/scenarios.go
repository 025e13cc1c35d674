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
	name     string
	run      func(*runner, context.Context) error
	database servers.Kind
	shape    load.Shape
	delay    time.Duration // added to each round trip
	rounds   int
	lineup   []entry
	targets  []report.Target
	memory   bool // each case is followed by the memory that its contenders hold

	chart, chartFile string // its title and its file, if the scenario has a chart
}

// entry is a case, and the names of those who run it if they can.
type entry struct {
	kind       load.Case
	contenders []string
}

// each enters the same contenders for several cases.
func each(cases []load.Case, contenders ...string) (lineup []entry) {
	for _, kind := range cases {
		lineup = append(lineup, entry{kind, contenders})
	}
	return lineup
}

var (
	usual   = load.Shape{Instances: 4, Pool: 8, Workers: 16, Keys: 10_000, Pieces: 4}
	uncut   = load.Shape{Instances: 4, Pool: 8, Workers: 16, Keys: 10_000}
	tenfold = load.Shape{Instances: 4, Pool: 8, Workers: 160, Keys: 100_000}

	spreadJobs = []load.Case{load.JobSpread}
	checkouts  = []load.Case{load.CheckoutSpread, load.CheckoutHot}
	limits     = []load.Case{load.LimitSpread, load.LimitHot}
	flood      = entry{load.LimitFlood, []string{"ratelimit", "redis-rate"}}

	everyone = each([]load.Case{load.JobSpread, load.JobHot, load.LockSpread, load.LockHot},
		"store", "coalesce", "advisory", "lease", "redsync", "redislock", "etcd", "for-update", "cas", "update")
	sale = []entry{
		{load.CheckoutHot, []string{"apply", "apply-soldout", "grouped", "grouped-soldout"}},
		{load.CheckoutCart, []string{"apply", "grouped", "intx", "redsync", "lua"}},
	}
	alone = []entry{
		{load.JobAlone, []string{"store", "add", "grouped-store", "grouped-add"}},
		{load.CheckoutAlone, []string{"apply", "grouped"}},
	}
)

var scenarios = []scenario{
	{
		name: "postgres", run: (*runner).compare, database: servers.Postgres, shape: usual, rounds: 11,
		lineup: everyone, targets: report.PostgresTargets,
		chart: "Calls per second on PostgreSQL with pgx", chartFile: "benchmarks.svg",
	},
	{
		name: "mysql", run: (*runner).compare, database: servers.MySQL, shape: usual, rounds: 3,
		lineup: everyone, targets: report.MySQLTargets,
	},
	{
		name: "latency", run: (*runner).compare, database: servers.Postgres, shape: usual, rounds: 3, delay: time.Millisecond,
		lineup: everyone, targets: report.RatiosOnly,
	},
	{
		name: "scale", run: (*runner).compare, database: servers.Postgres, shape: tenfold, rounds: 3,
		lineup: everyone, targets: report.RatiosOnly,
	},
	{
		name: "coalesce", run: (*runner).compare, database: servers.Postgres, shape: usual, rounds: 5,
		lineup: each(spreadJobs, "store", "coalesce"),
	},
	{
		name: "wrapped", run: (*runner).compare, database: servers.Postgres, shape: usual, rounds: 5,
		lineup: each(spreadJobs, "store", "add", "wrapped", "wrapped-add", "redsync"),
	},
	{
		name: "grants", run: (*runner).compare, database: servers.MySQL, shape: usual, rounds: 5,
		lineup: each([]load.Case{load.JobSpread, load.JobHot},
			"store", "coalesce", "add", "wrapped", "wrapped-add", "granted", "granted-coalesce", "granted-add", "redsync"),
	},
	{
		name: "checkout", run: (*runner).compare, database: servers.Postgres, shape: usual, rounds: 5,
		lineup:  each(checkouts, "apply", "grouped", "idempotent", "intx", "do", "redsync", "lua"),
		targets: report.CheckoutTargets,
		chart:   "Checkouts per second on PostgreSQL with pgx", chartFile: "checkout.svg",
	},
	{
		name: "checkout-mysql", run: (*runner).compare, database: servers.MySQL, shape: usual, rounds: 3,
		lineup:  each(checkouts, "apply", "grouped", "idempotent", "intx", "do", "granted-apply", "granted-grouped", "redsync", "lua"),
		targets: report.MySQLCheckoutTargets,
	},
	{
		name: "checkout-latency", run: (*runner).compare, database: servers.Postgres, shape: usual, rounds: 3, delay: time.Millisecond,
		lineup: each(checkouts, "apply", "grouped", "redsync", "lua"), targets: report.CheckoutRatios,
	},
	{
		name: "checkout-scale", run: (*runner).compare, database: servers.Postgres, shape: uncut, rounds: 3, memory: true,
		lineup: each(checkouts, "grouped", "grouped-x10", "lua-x10"), targets: report.ScaleTargets,
	},
	{
		name: "checkout-variants", run: (*runner).compare, database: servers.Postgres, shape: usual, rounds: 3,
		lineup: each(checkouts, "grouped", "grouped-sql", "grouped-check"),
	},
	{
		name: "sale", run: (*runner).compare, database: servers.Postgres, shape: usual, rounds: 3,
		lineup: sale, targets: report.SaleTargets,
	},
	{
		name: "sale-mysql", run: (*runner).compare, database: servers.MySQL, shape: usual, rounds: 3,
		lineup: sale, targets: report.SaleTargets,
	},
	{
		name: "grouped", run: (*runner).compare, database: servers.Postgres, shape: usual, rounds: 3,
		lineup: append([]entry{
			{load.JobSpread, []string{"store", "add", "grouped-store", "grouped-add", "redsync"}},
			{load.JobHot, []string{"add", "grouped-add"}},
		}, alone...),
		targets: report.GroupedTargets,
	},
	{
		name: "grouped-mysql", run: (*runner).compare, database: servers.MySQL, shape: usual, rounds: 3,
		lineup: append([]entry{
			{load.JobSpread, []string{"add", "grouped-store", "grouped-add", "granted-grouped-store", "granted-grouped-add", "redsync"}},
			{load.JobHot, []string{"add", "grouped-add", "granted-grouped-add"}},
		}, alone...),
		targets: report.MySQLGroupedTargets,
	},
	{
		name: "limit", run: (*runner).compare, database: servers.Postgres, shape: usual, rounds: 5,
		lineup: append(each(limits, "ratelimit", "volatile", "redis-rate"), flood), targets: report.LimitTargets,
	},
	{
		name: "limit-mysql", run: (*runner).compare, database: servers.MySQL, shape: usual, rounds: 3,
		lineup: append(each(limits, "ratelimit", "redis-rate"), flood), targets: report.MySQLLimitTargets,
	},
	{
		name: "allocations", run: (*runner).allocations, shape: usual,
		lineup: each(spreadJobs, "add", "store", "coalesce", "cas", "update"),
	},
}

var soakScenario = scenario{name: "soak", run: (*runner).soak, database: servers.Postgres, shape: usual}

// minSoak keeps each step of the soak at a millisecond or more.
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
			r.addJudged(report.Statements(c))
			for _, series := range c.Series {
				if failed, _, example := series.Failures(); failed > 0 {
					progress("One of the %d failures of %s: %q", failed, series.Name, example)
				}
			}
			if s.memory {
				if err := r.footprints(ctx, arena, heat); err != nil {
					return err
				}
			}
		}
		r.summarise(comparisons)
		return nil
	})
}

func (r *runner) footprints(ctx context.Context, arena load.Arena, heat heat) error {
	var all []load.Footprint
	for _, c := range heat.contenders {
		f, err := arena.Footprint(ctx, heat.kind, c, r.options.duration)
		if err != nil {
			return err
		}
		all = append(all, f)
	}
	figures := report.Footprints(heat.kind, all)
	r.addJudged(figures, figures+report.FootprintTargets(heat.kind, all))
	return nil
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
