package sqldb

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// A server that is no longer the primary leaves its sessions open, and a pool would use them for ever.
// So once it has refused a write, the connections that the pool then had to it are closed as they come up.

// demotion is a pool's last such refusal.
type demotion struct{ last atomic.Pointer[refusal] }

type refusal struct {
	server string
	at     time.Time
}

// noteDemotion tells the connection's pool if err says that the server takes no writes.
func (l line) noteDemotion(err error) {
	if err == nil || !dialect.Demoted.Has(err) {
		return
	}
	if state, who := poolState(l.physical), l.identity.Load(); state != nil && who != nil {
		conn.Part[demotion](state).last.Store(&refusal{who.server, time.Now()})
	}
}

// shed closes c, and reports true, if its server has refused a write since it was first used.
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
