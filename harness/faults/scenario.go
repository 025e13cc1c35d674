package faults

import (
	"context"
	"slices"

	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

// Scenario is a topology, with what runs on it and what goes wrong.
type Scenario struct {
	Name      string
	start     func(context.Context, *topology) error
	workloads []string
	// refused lists the workloads that must fail with errors.ErrUnsupported and write nothing.
	refused    []string
	faults     []fault
	staleReads bool
}

var (
	mechanisms = []string{
		"optimistic", "coalesce", "transition", "transition-history", "add-at-least", "transfer", "pessimistic",
		"idempotency", "fence", "advisory", "advisory-tx", "lease-guard", "lease-check", "lease-fence",
	}
	controls = []string{
		"no-version", "no-status", "no-bound", "no-row-lock", "no-key", "advisory-alone", "lease-alone", "redsync",
	}
	refusedByGalera = []string{"pessimistic", "advisory", "advisory-tx", "lease-guard", "lease-check", "lease-fence"}

	clientFaults = []fault{pause, kill, slow, freeze, cut, cutBeforeCommit, cutAfterCommit, deadlines, killSessions}
	serverFaults = slices.Concat([]fault{pauseHolder, freezeHolder, killHolder}, clientFaults, []fault{killServer})
)

// Scenarios lists every scenario, the slowest first.
var Scenarios = []Scenario{
	{
		Name: "galera", start: galera("0"), workloads: mechanisms, refused: refusedByGalera, staleReads: true,
		faults: append(slices.Clip(clientFaults), killNode),
	},
	{
		Name: "galera-sync-wait", start: galera("7"), workloads: mechanisms, refused: refusedByGalera,
		faults: []fault{pause, freeze, cutAfterCommit, killSessions, killNode},
	},
	{Name: "mysql", start: single(servers.MySQL), workloads: mechanisms, refused: []string{"advisory-tx"}, faults: serverFaults},
	{Name: "mariadb", start: single(servers.MariaDB), workloads: mechanisms, refused: []string{"advisory-tx"}, faults: serverFaults},
	{Name: "postgres", start: single(servers.Postgres), workloads: mechanisms, faults: serverFaults},
	{
		Name: "pgbouncer", start: pooled, workloads: mechanisms, refused: []string{"advisory"},
		faults: append(slices.Clip(serverFaults), restartPooler),
	},
	{Name: "sync-standby", start: replicated(true), workloads: mechanisms, faults: []fault{failoverSync, cutAfterCommit}},
	{Name: "async-standby", start: replicated(false), workloads: mechanisms, faults: []fault{failoverAsync, cutAfterCommit}},
	{
		Name: "controls", start: withRedis, faults: []fault{pauseHolder, pauseHolder, pauseHolder},
		workloads: slices.Concat(controls, []string{
			"optimistic", "transition", "add-at-least", "pessimistic", "idempotency", "advisory", "lease-guard", "lease-fence",
		}),
	},
}

// Faults names the faults of one round.
func (s Scenario) Faults() []string {
	var names []string
	for _, f := range s.faults {
		names = append(names, f.name)
	}
	return names
}
