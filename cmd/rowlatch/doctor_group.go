package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

const (
	groupSettings = `SHOW VARIABLES WHERE Variable_name IN ('group_replication_start_on_boot', 'group_replication_exit_state_action',
	'group_replication_unreachable_majority_timeout')`

	// A server that is in no group has one row, or none.
	groupMembers = `SELECT COALESCE(MAX(IF(member_id = @@server_uuid, member_state, NULL)), 'OFFLINE'),
	COALESCE(MAX(IF(member_id = @@server_uuid, member_role, NULL)), ''), COUNT(IF(member_state = 'ONLINE', 1, NULL)),
	COUNT(IF(member_state = 'UNREACHABLE', 1, NULL)), COUNT(*) FROM performance_schema.replication_group_members`
)

// membership is what a server says of its place in a replication group.
type membership struct {
	state, role                string
	online, unreachable, total int
}

// checkGroup says nothing of a server that is not set up for Group Replication.
func (d *doctor) checkGroup(ctx context.Context, server dialect.Server) error {
	if server.GroupConsistency == "" {
		return nil
	}
	s, err := conn.Variables(ctx, d.handle(), stmt.Text(groupSettings))
	if err != nil {
		return err
	}
	d.add(judgeGroupSettings(server, s)...)

	var m membership
	switch _, err := d.handle().Read(ctx, stmt.Text(groupMembers), conn.Into(&m.state, &m.role, &m.online, &m.unreachable, &m.total)); {
	case dialect.Denied.Has(err):
		d.add(finding{"group", warning, "this account cannot see the member's state",
			"Grant it SELECT on performance_schema.replication_group_members, which only doctor needs."})
	case err != nil:
		return err
	default:
		d.add(judgeMembership(m))
	}
	return nil
}

func judgeMembership(m membership) finding {
	const fewest = 3 // that can lose one
	switch {
	case m.state != "ONLINE":
		return finding{"group", problem, "the member is " + m.state + ", so it does not share the group's data", "Connect to the primary, and have this member rejoin."}
	case 2*m.unreachable >= m.total:
		return finding{"group", problem, "the member cannot reach a majority, so its commits wait", "Connect to the side that has one, or bring the others back."}
	case m.role != "PRIMARY":
		return finding{"group", problem, "the member is a secondary", "Connect to the primary, through MySQL Router or a connector that looks for it."}
	case m.online < fewest:
		return finding{"group", warning, fmt.Sprintf("members online: %d, so the group cannot survive the loss of one", m.online), "Run at least three."}
	}
	return finding{"group", fine, fmt.Sprintf("the member is a primary, with %d of %d online", m.online, m.total), ""}
}

// judgeGroupSettings need not look for a consistency that is unsafe, since the library refuses that.
func judgeGroupSettings(server dialect.Server, s map[string]string) []finding {
	findings := []finding{{"consistency", fine, "group_replication_consistency is " + server.GroupConsistency, ""}}
	warn := func(bad bool, detail, fix string) {
		if bad {
			findings = append(findings, finding{"group", warning, detail, fix})
		}
	}
	warn(s["group_replication_start_on_boot"] == "OFF", "group_replication_start_on_boot is off: after a restart the server may take writes outside its group",
		"Turn it on, or have super_read_only = ON in the server's option file.")
	if strings.HasPrefix(server.GroupConsistency, "BEFORE") && server.GroupConsistency != "BEFORE_ON_PRIMARY_FAILOVER" {
		return findings // a member that is out of touch answers no read
	}
	warn(s["group_replication_exit_state_action"] == "READ_ONLY", "group_replication_exit_state_action is READ_ONLY: an expelled member goes on answering reads with old rows",
		"Set it to OFFLINE_MODE, and connect with an account that lacks CONNECTION_ADMIN and SUPER.")
	warn(s["group_replication_unreachable_majority_timeout"] == "0",
		"group_replication_unreachable_majority_timeout is 0: a member that is cut off keeps commits waiting, and answers reads with old rows, for ever",
		"Set it to a number of seconds.")
	return findings
}
