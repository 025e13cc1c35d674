package store

import (
	"context"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dedicated"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// backend is what differs between dialects. Each has a file of its own.
type backend struct {
	// setUp, if set, prepares a connection. ping, if set, keeps it from being dropped as idle.
	setUp func(*session, context.Context, *dedicated.Conn) error
	ping  string
	// transact runs a function once, in a durable READ COMMITTED transaction. A process
	// that freezes inside one keeps rows locked, so a server drops it after five seconds.
	transact func(*session, context.Context, conn.TxFunc) error

	// change runs renewals, or releases, of different rows. join takes or refreshes places in line.
	change func(*session, context.Context, []*op) error
	join   func(*session, context.Context, []place) error
	// takePlain and prunePlain, if set, are faster ways for the names that have one slot.
	// takePlain returns the attempts whose names turn out to have several.
	takePlain  func(*session, context.Context, []*take) ([]*take, error)
	prunePlain func(*session, context.Context, *pruning) error
	// grantAtOnce, if set, grants all of some attempts for different plain names in one statement, or none.
	// Either all or none of them replace a holder. created are the rows that the transaction has just made.
	grantAtOnce func(c *session, ctx context.Context, db *conn.Handle, takes []*take, created []Key) (bool, error)
	// guard writes the condition of a [Guard].
	guard func(*Guard, *stmt.Builder)

	// guardTable is set if guards read a copy of each holder, in a table of its own.
	guardTable bool
	// steadyClock is set if the clock stands still within a statement, so that reading it once needs no subquery.
	steadyClock bool
	// takeWeight is added to the weight of an attempt, and pruneSpan is how many names one step of Prune covers.
	takeWeight, pruneSpan int

	// locks ends a SELECT with each kind of access, and byKey follows a table in it.
	locks [lockHolder + 1]string
	byKey string
	// deleteFrom begins the DELETE from a table %s, as l. insert and insertEnd surround an
	// INSERT that leaves existing rows alone. overwrite follows one that does not, whose
	// key ends in {key}, and proposed is the value that it offers for a {column}.
	deleteFrom, insert, insertEnd, overwrite, proposed string
}

// session is one of the store's connections.
type session struct {
	tables
	db    *conn.Handle
	owner []byte
	wake  func(id []byte) // see [Store.OnDue]
	// needsTx is set if a lone statement would run above READ COMMITTED, where it
	// could fail a serializable transaction that has read the lease in a guard.
	needsTx  bool
	volatile bool              // see [dialect.Server.Volatile]
	front    int               // how many waiters of a wide semaphore it expects to need
	broken   error             // why a rollback failed
	used     time.Time         // when its last batch ended
	filled   map[string]string // PostgreSQL statements, by their templates
}

// open refuses a server on which leases cannot work.
func (c *session) open(ctx context.Context, d *dedicated.Conn) error {
	if c.db = d.Handle; c.setUp == nil {
		return nil
	}
	if err := d.CheckPrimary(ctx, errStandby, errCluster); err != nil {
		return err
	}
	return c.setUp(c, ctx, d)
}

// checkSolePrimary refuses a server whose group has been given several primaries since c was opened.
func (c *session) checkSolePrimary(ctx context.Context) error {
	if !c.volatile {
		return nil
	}
	server, err := c.db.ServerNow(ctx)
	if err == nil && server.MultiPrimary {
		return errCluster
	}
	return err
}

func (c *session) exec(ctx context.Context, text string) error {
	return c.db.Exec(ctx, stmt.Text(text))
}

// write runs one statement as a READ COMMITTED transaction.
func (c *session) write(ctx context.Context, q stmt.Query, each func(conn.Row) error) error {
	run := func(ctx context.Context, db *conn.Handle) error {
		_, err := db.Write(ctx, q, each)
		return err
	}
	if c.needsTx {
		return c.transact(c, ctx, run)
	}
	return run(ctx, c.db)
}
