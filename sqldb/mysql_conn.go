package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
)

var errInTransaction = errors.New("the connection is in a transaction: wrap a *sql.Tx, or use the handle that InTx passes")

// mysqlConn is a MySQL connection for the length of one statement or transaction.
type mysqlConn struct {
	line
	conn   *sql.Conn
	pooled bool        // it was taken from a pool for this use, and goes back after it
	cached driver.Conn // set if the line's cache may be used
	manual bool        // a statement outside a transaction must be followed by COMMIT

	restore atomic.Pointer[string] // a statement that is to follow its transaction

	over   atomic.Bool // its use has ended, or it has been given up
	ending atomic.Bool // its transaction takes no more statements
}

// claim makes c ready for a statement that commits by itself, or for BEGIN.
func claim(ctx context.Context, c *sql.Conn, pooled bool) (m *mysqlConn, err error) {
	m = &mysqlConn{conn: c, pooled: pooled}
	if m.line, err = lineAt(physicalOf(c)).identify(ctx, c); err != nil {
		return nil, err
	}
	who := m.identity.Load()
	status, known := m.status()
	if known && status&statusInTransaction != 0 { // an error brings no flags, so these may be old
		if _, err := c.ExecContext(ctx, m.nothing()); err != nil {
			return nil, err
		}
		status, _ = m.status()
	}
	m.manual = known && status&statusAutocommit == 0 || !known && !who.autocommit
	unasked := m.manual || who.chains // transactions begin without BEGIN
	switch {
	case known && status&statusInTransaction == 0, !known && !unasked:
		return m, nil
	case pooled && unasked:
		// The last borrower has left one open, with its snapshot. BEGIN would commit it too.
		_, err = c.ExecContext(ctx, dialect.EndTx("COMMIT", m.gateway()))
		return m, err
	case known:
		return nil, errInTransaction
	}
	m.identity.Store(nil) // its user may change the settings, and try again
	return nil, errs.Unsupported("with autocommit off or a completion_type, the connection may be in a transaction: wrap its pool or a *sql.Tx")
}

func (m *mysqlConn) status() (flags uint64, known bool) {
	_ = m.conn.Raw(func(raw any) error { // a closed connection fails its next statement
		flags, known = statusOf(raw.(driver.Conn))
		return nil
	})
	return flags, known
}

// Run runs s outside a transaction.
func (m *mysqlConn) Run(ctx context.Context, s conn.Statement) (res conn.Result, err error) {
	open := m.manual
	defer func() {
		if open {
			m.reset(ctx)
		}
	}()
	res, err = m.send(ctx, m.conn, s)
	if err == nil && open {
		_, err = m.conn.ExecContext(ctx, dialect.EndTx("COMMIT", m.gateway()))
		open = err != nil
	}
	m.stopIfLost(ctx, m.conn, err)
	if res.Rows > 0 && errors.Is(err, driver.ErrBadConn) {
		return res, errors.New(err.Error()) // its rows have been read, so it must not be run again
	}
	return res, markUnsent(dialect.MySQL, res, err)
}

// reset ends a transaction that the session has begun unasked.
func (m *mysqlConn) reset(ctx context.Context) {
	m.tidy(ctx, dialect.EndTx("ROLLBACK", m.gateway()))
}

// tidy runs a statement without which the connection is not fit to be used again.
func (m *mysqlConn) tidy(ctx context.Context, statement string) {
	ctx, cancel := conn.Cleanup(ctx)
	defer cancel()
	if _, err := m.conn.ExecContext(ctx, statement); err != nil {
		discard(m.conn)
	}
}

// send runs s as a cached statement if it can, and else through q.
func (m *mysqlConn) send(ctx context.Context, q Tx, s conn.Statement) (res conn.Result, err error) {
	defer func() { m.noteDemotion(err) }()
	s = m.unprepared(s)
	if key, ok := keyOf(s); ok && m.cached != nil {
		if res, err = m.runCached(ctx, key, s); !dialect.TooManyPrepared.Has(err) {
			return res, err
		}
		m.makeRoom(ctx)
	}
	return run(ctx, q, s)
}

// end sends COMMIT or ROLLBACK through finish, and gives the connection back. m is nil on other servers.
func (m *mysqlConn) end(ctx context.Context, finish func() error) error {
	if m == nil {
		return finish()
	}
	m.ending.Store(true)
	err := finish()
	m.noteDemotion(err)
	switch {
	case m.over.Swap(true):
		discard(m.conn)
	case err != nil && dialect.CodeOf(err) == dialect.Code{} && m.lost(ctx, m.conn):
		m.stop(ctx)
	case m.identity.Load().chains:
		m.reset(ctx)
	}
	if restore := m.restore.Load(); restore != nil {
		m.tidy(ctx, *restore)
	}
	if m.pooled {
		release(m.conn)
	}
	return err
}

// giveUpSoon kills the session unless its transaction has ended in a second. Its COMMIT may be
// blocked, or its ROLLBACK may wait for a statement that was given another context.
func (m *mysqlConn) giveUpSoon(ctx context.Context) {
	if m == nil {
		return
	}
	time.AfterFunc(time.Second, func() {
		if !m.over.Swap(true) {
			m.stop(ctx)
		}
	})
}

// Restore is for MySQL, since no other server has a [dialect.Dialect.UnboundTx].
func (t transaction) Restore(statement string) { t.on.restore.Store(&statement) }

// mysqlTx is a transaction that we began on MySQL.
type mysqlTx struct{ transaction }

// begin begins a transaction, whose end gives the connection back.
func (m *mysqlConn) begin(ctx context.Context, level sql.IsolationLevel) (conn.Tx, error) {
	tx, err := begin(ctx, m.conn, dialect.MySQL, level, m)
	if err != nil {
		return nil, err
	}
	return mysqlTx{tx.(transaction)}, nil
}

func (t mysqlTx) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	if res, ran, err := t.on.aside(ctx, s); ran {
		return res, err
	}
	return t.on.send(ctx, t.tx, s) // if it is abandoned, the rollback finds the connection lost
}
