package report

import (
	"fmt"
	"slices"

	"github.com/rowlatch/rowlatch/bench/internal/load"
	"github.com/rowlatch/rowlatch/bench/internal/stats"
)

// Target is a ratio of one of our contenders to a peer.
type Target struct {
	Case       load.Case
	Ours, Peer string
	P99        bool    // the ratio is of p99 latency, and must not exceed Bound
	Bound      float64 // otherwise it is of calls per second, and must reach it; 0 sets no target
}

// PostgresTargets hold on PostgreSQL with pgx.
var PostgresTargets = []Target{
	{load.JobSpread, "store", "redsync", false, 1.8},
	{load.JobSpread, "store", "redislock", false, 1.3},
	{load.JobSpread, "store", "cas", false, 0.9},
	{load.JobHot, "store", "redsync", false, 1.5},
	{load.JobHot, "store", "redsync", true, 0.25},
	{load.JobHot, "coalesce", "redsync", false, 10},
	{load.JobHot, "coalesce", "update", false, 7},
	{load.LockSpread, "advisory", "redsync", false, 1.8},
	{load.LockSpread, "advisory", "redislock", false, 1.3},
	{load.LockSpread, "lease", "etcd", false, 2},
	{load.LockHot, "advisory", "redsync", false, 0.9},
	{load.LockHot, "advisory", "redsync", true, 0.2},
	{load.LockHot, "lease", "etcd", false, 2},
}

// MySQLTargets has the same ratios, and requires that the jobs beat redsync and that leases beat etcd.
var MySQLTargets = rebound(func(t Target) float64 {
	if t.Case.Work == load.Job && t.Peer == "redsync" && !t.P99 || t.Ours == "lease" {
		return 1
	}
	return 0
})

// RatiosOnly has the same ratios, and requires nothing.
var RatiosOnly = rebound(func(Target) float64 { return 0 })

func rebound(bound func(Target) float64) (targets []Target) {
	for _, t := range PostgresTargets {
		t.Bound = bound(t)
		targets = append(targets, t)
	}
	return targets
}

// CheckoutTargets hold on PostgreSQL with pgx.
var CheckoutTargets = slices.Concat(
	checkouts("grouped", "redsync", 5, 7),
	checkouts("grouped", "lua", 1.6, 1.1),
	checkouts("idempotent", "redsync", 3, 4),
	checkouts("apply", "redsync", 2.2, 1.2),
	checkouts("do", "intx", 0.7, 0.8),
)

// MySQLCheckoutTargets are for an account that can see triggers.
var MySQLCheckoutTargets = slices.Concat(
	checkouts("grouped", "redsync", 3, 4.5),
	checkouts("grouped", "lua", 0, 0),
	checkouts("do", "intx", 0, 0),
	checkouts("granted-grouped", "grouped", 0, 0),
)

// CheckoutRatios requires nothing.
var CheckoutRatios = checkouts("grouped", "lua", 0, 0)

// ScaleTargets require that throughput does not fall with ten times the workers.
var ScaleTargets = slices.Concat(checkouts("grouped-x10", "grouped", 1, 1), checkouts("grouped-x10", "lua-x10", 0, 0))

// SaleTargets require that a refusal is no slower than a sale.
var SaleTargets = []Target{
	{load.CheckoutHot, "grouped-soldout", "grouped", false, 1},
	{load.CheckoutHot, "apply-soldout", "apply", false, 1},
	{load.CheckoutCart, "grouped", "lua", false, 0},
}

// The targets for single writes and for one caller on a grouped handle.
var (
	GroupedTargets      = groupedTargets(3.2)
	MySQLGroupedTargets = groupedTargets(2.3)
)

func groupedTargets(store float64) []Target {
	return []Target{
		{load.JobSpread, "grouped-store", "redsync", false, store},
		{load.JobSpread, "grouped-add", "add", false, 2.3},
		{load.JobHot, "grouped-add", "add", false, 6},
		{load.JobAlone, "grouped-store", "store", false, 0.9},
		{load.JobAlone, "grouped-add", "add", false, 0.9},
		{load.CheckoutAlone, "grouped", "apply", false, 0.9},
	}
}

// The targets for rate limits. [Statements] has one more for a flood.
var (
	LimitTargets      = slices.Concat(limits("ratelimit", 0.8, 0.6), limits("volatile", 1.3, 1.6), flood)
	MySQLLimitTargets = slices.Concat(limits("ratelimit", 0.2, 0.15), flood)

	flood = []Target{{load.LimitFlood, "ratelimit", "redis-rate", false, 10}}
)

func limits(ours string, spread, hot float64) []Target {
	return []Target{{load.LimitSpread, ours, "redis-rate", false, spread}, {load.LimitHot, ours, "redis-rate", false, hot}}
}

func checkouts(ours, peer string, spread, hot float64) []Target {
	return []Target{{load.CheckoutSpread, ours, peer, false, spread}, {load.CheckoutHot, ours, peer, false, hot}}
}

// A match is a target whose two contenders ran.
type match struct {
	Target
	ours, peer load.Series
	tabled     bool // the table of its case has the same ratio
}

func matches(targets []Target, comparisons []load.Comparison) (found []match) {
	for _, c := range comparisons {
		for _, t := range targets {
			ours, ranOurs := find(c, t.Ours)
			peer, ranPeer := find(c, t.Peer)
			if t.Case == c.Case && ranOurs && ranPeer {
				found = append(found, match{t, ours, peer, !t.P99 && t.Peer == baseline(c).Name})
			}
		}
	}
	return found
}

func (m match) ratio() stats.Spread {
	if m.P99 {
		return stats.Ratio(m.ours.Each(p99), m.peer.Each(p99))
	}
	return stats.Ratio(m.ours.Each(rate), m.peer.Each(rate))
}

func (m match) row() []string {
	against := m.peer.Label
	if m.P99 {
		against += ", p99"
	}
	return []string{m.Case.Label, m.ours.Label, against, spread(m.ratio(), figure)}
}

// Ratios is the table of the targets' ratios that no [Comparison] shows, without their bounds.
func Ratios(targets []Target, comparisons []load.Comparison) string {
	rows := [][]string{{"Case", "rowlatch", "Against", "Ratio"}}
	for _, m := range matches(targets, comparisons) {
		if !m.tabled {
			rows = append(rows, m.row())
		}
	}
	return table(rows)
}

// Targets is the table of verdicts on those targets whose two contenders ran.
func Targets(targets []Target, comparisons []load.Comparison) string {
	rows := [][]string{{"Case", "rowlatch", "Against", "Ratio", "Target", "Result"}}
	for _, m := range matches(targets, comparisons) {
		bound, result := m.judge()
		rows = append(rows, append(m.row(), bound, result))
	}
	return table(rows)
}

// judge goes by the median. A contender of ours with any failed call misses its target.
func (m match) judge() (bound, result string) {
	if m.Bound == 0 {
		return "none", ""
	}
	sign, met := "≥", m.ratio().Median >= m.Bound
	if m.P99 {
		sign, met = "≤", m.ratio().Median <= m.Bound
	}
	bound, result = fmt.Sprint(sign, " ", m.Bound), verdict(met)
	if stats.Summarise(m.peer.Each(rate)).Min == 0 {
		result = "not judged (turns too short)"
	}
	if failed, _, _ := m.ours.Failures(); failed > 0 {
		result = verdict(false) + " (calls failed)"
	}
	return bound, result
}

// maxGrowth is the most [stats.Growth] that counts as flat. It allows for the noise between runs.
const maxGrowth = 1.25

// SoakTargets is the table of [Growth], with a verdict on each series.
func SoakTargets(samples []load.Sample) string {
	rows := [][]string{{"Series", "Last third to middle third", "Target", "Result"}}
	for _, g := range gauges {
		growth := g.growth(samples)
		rows = append(rows, []string{g.name, figure(growth), fmt.Sprint("≤ ", maxGrowth), verdict(growth <= maxGrowth)})
	}
	return table(rows)
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}
