package main

import (
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

func TestDoctorOnAStandby(t *testing.T) {
	servers.Need(t, servers.Postgres)
	pair, err := servers.StartPair(t.Context(), false)
	must(t, err)
	defer func() { must(t, pair.Close()) }()
	primary, standby := cli(pair.Primary.DSN()), cli(pair.Standby.DSN())
	primary.exits(t, 0, "migrate", "up")
	found(t, examine(t, primary, 0), "durability", warning, "asynchronous")
	found(t, examine(t, standby, exitNo), "standby", problem, "is a standby")
	contains(t, standby.exits(t, exitFailed, "run", "job", "--", "true"), "standby")
}

func TestDoctorOnGalera(t *testing.T) {
	servers.NeedGalera(t)
	cluster, err := servers.StartGalera(t.Context(), nil)
	must(t, err)
	defer func() { must(t, cluster.Close()) }()
	c := cli(cluster.Nodes[0].DSN())
	c.exits(t, 0, "migrate", "up")
	found(t, examine(t, c, 0), "multi-primary", warning, "local to each node")
	contains(t, c.exits(t, exitFailed, "run", "job", "--", "true"), "multi-primary")
	contains(t, c.exits(t, 0, "prune"), "Idempotency keys deleted: 0")
}
