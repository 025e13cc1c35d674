// Package dedicated keeps a locker's own connections. It opens them as the pool
// would and within the pool's budget, checks the server behind them, rechecks them
// while they are kept, and retires them when they are idle.
//
// Such a connection carries settings and locks, so it never goes back to a pool.
package dedicated

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// ErrNoRoom means that one more connection would starve the user's pool.
var ErrNoRoom = errors.New("rowlatch: the pool is too small")

// Conn is a dedicated connection, for one goroutine at a time.
type Conn struct {
	*conn.Handle
	Session conn.Session // nil if the handle is the pool's own
	budget  *budget
}

// Open returns a connection on db's pool, which the caller must close. It never
// takes the pool's last connection, and a spare one, which the caller can do
// without, leaves half of the pool alone. Either fails with [ErrNoRoom].
func Open(ctx context.Context, db *conn.Handle, spare bool) (*Conn, error) {
	size := db.Pool().Budget()
	if size == 1 && db.Dialect().InProcess {
		return &Conn{Handle: db}, nil // the only connection may be all there is of an in-memory database
	}
	c := &Conn{budget: conn.Part[budget](db.Pool().Source())}
	err := c.budget.charge(size, spare)
	if err != nil {
		return nil, err
	}
	defer func() {
		if c.Session == nil { // also if one of the pool's hooks panics
			c.budget.used.Add(-1)
		}
	}()
	if c.Handle, c.Session, err = conn.Dedicate(ctx, db, spare); err != nil {
		return nil, err
	}
	return c, nil
}

// Close destroys the connection, and with it the session's locks. Call it once.
func (c *Conn) Close() {
	if c.Session != nil {
		defer c.budget.used.Add(-1)
		c.Session.Destroy()
	}
}

// Pooled reports whether a pooler stands between a PostgreSQL session and the
// server: a pooler announces a process id of its own making. If the driver does
// not tell the id, it returns [errors.ErrUnsupported].
func (c *Conn) Pooled(ctx context.Context) (bool, error) {
	announced, ok := c.Session.BackendPID()
	if !ok {
		return false, errors.ErrUnsupported
	}
	// With no rows to read, pgx prepares nothing, which a pooler might not support.
	same, err := c.Read(ctx, stmt.Text("SELECT 1 WHERE pg_backend_pid() = "+strconv.FormatUint(uint64(announced), 10)), nil)
	return err == nil && same == 0, err
}

// CheckPrimary makes sure that the server is the only one that takes writes, since a
// lock on any other excludes nobody. If not, it returns the error for that case.
// It refuses a relative or a session whose locks are not to be trusted with an error for [dialect.IsUnfit].
func (c *Conn) CheckPrimary(ctx context.Context, errReadOnly, errMultiPrimary error) error {
	server, err := c.ServerNow(ctx)
	switch {
	case err != nil:
		return err
	case server.CheckLocks() != nil:
		return server.CheckLocks()
	case server.MultiPrimary:
		return errMultiPrimary
	}
	readOnly := true // unless the server says otherwise
	switch _, err := c.Read(ctx, stmt.Text("SELECT "+c.Dialect().ReadOnly), conn.Into(&readOnly)); {
	case err != nil:
		return err
	case readOnly:
		return errReadOnly
	case server.GroupConsistency != "":
		return c.checkWithGroup(ctx, server.GroupConsistency, errReadOnly, errMultiPrimary)
	}
	return nil
}

// budget counts the dedicated connections of one pool, across all its lockers.
type budget struct {
	mu   sync.Mutex // held to add one
	used atomic.Int64
}

// charge counts one more against a pool of the given size, which is 0 if they do not count.
func (b *budget) charge(size int, spare bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if used := int(b.used.Load()); size > 0 && (used >= size-1 || spare && used >= size/2) {
		return fmt.Errorf("%w: lockers have %d of its %d connections, and another would leave too few for queries; "+
			"raise SetMaxOpenConns, or the MaxConns of a pgx pool under it, or give the locker a pool of its own", ErrNoRoom, used, size)
	}
	b.used.Add(1)
	return nil
}
