package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

type pool struct {
	db      *sql.DB
	dialect *dialect.Dialect
	state   *conn.State
	link    *link
}

func newPool(db *sql.DB, d *dialect.Dialect) pool {
	state := conn.StateOf(db)
	return pool{db, d, state, conn.Part[link](state)}
}

// link is what a pool's first statement has shown of its connections.
type link struct {
	seen   sync.Once
	bare   atomic.Bool // see [isBare]
	direct atomic.Bool // see [isDirect]

	asked  sync.Once
	hooked bool // see [pool.hasPgxHooks]
}

func (l *link) see(c *sql.Conn) {
	l.seen.Do(func() {
		_ = c.Raw(func(raw any) error { // a closed connection counts as wrapped
			l.bare.Store(isBare(raw.(driver.Conn)))
			l.direct.Store(isDirect(raw.(driver.Conn)))
			return nil
		})
	})
}

func (p pool) Contextual() bool { return !p.link.bare.Load() && !p.dialect.InProcess }

func (p pool) State() *conn.State { return p.state }

func (p pool) querier() Querier { return p.db }

// Run takes the connection itself. That tells a wait for the pool from a wait
// for the server's answer, and keeps database/sql from sending a write again
// when pgx calls a connection bad after it has sent the statement.
func (p pool) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	c, err := p.take(ctx)
	if err != nil {
		return conn.Result{}, conn.NotSent(err)
	}
	defer release(c.conn)
	return c.Run(ctx, s)
}

func (p pool) Lend(ctx context.Context) (conn.Driver, func(), error) {
	c, err := p.take(ctx)
	return c, func() { release(c.conn) }, err
}

func (p pool) take(ctx context.Context) (single, error) {
	c, err := p.db.Conn(ctx)
	if err == nil {
		p.link.see(c)
	}
	return single{c, p.dialect}, err
}

func (p pool) Begin(ctx context.Context, level sql.IsolationLevel) (conn.Tx, error) {
	return begin(ctx, p.db, p.dialect, level, nil)
}

// poolState returns the state of the pool that has the connection, or nil.
func poolState(p physical) *conn.State {
	if db := p.pool(); db != nil {
		return conn.StateOf(db)
	}
	return nil
}

// release returns c to its pool. That fails only if c is closed already.
func release(c *sql.Conn) { _ = c.Close() }

type single struct {
	conn    *sql.Conn
	dialect *dialect.Dialect
}

func (c single) querier() Querier { return c.conn }

func (c single) PoolState() *conn.State { return poolState(physicalOf(c.conn)) }

func (c single) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	if s.Stores && c.dialect.CancelsStandbyWait {
		standby := watchStandby(physicalOf(c.conn))
		res, err := runToStop(ctx, c.conn, s)
		return res, standby.Check(ctx, markUnsent(c.dialect, res, err))
	}
	res, err := runToStop(ctx, c.conn, s)
	return res, markUnsent(c.dialect, res, err)
}

func (c single) Begin(ctx context.Context, level sql.IsolationLevel) (conn.Tx, error) {
	return begin(ctx, c.conn, c.dialect, level, nil)
}

func markUnsent(d *dialect.Dialect, res conn.Result, err error) error {
	if err != nil && res.Rows == 0 && unsent(d, err) {
		return conn.NotSent(err)
	}
	return err
}

// unsent reports whether err shows that a statement never left the process.
// Arguments that cannot be encoded have no error type, only these messages.
func unsent(d *dialect.Dialect, err error) bool {
	return errors.Is(err, sql.ErrConnDone) ||
		d == dialect.MySQL && errors.Is(err, driver.ErrBadConn) ||
		strings.HasPrefix(err.Error(), "sql: converting argument") ||
		strings.HasPrefix(err.Error(), "failed to encode args")
}

func run(ctx context.Context, q Tx, s conn.Statement) (conn.Result, error) {
	if s.Each == nil {
		res, err := q.ExecContext(ctx, s.SQL, s.Args...)
		if err != nil {
			return conn.Result{}, err
		}
		id, _ := res.LastInsertId() // PostgreSQL has none
		n, err := res.RowsAffected()
		return conn.Result{Rows: n, InsertID: id}, err
	}
	var rows *sql.Rows
	var err error
	querying(q, func() { rows, err = q.QueryContext(ctx, s.SQL, s.Args...) }) //nolint:rowserrcheck,sqlclosecheck // both are done below
	if err != nil {
		return conn.Result{}, err
	}
	defer rows.Close() // Drain has read to the end and checked Err, or failed
	return conn.Drain(panicSafe{rows}, s.Each)
}
