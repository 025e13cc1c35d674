package main

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

func TestDoctorOnAGroup(t *testing.T) {
	servers.Need(t, servers.MySQL)
	group, err := servers.StartGroup(t.Context(), map[string]string{"group_replication_member_expel_timeout": "3600"})
	must(t, err)
	defer func() { must(t, group.Close()) }()
	run := func(node int, statements ...string) {
		t.Helper()
		db, err := sql.Open("mysql", group.Nodes[node].DSN())
		must(t, err)
		defer db.Close()
		for _, statement := range statements {
			_, err = db.ExecContext(t.Context(), statement)
			must(t, err)
		}
	}
	dsn := group.Nodes[0].DSN()
	primary, secondary := cli(dsn), cli(group.Nodes[1].DSN())
	primary.exits(t, 0, "migrate", "up")
	must(t, group.AwaitApplied(t.Context()))

	findings := examine(t, primary, 0)
	found(t, findings, "group", fine, "a primary")
	found(t, findings, "consistency", fine, "BEFORE_ON_PRIMARY_FAILOVER")
	for _, setting := range []string{"start_on_boot", "exit_state_action", "unreachable_majority_timeout"} {
		found(t, findings, "group", warning, setting)
	}
	found(t, examine(t, secondary, exitNo), "group", problem, "a secondary")
	found(t, examine(t, cli(dsn+"&group_replication_consistency=EVENTUAL"), exitNo), "settings", problem, "group_replication_consistency=BEFORE_ON_PRIMARY_FAILOVER")

	// An account with no grant beyond its database can take locks, for which the group is asked.
	run(0, "CREATE USER app", "GRANT ALL ON rowlatch.* TO app")
	app := cli("app" + dsn[strings.Index(dsn, "@"):])
	found(t, examine(t, app, 0), "group", warning, "cannot see")
	app.exits(t, 0, "run", "job", "--", "true")

	run(1, "STOP GROUP_REPLICATION")
	found(t, examine(t, secondary, exitNo), "group", problem, "OFFLINE")
}

func TestJudgeMembership(t *testing.T) {
	found(t, []finding{judgeMembership(membership{"ONLINE", "PRIMARY", 1, 2, 3})}, "group", problem, "majority")
	found(t, []finding{judgeMembership(membership{"ONLINE", "PRIMARY", 2, 1, 3})}, "group", warning, "online: 2")
}
