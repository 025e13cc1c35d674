package faults

import (
	"context"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/harness/faults/worker"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

// Scenario is a topology, with what runs on it and what goes wrong.
type Scenario struct {
	Name string
	// Family is the name that the scenario shares with its copies on other servers, if any.
	Family    string
	start     func(context.Context, *topology) error
	workloads []string
	// refused lists the workloads that must fail with errors.ErrUnsupported and write nothing.
	refused    []string
	faults     []fault
	staleReads bool
	// finishes says that an unhurried call must never run out of time.
	finishes bool
	// setups are dealt to the workers by seed.
	setups [workers]worker.Setup
	// least, if set, has the shortest period and TTL, whatever the run's options say.
	least worker.Timing
	// Heavy says that it needs the machine to itself, and is so slow that a run has at most [heavyRounds].
	Heavy bool
	// long leaves the scenario out of the short run.
	long bool
}

const heavyRounds = 2

var (
	mechanisms = []string{
		"optimistic", "coalesce", "transition", "transition-history", "add-at-least", "transfer", "pessimistic",
		"idempotency", "fence", "advisory", "advisory-tx", "lease-guard", "lease-check", "lease-fence",
	}
	// lists are the workloads of Apply, Upsert and grouped handles.
	lists = []string{"apply", "upsert", "grouped", "checkout"}
	// withCheckout adds one of them to the scenarios that have few faults.
	withCheckout = append(slices.Clip(mechanisms), "checkout")
	// limiters leaves out the volatile one, which may forget when its server crashes.
	limiters = []string{"bucket", "window"}

	onOnePrimary = slices.Concat(mechanisms, lists, limiters, []string{"every"})

	controls = []string{
		"no-version", "no-status", "no-bound", "no-row-lock", "no-key", "own-limit", "advisory-alone", "lease-alone", "redsync",
	}
	refusedByCluster = []string{"pessimistic", "advisory", "advisory-tx", "lease-guard", "lease-check", "lease-fence"}

	clientFaults = []fault{pause, kill, slow, freeze, cut, cutBeforeCommit, cutAfterCommit, deadlines, killSessions}
	groupFaults  = []fault{kill, freeze, cutBeforeCommit, cutAfterCommit, closeDeadlines, killSessions}
	limitFaults  = []fault{pause, kill, freeze, cutAfterCommit, closeDeadlines, killSessions}
	serverFaults = slices.Concat([]fault{pauseHolder, freezeHolder, killHolder}, clientFaults, []fault{killServer})
)

// Scenarios lists every scenario, the slowest first.
var Scenarios = slices.Concat(topologies, groups, limits, jobs, applications)

// topologies run every mechanism, with default settings, on each arrangement of servers.
var topologies = []Scenario{
	{
		Name: "mysql-single-primary", Family: "group-replication", start: groupReplication(false), staleReads: true, least: groupTiming, Heavy: true,
		workloads: onOnePrimary, refused: []string{"advisory-tx"}, faults: []fault{killPrimary, switchPrimary, pausePrimary},
		setups: [workers]worker.Setup{{Params: "rejectReadOnly=true"}}, long: true,
	},
	{
		// An overloaded machine can keep a node from rejoining in time, so the short run loses none.
		Name: "mysql-switchover", Family: "group-replication", start: groupReplication(false), staleReads: true, least: groupTiming, Heavy: true,
		workloads: onOnePrimary, refused: []string{"advisory-tx"}, faults: []fault{switchPrimary},
		setups: [workers]worker.Setup{{Params: "rejectReadOnly=true"}},
	},
	{
		Name: "mysql-multi-primary", Family: "group-replication", start: groupReplication(true), staleReads: true, least: groupTiming, Heavy: true,
		workloads: slices.Concat(mechanisms, lists, limiters), refused: refusedByCluster,
		faults: []fault{pause, cutAfterCommit, killSessions}, // under this load, MySQL 8.4.2 stalls when it loses a node
	},
	{
		Name: "galera", start: galera("0"), workloads: mechanisms, refused: refusedByCluster, staleReads: true,
		faults: append(slices.Clip(clientFaults), killNode),
	},
	{
		Name: "galera-sync-wait", start: galera("7"), workloads: mechanisms, refused: refusedByCluster,
		faults: []fault{pause, freeze, cutAfterCommit, killSessions, killNode},
	},
	{Name: "mysql", start: single(servers.MySQL), workloads: mechanisms, refused: []string{"advisory-tx"}, faults: serverFaults},
	{Name: "mariadb", start: single(servers.MariaDB), workloads: mechanisms, refused: []string{"advisory-tx"}, faults: serverFaults},
	{Name: "postgres", start: single(servers.Postgres), workloads: mechanisms, faults: serverFaults},
	{
		Name: "pgbouncer", start: pooled, workloads: mechanisms, refused: []string{"advisory"},
		faults: append(slices.Clip(serverFaults), restartPooler),
	},
	{Name: "sync-standby", start: replicated(true), workloads: withCheckout, faults: []fault{failoverSync, cutAfterCommit}},
	{Name: "async-standby", start: replicated(false), workloads: withCheckout, faults: []fault{failoverAsync, cutAfterCommit}},
	{
		Name: "controls", start: withRedis, faults: []fault{pauseHolder, pauseHolder, pauseHolder},
		workloads: slices.Concat(controls, []string{
			"optimistic", "transition", "add-at-least", "pessimistic", "idempotency", "advisory", "lease-guard", "lease-fence",
		}),
	},
}

// groups run Apply, Upsert and grouped calls on each server.
var groups = []Scenario{
	{Name: "galera-grouped", Family: "grouped", start: galera("0"), workloads: lists, staleReads: true, faults: append(slices.Clip(groupFaults), killNode)},
	{Name: "mysql-grouped", Family: "grouped", start: single(servers.MySQL), workloads: lists, faults: append(slices.Clip(groupFaults), blockRow, killServer)},
	{Name: "mariadb-grouped", Family: "grouped", start: single(servers.MariaDB), workloads: lists, faults: append(slices.Clip(groupFaults), blockRow, killServer)},
	{Name: "postgres-grouped", Family: "grouped", start: single(servers.Postgres), workloads: lists, faults: append(slices.Clip(groupFaults), blockRow, killServer)},
	{Name: "pgbouncer-grouped", Family: "grouped", start: pooled, workloads: lists, faults: append(slices.Clip(groupFaults), restartPooler)},
}

// limits run rate limits on each server.
var limits = []Scenario{
	{Name: "galera-limits", Family: "limits", start: galera("0"), workloads: limiters, faults: append(slices.Clip(limitFaults), killNode)},
	{Name: "mysql-limits", Family: "limits", start: single(servers.MySQL), workloads: limiters, faults: append(slices.Clip(limitFaults), killServer)},
	{Name: "mariadb-limits", Family: "limits", start: single(servers.MariaDB), workloads: limiters, faults: append(slices.Clip(limitFaults), killServer)},
	{Name: "postgres-limits", Family: "limits", start: single(servers.Postgres), workloads: limiters, faults: append(slices.Clip(limitFaults), killServer)},
	{Name: "pgbouncer-limits", Family: "limits", start: pooled, workloads: append(slices.Clip(limiters), "volatile"), faults: append(slices.Clip(limitFaults), restartPooler)},
	{Name: "sync-limits", Family: "limits", start: replicated(true), workloads: limiters, faults: []fault{failoverSync, slow, cut, cutBeforeCommit}, long: true},
	{Name: "async-limits", Family: "limits", start: replicated(false), workloads: limiters, faults: []fault{failoverAsync}, long: true},
}

// jobs run a scheduled job in every process.
var jobs = append(
	Scenario{
		Family: "jobs", workloads: []string{"every"}, faults: []fault{pauseHolder, freezeHolder, killHolder, cut, killSessions, killServer},
	}.on(servers.Postgres, servers.MySQL, servers.MariaDB),
	Scenario{Name: "pgbouncer-jobs", Family: "jobs", start: pooled, workloads: []string{"every"}, faults: []fault{pauseHolder, cutAfterCommit, restartPooler}, long: true},
	Scenario{Name: "sync-jobs", Family: "jobs", start: replicated(true), workloads: []string{"every"}, faults: []fault{failoverSync, cutBeforeCommit}, long: true},
)

// applications are about what the application brings: its settings, its habits and its code.
var applications = slices.Concat(
	[]Scenario{{
		Name: "postgres-cancel-requests", Family: "cancel-requests", start: replicated(true), workloads: append(slices.Clip(withCheckout), "own-lease"),
		faults: []fault{closeDeadlines, absentStandby},
		setups: [workers]worker.Setup{{Adapter: worker.Pgx, CancelRequests: true}, {Adapter: worker.SQLPgx, CancelRequests: true}, {}},
	}},
	Scenario{
		Family: "snapshots", workloads: []string{"late-row-lock", "late-lease", "late-advisory-tx", "open-guard", "open-guard-wrapped"},
		faults: []fault{pauseHolder, freezeHolder, closeDeadlines},
	}.on(servers.MySQL, servers.MariaDB, servers.Postgres),
	Scenario{
		Family: "blocked", workloads: []string{"optimistic", "add-at-least", "transfer", "pessimistic", "idempotency", "advisory", "lease-guard", "lease-check"},
		faults: []fault{blockRow, closeDeadlines},
	}.on(servers.MySQL, servers.MariaDB, servers.Postgres),
	Scenario{
		Family: "read-only", workloads: []string{"advisory", "lease-guard"}, faults: []fault{readOnly},
	}.on(servers.MariaDB, servers.MySQL),
	Scenario{
		Family: "sessions", workloads: withCheckout, faults: []fault{closeDeadlines, cutAfterCommit, killSessions},
		setups: [workers]worker.Setup{{Params: "autocommit=0"}, {Params: "completion_type=CHAIN"}, {Params: "completion_type='RELEASE'"}},
	}.on(servers.MariaDB, servers.MySQL),
	Scenario{
		Family: "small-pools", workloads: []string{"nested", "nested-coalesce", "lease-guard"}, faults: []fault{slow, closeDeadlines}, finishes: true,
		setups: [workers]worker.Setup{{Adapter: worker.Pgx, PoolSize: 2}, {Adapter: worker.SQLPgx, PoolSize: 3}, {Adapter: worker.SQLOverPgx, PoolSize: 4}},
	}.on(servers.Postgres, servers.MySQL, servers.MariaDB),
	Scenario{
		Family: "pool-hooks", workloads: []string{"optimistic", "idempotency", "advisory", "lease-guard"}, faults: []fault{cut, killSessions},
		setups: onEachAdapter(worker.Setup{SchemaByHook: true}),
	}.on(servers.Postgres),
	Scenario{
		Family: "panics", workloads: []string{"touchy-store", "touchy-coalesce", "touchy-write", "pessimistic", "idempotency", "advisory", "lease-guard", "lease-check"},
		faults: []fault{panics},
		setups: onEachAdapter(worker.Setup{Callbacks: true}),
	}.on(servers.Postgres, servers.MySQL, servers.MariaDB),
)

// onEachAdapter gives each worker another way to reach PostgreSQL.
func onEachAdapter(setup worker.Setup) (setups [workers]worker.Setup) {
	for i, adapter := range [workers]worker.Adapter{worker.Pgx, worker.SQLPgx, worker.SQLOverPgx} {
		setups[i], setups[i].Adapter = setup, adapter
	}
	return setups
}

// on makes a copy of s for a single server of each kind. The short run has only the first.
func (s Scenario) on(kinds ...servers.Kind) (all []Scenario) {
	for i, kind := range kinds {
		s := s
		s.Name, s.start, s.long = string(kind)+"-"+s.Family, single(kind), i > 0
		if kind != servers.Postgres {
			s.workloads = slices.DeleteFunc(slices.Clone(s.workloads), func(name string) bool { return strings.HasSuffix(name, "advisory-tx") })
		}
		all = append(all, s)
	}
	return all
}

// Faults names the faults of one round.
func (s Scenario) Faults() []string {
	var names []string
	for _, f := range s.faults {
		names = append(names, f.name)
	}
	return names
}

// RoundsFor returns how many times s injects each of its faults in a run that asks for so many.
func (s Scenario) RoundsFor(asked int) int {
	if s.Heavy {
		return min(asked, heavyRounds)
	}
	return asked
}
