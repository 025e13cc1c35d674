package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/internal/prune"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/usercode"
)

const (
	defaultConns = 3
	maxConns     = 10_000
	maxOwner     = 255
	// closeGrace is how long Close lets abandoned requests be undone, unless more are waiting their turn.
	closeGrace = 2 * time.Second
)

// Config configures a [Store]. Its zero value is good.
type Config struct {
	Schema   string
	Owner    string
	MaxConns int
	NoPrune  bool
	Logger   *slog.Logger
}

// Store is the leases of one database. It has connections and goroutines only
// while it is in use or pinned, so one that is dropped without Close leaks nothing.
type Store struct {
	Owner     string // the name that it gives its holders and waiters
	MayListen bool   // it has left one of [Config.MaxConns] for notifications
	// OnDue, if it is set before the first request, is told the id of a ticket of this store's when
	// another caller's attempt finds that a slot of a semaphore is due to it. It must not block.
	OnDue func(id []byte)

	tables
	db        *conn.Handle
	log       *slog.Logger
	scheduler *scheduler
	idPrefix  []byte // of its tickets

	ctx    context.Context // ends at Close
	cancel context.CancelCauseFunc

	sweeper   *sweeper        // nil under [Config.NoPrune]
	sweeping  context.Context // ends soon after Close is called
	stopSweep context.CancelFunc

	mu       sync.Mutex
	closed   bool
	cleaning sync.WaitGroup
}

// New returns a store on db, which must be a pool. It does no I/O.
func New(db *conn.Handle, c Config) (*Store, error) {
	if err := db.Err(); err != nil {
		return nil, err
	}
	d := db.Dialect()
	switch {
	case db.Pool() == nil:
		return nil, errors.New("rowlatch: leases need a pool, not a single connection or a transaction")
	case c.MaxConns < 0 || c.MaxConns > maxConns:
		return nil, fmt.Errorf("rowlatch: Config.MaxConns is %d, and must be from 0 to %d", c.MaxConns, maxConns)
	case len(c.Owner) > maxOwner:
		return nil, fmt.Errorf("rowlatch: Config.Owner has %d bytes, and the limit is %d", len(c.Owner), maxOwner)
	}
	if err := d.CheckName(c.Schema); c.Schema != "" && err != nil {
		return nil, errs.Wrap("Config.Schema", err)
	}
	s := &Store{
		tables: tables{
			backend: dialect.Pick(d, &postgres, &mysql, &sqlite),
			dialect: d,
			schema:  c.Schema,
			now:     "(SELECT " + d.Clock + ")",
			leases:  d.Quote(c.Schema, schema.LeasesTable),
			waiters: d.Quote(c.Schema, schema.LeaseWaitersTable),
			guards:  d.Quote(c.Schema, schema.LeaseGuardsTable),
			ticks:   d.Quote(c.Schema, schema.TicksTable),
		},
		db:       db,
		idPrefix: newID()[:8],
		Owner:    cmp.Or(c.Owner, hold.DefaultOwner()),
		log:      usercode.Logger(c.Logger),
	}
	if s.keyed = []string{s.leases}; s.guardTable {
		s.keyed = append(s.keyed, s.guards)
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.sweeping, s.stopSweep = context.WithCancel(s.ctx)
	if !c.NoPrune {
		s.sweeper = prune.StateOf[sweeper](db, c.Schema, schema.LeasesTable)
	}

	conns := cmp.Or(c.MaxConns, defaultConns)
	if budget := db.Pool().Budget(); budget > 0 {
		conns = min(conns, max(budget/2, 1))
	}
	if s.MayListen = d.Notifications && conns > 1; s.MayListen {
		conns--
	}
	if !d.RowLocks {
		conns = 1 // there is one writer at a time
	}
	s.scheduler = newScheduler(s, conns)
	return s, nil
}

// Close fails what is pending and gives up the connections. It releases no lease.
func (s *Store) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	defer time.AfterFunc(prune.Linger, s.stopSweep).Stop()
	var grace sync.WaitGroup
	grace.Go(func() {
		for conn.Sleep(s.ctx, closeGrace) == nil && s.Backlogged(closeGrace) {
		}
		s.cancel(errs.ErrClosed)
	})
	s.cleaning.Wait()
	s.cancel(errs.ErrClosed)
	grace.Wait()
	s.scheduler.conns.Close()
}

// inBackground runs fn, which Close waits for, unless the store is closed.
func (s *Store) inBackground(fn func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.cleaning.Go(fn)
	}
	return !s.closed
}

// Pin keeps one connection open until unpin is called, once, so that a renewal
// does not have to wait for the pool.
func (s *Store) Pin() (unpin func()) { return s.scheduler.conns.Pin() }
