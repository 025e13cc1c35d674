package faults

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/harness/faults/worker"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

// topology is the servers of one run, all started for it. One of server, pair, cluster and group is set.
type topology struct {
	kind    servers.Kind
	server  *servers.Server
	pair    *servers.Pair
	cluster *servers.Galera
	group   *group
	pooler  *servers.Server
	redis   *servers.Server
	closers []func() error
}

// lockInfo makes MariaDB list its named locks, as MySQL does by default.
const lockInfo = "metadata_lock_info"

func (t *topology) startServer(ctx context.Context, config servers.Config) (*servers.Server, error) {
	s, err := servers.Start(ctx, config)
	if err == nil {
		t.closers = append(t.closers, s.Close)
	}
	return s, err
}

func single(kind servers.Kind) func(context.Context, *topology) error {
	return func(ctx context.Context, t *topology) (err error) {
		config := servers.Config{Kind: kind, Durable: true}
		if kind == servers.MariaDB {
			config.Settings = map[string]string{"plugin_load_add": lockInfo}
		}
		t.kind = kind
		t.server, err = t.startServer(ctx, config)
		return err
	}
}

func pooled(ctx context.Context, t *topology) (err error) {
	if err := single(servers.Postgres)(ctx, t); err != nil {
		return err
	}
	t.pooler, err = t.startServer(ctx, servers.Config{Kind: servers.PgBouncer, Upstream: t.server})
	return err
}

func withRedis(ctx context.Context, t *topology) (err error) {
	if err := single(servers.Postgres)(ctx, t); err != nil {
		return err
	}
	t.redis, err = t.startServer(ctx, servers.Config{Kind: servers.Redis})
	return err
}

func replicated(synchronous bool) func(context.Context, *topology) error {
	return func(ctx context.Context, t *topology) (err error) {
		t.kind = servers.Postgres
		if t.pair, err = servers.StartPair(ctx, synchronous); err == nil {
			t.closers = append(t.closers, t.pair.Close)
		}
		return err
	}
}

func galera(syncWait string) func(context.Context, *topology) error {
	return func(ctx context.Context, t *topology) (err error) {
		t.kind = servers.MariaDB
		if t.cluster, err = servers.StartGalera(ctx, map[string]string{"wsrep_sync_wait": syncWait, "plugin_load_add": lockInfo}); err == nil {
			t.closers = append(t.closers, t.cluster.Close)
		}
		return err
	}
}

// primaries returns the servers that take writes.
func (t *topology) primaries() []*servers.Server {
	switch {
	case t.cluster != nil:
		return t.cluster.Nodes
	case t.group != nil && t.group.switched:
		return t.group.Nodes
	case t.group != nil:
		return t.group.Nodes[t.group.primary : t.group.primary+1]
	case t.pair != nil:
		return []*servers.Server{t.pair.Primary}
	}
	return []*servers.Server{t.server}
}

// nodes returns the servers that workers may be connected to.
func (t *topology) nodes() []*servers.Server {
	if t.group != nil {
		return t.group.Nodes
	}
	return t.primaries()
}

// entry returns the server to which a worker's link leads.
func (t *topology) entry(index int) *servers.Server {
	if t.pooler != nil {
		return t.pooler
	}
	primaries := t.primaries()
	return primaries[index%len(primaries)]
}

// access says how a worker connects through its link. PostgreSQL gets both adapters at once.
func (t *topology) access(c *worker.Config, link string) {
	s := t.entry(c.Index)
	c.DSN = strings.Replace(s.DSN(), s.Addr(), link, 1)
	if t.pooler != nil {
		c.DSN += "&default_query_exec_mode=cache_describe"
	}
	if t.group != nil && !t.group.several {
		for _, node := range t.group.Nodes {
			c.Members = append(c.Members, node.Addr())
		}
	}
	if c.Params != "" {
		c.DSN += "&" + c.Params
	}
	switch {
	case t.kind != servers.Postgres:
		c.Adapter = worker.SQLMySQL
	case c.Adapter != "":
	case (uint64(c.Index)+c.Seed)%2 == 0:
		c.Adapter = worker.Pgx
	default:
		c.Adapter = worker.SQLPgx
	}
}

func (t *topology) dialect() rowlatch.Dialect {
	if t.kind == servers.Postgres {
		return rowlatch.Postgres
	}
	return rowlatch.MySQL
}

// admin calls fn with a pool of its own that goes straight to s.
func (t *topology) admin(s *servers.Server, fn func(*sql.DB) error) error {
	driver, dsn := "pgx", s.DSN()
	if t.kind != servers.Postgres {
		driver = "mysql"
	}
	db, err := sql.Open(driver, dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	return fn(db)
}

// eachNode is admin for one node after another.
func (t *topology) eachNode(fn func(*sql.DB) error) error {
	for _, s := range t.nodes() {
		if err := t.admin(s, fn); err != nil {
			return err
		}
	}
	return nil
}

func (t *topology) close() error {
	var err error
	for _, closer := range slices.Backward(t.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
