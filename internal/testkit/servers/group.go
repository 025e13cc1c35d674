//go:build unix

package servers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
)

const groupNodes = 3

// Group is three MySQL servers in Group Replication. The group talks through their client ports.
// A member that is expelled stays out, read-only and with its sessions open, until [Group.Rejoin].
type Group struct {
	Nodes []*Server
}

// StartGroup starts a group whose primary is its first node, and waits until every node is online.
// Each node gets settings, as in [Config]. The caller must call [Group.Close].
func StartGroup(ctx context.Context, settings map[string]string) (*Group, error) {
	g := &Group{Nodes: make([]*Server, groupNodes)}
	if err := g.start(ctx, settings); err != nil {
		return nil, errors.Join(fmt.Errorf("start a replication group: %w", err), g.Close())
	}
	return g, nil
}

func (g *Group) start(ctx context.Context, settings map[string]string) error {
	password := rand.Text()
	if err := g.each(func(i int) (err error) {
		node := map[string]string{
			"server_id":                             fmt.Sprint(i + 1),
			"report_host":                           loopback,
			"log_bin":                               "binlog",
			"relay_log":                             "relay",
			"sync_binlog":                           "0", // a killed process loses nothing that it has handed to the kernel
			"innodb_flush_log_at_trx_commit":        "2",
			"gtid_mode":                             "ON",
			"enforce_gtid_consistency":              "ON",
			"plugin_load_add":                       "group_replication.so",
			"group_replication_group_name":          "8a94f357-aab4-11df-86ab-c80aa9429562",
			"group_replication_communication_stack": "MYSQL",
			"group_replication_start_on_boot":       "OFF",
			"group_replication_autorejoin_tries":    "0",
			"group_replication_exit_state_action":   "READ_ONLY",

			"group_replication_recovery_get_public_key":     "ON",
			"group_replication_recovery_reconnect_interval": "1",
		}
		maps.Copy(node, settings)
		g.Nodes[i], err = Start(ctx, Config{Kind: MySQL, Settings: node, Password: password})
		return err
	}); err != nil {
		return err
	}
	var seeds []string
	for _, node := range g.Nodes {
		seeds = append(seeds, node.Addr())
	}
	for i, node := range g.Nodes {
		addresses := map[string]string{"group_replication_local_address": node.Addr(), "group_replication_group_seeds": strings.Join(seeds, ",")}
		statements := []string{
			fmt.Sprintf("CREATE USER member IDENTIFIED BY '%s'", password),
			"GRANT REPLICATION SLAVE, CONNECTION_ADMIN, GROUP_REPLICATION_STREAM ON *.* TO member",
			"RESET BINARY LOGS AND GTIDS", // each node has made the same accounts by itself
			fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_USER = 'member', SOURCE_PASSWORD = '%s' FOR CHANNEL 'group_replication_recovery'", password),
		}
		for name, value := range addresses {
			statements = append(statements, fmt.Sprintf("SET GLOBAL %s = '%s'", name, value))
		}
		if i == 0 {
			statements = append(statements, "SET GLOBAL group_replication_bootstrap_group = ON", "START GROUP_REPLICATION", "SET GLOBAL group_replication_bootstrap_group = OFF")
		}
		for _, statement := range statements {
			if err := node.query(ctx, statement); err != nil {
				return err
			}
		}
		// After a restart a node must take no write before it has joined.
		maps.Copy(node.config.Settings, addresses)
		maps.Copy(node.config.Settings, map[string]string{"init_file": os.DevNull, "super_read_only": "ON"})
	}
	return g.Rejoin(ctx)
}

// each calls fn for all nodes at once.
func (g *Group) each(fn func(node int) error) error {
	var calls sync.WaitGroup
	failures := make([]error, len(g.Nodes))
	for i := range g.Nodes {
		calls.Go(func() { failures[i] = fn(i) })
	}
	calls.Wait()
	return errors.Join(failures...)
}

const (
	members   = "performance_schema.replication_group_members"
	ownMember = members + " WHERE member_id = @@server_uuid"
)

// Rejoin restarts the nodes that were killed, and brings back those that have left or been expelled.
// It returns when every node sees all of them online.
func (g *Group) Rejoin(ctx context.Context) error {
	for _, node := range g.Nodes {
		if node.process == nil {
			if err := node.Restart(ctx); err != nil {
				return err
			}
		}
	}
	return poll(ctx, "every node to be online", func(ctx context.Context) (pending error) {
		for i, node := range g.Nodes {
			var in, online int
			if err := node.query(ctx, "SELECT (SELECT count(*) FROM "+ownMember+" AND member_state IN ('ONLINE', 'RECOVERING')), "+
				"(SELECT count(*) FROM "+members+" WHERE member_state = 'ONLINE')", &in, &online); err != nil {
				return err
			}
			if in == 0 {
				if err := errors.Join(node.query(ctx, "STOP GROUP_REPLICATION"), node.query(ctx, "START GROUP_REPLICATION")); err != nil {
					return err
				}
			}
			if online < len(g.Nodes) {
				pending = fmt.Errorf("node %d sees %d online", i, online)
			}
		}
		return pending
	})
}

// AwaitExpelled returns once the other nodes have gone on without one that is dead or paused.
func (g *Group) AwaitExpelled(ctx context.Context, node int) error {
	other := g.Nodes[(node+1)%len(g.Nodes)]
	return other.await(ctx, fmt.Sprintf("node %d to be expelled", node), fmt.Sprintf("SELECT count(*) = 0 FROM %s WHERE member_port = %d", members, g.Nodes[node].Port()))
}

// Primary waits until a node takes writes, and returns the first that does. It does not ask those that are absent.
func (g *Group) Primary(ctx context.Context, absent ...int) (primary int, err error) {
	err = poll(ctx, "a primary", func(ctx context.Context) error {
		for i, node := range g.Nodes {
			var writable bool
			if !slices.Contains(absent, i) && node.query(ctx, "SELECT member_role = 'PRIMARY' AND NOT @@read_only FROM "+ownMember, &writable) == nil && writable {
				primary = i
				return nil
			}
		}
		return errors.New("no node takes writes")
	})
	return primary, err
}

// SetPrimary makes a node the only primary, by a switchover or by a change of mode.
func (g *Group) SetPrimary(ctx context.Context, node int) error {
	var id string
	var single bool
	if err := g.Nodes[node].query(ctx, "SELECT @@server_uuid, @@group_replication_single_primary_mode", &id, &single); err != nil {
		return err
	}
	if single {
		return g.Nodes[node].query(ctx, "SELECT group_replication_set_as_primary('"+id+"')")
	}
	return g.changeMode(ctx, "group_replication_switch_to_single_primary_mode('"+id+"')", "ON", "OFF")
}

// SetAllPrimary makes every node take writes.
func (g *Group) SetAllPrimary(ctx context.Context) error {
	return g.changeMode(ctx, "group_replication_switch_to_multi_primary_mode()", "OFF", "ON")
}

// changeMode also keeps the mode for restarts, which read no persisted settings.
func (g *Group) changeMode(ctx context.Context, call, single, checks string) error {
	for _, node := range g.Nodes {
		node.config.Settings["group_replication_single_primary_mode"] = single
		node.config.Settings["group_replication_enforce_update_everywhere_checks"] = checks
	}
	return g.Nodes[0].query(ctx, "SELECT "+call)
}

// AwaitApplied returns once each node has applied all that any had committed.
func (g *Group) AwaitApplied(ctx context.Context) error {
	for _, from := range g.Nodes {
		var committed string
		if err := from.query(ctx, "SELECT @@global.gtid_executed", &committed); err != nil {
			return err
		}
		for i, node := range g.Nodes {
			if err := node.await(ctx, fmt.Sprintf("node %d to be in step", i), "SELECT GTID_SUBSET('"+committed+"', @@global.gtid_executed)"); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close ends every node and removes its data.
func (g *Group) Close() error {
	return g.each(func(i int) error {
		if g.Nodes[i] == nil {
			return nil
		}
		return g.Nodes[i].Close()
	})
}
