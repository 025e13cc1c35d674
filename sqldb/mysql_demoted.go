package sqldb

import (
	"context"
	"database/sql"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// A server that is no longer the primary leaves its sessions open, and a pool would use them for ever. So once it
// has refused a write, and new connections lead elsewhere, those that the pool then had to it are closed as they come up.

// demotion is a pool's last such refusal.
type demotion struct {
	last   atomic.Pointer[refusal]
	looked atomic.Pointer[time.Time] // when it last dialled to find out
}

type refusal struct {
	server string
	at     time.Time
}

// lookEvery spares a server that is merely read-only a new connection for each write.
const lookEvery = 500 * time.Millisecond

// noteDemotion tells the connection's pool if err says that the server takes no writes, and it has been replaced.
func (l line) noteDemotion(err error) {
	if err == nil || !dialect.Demoted.Has(err) {
		return
	}
	pool, who, now := l.pool(), l.identity.Load(), time.Now()
	if pool == nil || who == nil || who.gateway {
		return
	}
	d := conn.Part[demotion](conn.StateOf(pool))
	if looked := d.looked.Load(); looked != nil && now.Sub(*looked) < lookEvery || !d.looked.CompareAndSwap(looked, &now) {
		return
	}
	briefly(func() {
		if leadsElsewhere(pool, who.server) {
			d.last.Store(&refusal{who.server, time.Now()})
		}
	})
}

// leadsElsewhere reports whether a new connection of pool reaches another server than the one given.
func leadsElsewhere(pool *sql.DB, server string) bool {
	defer func() { _ = recover() }() // a connector of the user's has no caller here to panic in
	side := beside(pool)
	if side == nil {
		return false
	}
	defer side.Close()
	ctx, cancel := conn.Cleanup(context.Background())
	defer cancel()
	var reached string
	return side.QueryRowContext(ctx, "SELECT "+serverSQL+" LIMIT 1").Scan(&reached) == nil && reached != server
}

// shed closes c, and reports true, if its server has been replaced since it was first used.
func (p mysqlPool) shed(c single) bool {
	last := conn.Part[demotion](p.state).last.Load()
	if last == nil {
		return false
	}
	who := lineAt(physicalOf(c.conn)).identity.Load()
	if who == nil || who.server != last.server || who.asked.After(last.at) {
		return false
	}
	discard(c.conn)
	return true
}

// take is [pool.take], without the connections to a demoted server.
func (p mysqlPool) take(ctx context.Context) (single, error) {
	for {
		if c, err := p.pool.take(ctx); err != nil || !p.shed(c) {
			return c, err
		}
	}
}
