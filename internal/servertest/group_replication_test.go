//go:build linux

package servertest_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/sqldb"
)

// group is a database in a replication group. Its own pool leads to the first node.
type group struct {
	*servers.Group
	*site
}

func (g group) open(node int, opts ...testdb.Option) *testdb.Pool {
	return g.Open(g.t, append(opts, testdb.Addr(g.Nodes[node].Addr()))...)
}

func (g group) advisoryOn(db *rowlatch.DB, config advisory.Config) *advisory.Locker {
	locker, err := advisory.New(db, config)
	must(g.t, err)
	g.t.Cleanup(func() { _ = locker.Close() })
	return locker
}

func (g group) leasesOn(db *rowlatch.DB) *lease.Locker {
	locker := g.leases(db)
	g.t.Cleanup(func() { _ = locker.Close() })
	return locker
}

func consistency(level string) testdb.Option {
	return testdb.Param("group_replication_consistency", level)
}

// TestGroupReplication shares one group, whose only primary is its first node between the tests.
func TestGroupReplication(t *testing.T) {
	servers.Need(t, servers.MySQL)
	// However slow the machine, nobody is expelled.
	nodes, err := servers.StartGroup(t.Context(), map[string]string{"group_replication_member_expel_timeout": "3600", "replica_parallel_workers": "1"})
	must(t, err)
	t.Cleanup(func() { must(t, nodes.Close()) })
	t.Setenv(servers.MySQL.EnvVar(), nodes.Nodes[0].DSN())
	db := testdb.New(t, "mysql/sql")
	create(t, db)

	for _, test := range []struct {
		name string
		run  func(group, *testing.T)
	}{
		{"settings", group.settings}, {"read-only", group.readOnly}, {"switchover", group.switchover}, {"backlog", group.backlog}, {"minority", group.minority},
		{"change of mode", group.changeOfMode}, {"contention", group.contention}, {"savepoints", group.savepoints}, {"DDL", group.ddl},
		{"refusals", group.refusals},
	} {
		t.Run(test.name, func(t *testing.T) {
			g := group{nodes, &site{db, t, db.DB, db.SQL}}
			g.reset()
			must(t, g.AwaitApplied(t.Context()))
			test.run(g, t)
		})
		must(t, nodes.Rejoin(t.Context()))
		must(t, nodes.SetPrimary(t.Context(), 0))
	}
}

func (g group) settings(t *testing.T) {
	with := func(option testdb.Option) *site {
		pool := g.open(0, option)
		return &site{g.Target, t, pool.DB, pool.SQL}
	}
	runAll(g.site, nil, "")
	runAll(with(consistency("EVENTUAL")), everything, "group_replication_consistency=BEFORE_ON_PRIMARY_FAILOVER")
	runAll(with(testdb.Param("sql_log_bin", "0")), everything, "sql_log_bin=1")
}

// readOnly has a pool whose new connections lead to the same read-only server. Its session, and any USE in it, must stay.
func (g group) readOnly(t *testing.T) {
	pool := g.open(1, testdb.Size(1))
	var ids [3]int64
	for i := range ids {
		must(t, pool.SQL.QueryRowContext(t.Context(), "SELECT CONNECTION_ID()").Scan(&ids[i]))
		if accounts.Update(t.Context(), pool.DB, -1, rowlatch.Add("balance", 1)) == nil {
			t.Error("a secondary took a write")
		}
	}
	must(t, same("the session", ids[2], ids[0]))
}

func (g group) switchover(t *testing.T) {
	var members primary
	for _, node := range g.Nodes {
		config, err := mysql.ParseDSN(g.DSNWith(t, testdb.Addr(node.Addr())))
		must(t, err)
		member, err := mysql.NewConnector(config)
		must(t, err)
		members = append(members, member)
	}
	pool := sql.OpenDB(members)
	defer pool.Close()
	pool.SetMaxIdleConns(20)
	db := sqldb.Wrap(pool, rowlatch.MySQL)
	add := func(db *rowlatch.DB) error { return accounts.Update(t.Context(), db, -1, rowlatch.Add("balance", 1)) }

	// Left to itself, the pool would use its idle connections to the old primary for ever.
	var idle []*sql.Conn
	for range 10 {
		c, err := pool.Conn(t.Context())
		must(t, err)
		must(t, add(sqldb.Wrap(c, rowlatch.MySQL)))
		idle = append(idle, c)
	}
	for _, c := range idle {
		must(t, c.Close())
	}
	must(t, g.SetPrimary(t.Context(), 1))
	if err := add(db); err == nil || errors.Is(err, rowlatch.ErrUnknownOutcome) {
		t.Errorf("a write on the old primary gave %v", err)
	}
	testdb.Eventually(t, "a write on the new primary", func() bool { return add(db) == nil })
	named := g.advisoryOn(db, advisory.Config{CheckInterval: 20 * time.Millisecond})
	held, err := named.Lock(t.Context(), "job")
	must(t, err)

	// A leader and an advisory holder meet the next switchover.
	leases, err := lease.New(db, lease.Config{TTL: 3 * time.Second})
	must(t, err)
	defer leases.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 2*testdb.Patience)
	defer cancel()
	switched := false
	must(t, leases.Lead(ctx, "job", func(ctx context.Context, lock *lease.Lock) error {
		if !switched {
			must(t, g.SetPrimary(t.Context(), 2))
			switched = true
		}
		// Only a renewal or a grant on the new primary lets this outlast the TTL.
		for since := time.Now(); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			if time.Since(since) > 3*time.Second && accounts.Update(ctx, db, -2, rowlatch.Set("note", "led"), lock.Guard()) == nil {
				return nil
			}
		}
		return ctx.Err()
	}))
	testdb.Eventually(t, "the advisory lock to be lost", func() bool { return held.Context().Err() != nil })
	must(t, g.AwaitApplied(t.Context()))
	must(t, errors.Join(g.has(1, "id = -1 AND balance = 111")(), g.has(1, "note = 'led'")()))
}

// dam stops a node's one applier at a write to a table, until release is first called.
func (g group) dam(node int, table string) (release func()) {
	ctx := g.t.Context()
	c, err := g.open(node, consistency("EVENTUAL")).SQL.Conn(ctx)
	must(g.t, err)
	_, err = c.ExecContext(ctx, "LOCK TABLES "+table+" READ")
	must(g.t, err)
	g.Exec(g.t, "INSERT INTO "+table+" VALUES (1)")
	return sync.OnceFunc(func() {
		_, err := c.ExecContext(ctx, "UNLOCK TABLES")
		must(g.t, errors.Join(err, c.Close()))
	})
}

// backlog has a new primary take over before it has applied the replacement of a lease's holder.
// It first applies what it had when the switchover began, and meanwhile the old one goes on taking writes.
func (g group) backlog(t *testing.T) {
	ctx := t.Context()
	g.Exec(t, "CREATE TABLE old_dam (id BIGINT PRIMARY KEY)")
	g.Exec(t, "CREATE TABLE new_dam (id BIGINT PRIMARY KEY)")
	levels := []string{"EVENTUAL", "BEFORE_ON_PRIMARY_FAILOVER", "'BEFORE'", "AFTER"}
	first, second, replaced := g.leasesOn(g.DB), g.leasesOn(g.DB), map[string]*lease.Lock{}
	for _, level := range levels {
		lock, err := first.TryLock(ctx, level, lease.TTL(time.Hour))
		must(t, err)
		replaced[level] = lock
	}
	must(t, g.AwaitApplied(ctx))

	const next = 1
	var calls sync.WaitGroup
	defer calls.Wait()
	finishOld := g.dam(next, "old_dam")
	defer finishOld()
	calls.Go(func() {
		if err := g.SetPrimary(ctx, next); err != nil {
			t.Error(err)
		}
	})
	testdb.Eventually(t, "the switchover to begin", func() bool {
		return g.Int(t, "SELECT count(*) FROM performance_schema.replication_group_members WHERE member_role = 'PRIMARY' AND member_port = ?", g.Nodes[next].Port()) == 1
	})
	time.Sleep(500 * time.Millisecond) // for the next primary to note what it has to apply

	catchUp := g.dam(next, "new_dam")
	defer catchUp()
	g.Exec(t, "UPDATE rowlatch_leases SET expires_at = 0")
	for _, level := range levels {
		for _, name := range []string{level, "new " + level} {
			_, err := second.TryLock(ctx, name, lease.TTL(time.Hour))
			must(t, err)
		}
	}
	g.Exec(t, "UPDATE accounts SET balance = 500 WHERE id = -2")
	finishOld()
	soon, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if _, err := g.Primary(soon, 0); err != nil {
		t.Log("the next primary was slow to begin, and so waits for its whole backlog")
		catchUp()
		_, err = g.Primary(ctx, 0)
		must(t, err)
	}

	for _, level := range levels {
		db := g.open(next, consistency(level)).DB
		leases := g.leasesOn(db)
		try := func(what string, want error, call func() error) {
			if level == "EVENTUAL" {
				want = errors.ErrUnsupported
			}
			calls.Go(func() {
				if err := call(); !errors.Is(err, want) {
					t.Errorf("under %s, %s gave %v, expected %v", level, what, err, want)
				}
			})
		}
		try("a replaced holder's write", rowlatch.ErrLockLost, func() error {
			return accounts.Update(ctx, db, -1, rowlatch.Add("balance", 1), replaced[level].Guard())
		})
		try("a withdrawal of what was paid in", nil, func() error {
			return accounts.Update(ctx, db, -2, rowlatch.Add("balance", -101), rowlatch.AtLeast("balance", 101))
		})
		try("a second grant", rowlatch.ErrLocked, func() error {
			for {
				// A locker gives a statement up after some seconds, which a slow machine can take.
				if _, err := leases.TryLock(ctx, "new "+level); !errors.Is(err, context.DeadlineExceeded) {
					return err
				}
			}
		})
	}
	time.Sleep(time.Second) // for a wrong answer to come
	catchUp()
	calls.Wait()
	must(t, g.AwaitApplied(ctx))
	must(t, errors.Join(g.has(1, "id = -1 AND balance = 100")(), g.has(1, "id = -2 AND balance = 197")()))
}

// minority cuts the primary off. It cannot know that the others have not elected another, and stays writable.
func (g group) minority(t *testing.T) {
	db := g.open(0, testdb.Param("autocommit", "0")).DB
	named := g.advisoryOn(db, advisory.Config{SessionTimeout: 9 * time.Second})
	held, err := named.Lock(t.Context(), "job")
	must(t, err)
	time.Sleep(1500 * time.Millisecond) // so that it is not the first check that notices
	for _, node := range g.Nodes[1:] {
		defer node.Pause()()
	}
	testdb.Eventually(t, "the advisory lock to be lost", func() bool { return held.Context().Err() != nil })

	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if _, err := g.advisoryOn(g.open(0).DB, advisory.Config{}).TryLock(ctx, "other"); err == nil {
		t.Error("a primary without a majority granted an advisory lock")
	}
}

// says returns nil if err is a refusal with those words.
func says(words string, err error) error {
	if errors.Is(err, errors.ErrUnsupported) && strings.Contains(err.Error(), words) {
		return nil
	}
	return errors.Join(errors.New("expected a refusal that says "+words), err)
}
