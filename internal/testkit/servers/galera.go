//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
)

const (
	galeraNodes = 3
	// galeraLibrary comes with Debian's galera-4, on which its mariadb-server depends.
	galeraLibrary = "/usr/lib/galera/libgalera_smm.so"
)

// Galera is a durable three-node MariaDB cluster in which every node takes writes. Group
// communication and both kinds of state transfer use loopback, as clients do.
type Galera struct {
	Nodes []*Server
}

// StartGalera starts the cluster and waits until every node is in step. Each node gets settings,
// as in [Config]. The caller must call [Galera.Close].
func StartGalera(ctx context.Context, settings map[string]string) (*Galera, error) {
	g := &Galera{}
	if err := g.start(ctx, settings); err != nil {
		return nil, errors.Join(fmt.Errorf("start Galera: %w", err), g.Close())
	}
	return g, nil
}

func (g *Galera) start(ctx context.Context, settings map[string]string) (err error) {
	var group, ist, sst [galeraNodes]string
	for i := range galeraNodes {
		for _, addr := range []*string{&group[i], &ist[i], &sst[i]} {
			if *addr, err = FreeAddr(); err != nil {
				return err
			}
		}
	}
	var password string
	for i := range galeraNodes {
		node := map[string]string{
			"binlog_format":             "ROW",
			"innodb_autoinc_lock_mode":  "2",
			"innodb_log_file_size":      "16M", // a state transfer copies it
			"wsrep_on":                  "ON",
			"wsrep_provider":            galeraLibrary,
			"wsrep_cluster_address":     "gcomm://", // founds the cluster
			"wsrep_node_name":           fmt.Sprint("node", i),
			"wsrep_node_address":        group[i],
			"wsrep_sst_method":          "rsync",
			"wsrep_sst_receive_address": sst[i],
			"wsrep_provider_options": fmt.Sprintf("gmcast.listen_addr=tcp://%s;ist.recv_addr=%s;ist.recv_bind=%s;gcache.size=16M;pc.recovery=false",
				group[i], ist[i], loopback),
		}
		maps.Copy(node, settings)
		// Accounts reach a joining node with the rest of the data.
		joining := map[string]string{"wsrep_cluster_address": "gcomm://" + strings.Join(group[:], ","), "init_file": os.DevNull}
		if i > 0 {
			maps.Copy(node, joining)
		}
		s, err := Start(ctx, Config{Kind: MariaDB, Durable: true, Settings: node, Password: password})
		if err != nil {
			return err
		}
		maps.Copy(s.config.Settings, joining)
		g.Nodes, password = append(g.Nodes, s), s.config.Password
		if err := g.awaitSynced(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Rejoin restarts a node that was killed or stopped, and waits until every node is in step.
func (g *Galera) Rejoin(ctx context.Context, node int) error {
	if err := g.Nodes[node].Restart(ctx); err != nil {
		return err
	}
	return g.awaitSynced(ctx)
}

func (g *Galera) awaitSynced(ctx context.Context) error {
	synced := fmt.Sprintf(`SELECT count(*) = 3 FROM information_schema.global_status WHERE (variable_name, variable_value) IN
		(('wsrep_ready', 'ON'), ('wsrep_local_state_comment', 'Synced'), ('wsrep_cluster_size', '%d'))`, len(g.Nodes))
	for i, node := range g.Nodes {
		if err := node.await(ctx, fmt.Sprintf("node %d to be in step", i), synced); err != nil {
			return err
		}
	}
	return nil
}

// Close ends every node and removes its data.
func (g *Galera) Close() error {
	var err error
	for _, node := range g.Nodes {
		node.Kill()
		err = errors.Join(err, node.Close())
	}
	return err
}
