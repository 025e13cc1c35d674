package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/group"
)

const (
	// patience is how long a caller that has given up waits to see its statement stopped. The attempt goes on without it.
	patience = 250 * time.Millisecond
	// dials bounds the attempts to reach one server among several behind an address.
	dials = 8
)

var (
	errElsewhere = errors.New("the connection leads to another server")
	errShared    = errors.New("a proxy shares the server's sessions, so an id may now be another client's")
)

// stop ends the session in the server, and with it its statement and its transaction.
// The caller makes sure that the connection is not used again.
func (l line) stop(ctx context.Context) {
	who, pool := l.identity.Load(), l.pool()
	if who == nil || who.gateway || pool == nil {
		return
	}
	l.killing.Do(func() { briefly(func() { killerOf(pool).kill(ctx, pool, *who) }) })
}

// briefly waits for work for as long as [patience], and then leaves it to go on.
func briefly(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
}

// killer ends the abandoned sessions of one pool. It has at most one connection, beside
// the pool, which may be full of statements that wait for the same row.
type killer struct {
	victims group.Group[string, identity] // by their server
	turn    sync.Mutex

	mu     sync.Mutex
	newest identity // the session with the highest id
}

func killerOf(pool *sql.DB) *killer { return conn.Part[killer](conn.StateOf(pool)) }

// saw takes note of a session of the pool.
func (k *killer) saw(who identity) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if who.id > k.newest.id || who.server != k.newest.server {
		k.newest = who
	}
}

// kill has no error to report: the caller has its own, and knows that the outcome is open.
func (k *killer) kill(ctx context.Context, pool *sql.DB, who identity) {
	ctx, cancel := conn.Cleanup(ctx)
	defer cancel()
	r, batch := k.victims.Submit(ctx, who.server, 1, who)
	if batch == nil {
		_ = r.Wait()
		return
	}
	defer batch.Fail(nil)
	defer func() { _ = recover() }() // a connector of the user's has no caller here to panic in
	k.turn.Lock()
	defer k.turn.Unlock()
	missed := 0
	again := func(err error) bool {
		if errors.Is(err, errElsewhere) {
			missed++
			return missed < dials
		}
		return dialect.Unavailable.Has(err) // the server or the pool may soon have a connection to spare
	}
	_ = conn.Attempts(math.MaxInt).Run(ctx, nil, again, func() error { return k.visit(ctx, pool, batch) })
}

// visit opens a connection, and kills the batch's sessions if it has reached their server.
func (k *killer) visit(ctx context.Context, pool *sql.DB, batch *group.Batch[string, identity]) error {
	side := beside(pool)
	if side == nil {
		return errors.ErrUnsupported
	}
	defer side.Close()
	k.mu.Lock()
	before := k.newest
	k.mu.Unlock()
	c, err := side.Conn(ctx)
	if dialect.CodeOf(err) != (dialect.Code{}) { // the server or the account has no room for another
		c, err = pool.Conn(ctx)
		before = identity{}
	}
	if err != nil {
		return err
	}
	defer release(c)

	var here identity
	var uptime int64
	var mariaDB bool
	if err := c.QueryRowContext(ctx, "SELECT CONNECTION_ID(), "+serverSQL+", VERSION() LIKE '%MariaDB%' LIMIT 1").Scan(&here.id, &here.server, &mariaDB); err != nil {
		return err
	}
	if here.server != batch.Key {
		return errElsewhere
	}
	if err := c.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Uptime'").Scan(new(string), &uptime); err != nil {
		return err
	}
	started := time.Now().Add(-time.Duration(uptime) * time.Second) // to within a second
	if here.server == before.server && here.id <= before.id && before.asked.Sub(started) > time.Second {
		return errShared // a new connection got an old session
	}
	// ProxySQL answers just this text itself, with an id of its own. It stops the statement of a client that goes.
	var announced uint64
	if c.QueryRowContext(ctx, "SELECT CONNECTION_ID()").Scan(&announced) == nil && announced != here.id {
		return errShared
	}
	victims := batch.Send()
	if mariaDB {
		letTablesOpen(ctx, c, victims)
	}
	for _, victim := range victims {
		if started.Sub(victim.Value.asked) < time.Second { // else the server has restarted, and given the id to another
			// In brackets, the id is the server's even to a proxy that has ids of its own. The session may be gone.
			_, _ = c.ExecContext(ctx, "KILL CONNECTION ("+strconv.FormatUint(victim.Value.id, 10)+")")
		}
		victim.Finish(nil)
	}
	return nil
}

// letTablesOpen waits, for about a second at most, until no victim is still to open its tables. If MariaDB kills
// a session as it loads a trigger, it caches a broken copy, which fails writes to that table until FLUSH TABLES.
func letTablesOpen(ctx context.Context, c *sql.Conn, victims []*group.Request[string, identity]) {
	ids := make([]string, len(victims))
	for i, victim := range victims {
		ids[i] = strconv.FormatUint(victim.Value.id, 10)
	}
	query := `SELECT 1 FROM information_schema.PROCESSLIST WHERE ID IN (` + strings.Join(ids, ", ") + `)
	AND LOWER(STATE) IN ('starting', 'init', 'checking permissions', 'init for update', 'opening tables') LIMIT 1`
	found := errors.New("a session is opening its tables")
	_ = conn.Attempts(16).Run(ctx, nil, func(err error) bool { return errors.Is(err, found) }, func() error {
		return cmp.Or(c.QueryRowContext(ctx, query).Scan(new(int)), found)
	})
}
