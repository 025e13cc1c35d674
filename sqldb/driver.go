package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"reflect"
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
	cache   *cache // nil except on MySQL
	link    *link
}

func newPool(db *sql.DB, d *dialect.Dialect, o options) pool {
	p := pool{db: db, dialect: d, state: conn.StateOf(db)}
	p.link = conn.Part[link](p.state)
	if d == dialect.MySQL && !o.noCache {
		p.cache = conn.Part[cacheRef](p.state).get(db)
	}
	return p
}

// link is what a pool's first statement has shown of its connections.
type link struct {
	seen sync.Once
	// bare is set if they are go-sql-driver's own, with no wrapper that could send USE for a caller.
	bare atomic.Bool
}

func (l *link) see(c *sql.Conn) {
	l.seen.Do(func() {
		_ = c.Raw(func(raw any) error { // a closed connection counts as wrapped
			l.bare.Store(reflect.Indirect(reflect.ValueOf(raw)).Type().PkgPath() == "github.com/go-sql-driver/mysql")
			return nil
		})
	})
}

func (p pool) Contextual() bool { return !p.link.bare.Load() && !p.dialect.InProcess }

// caches reports whether statements may stay prepared. One that does keeps to the database that it
// was prepared in, so nothing must be able to choose the database for a call: neither a wrapper
// around the connections, nor a USE sent through a pool of one.
func (p pool) caches() bool { return p.cache != nil && p.link.bare.Load() && p.Budget() != 1 }

func (p pool) State() *conn.State { return p.state }

func (p pool) querier() Querier { return p.db }

// Run takes the connection itself. That tells a wait for the pool from a wait
// for the server's answer, and keeps database/sql from sending a write again
// when pgx calls a connection bad after it has sent the statement.
func (p pool) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	if p.caches() {
		if res, ran, err := p.cache.run(ctx, s); ran {
			return res, err
		}
	}
	c, err := p.db.Conn(ctx)
	if err != nil {
		return conn.Result{}, conn.NotSent(err)
	}
	defer release(c)
	p.link.see(c)
	return single{c, p.dialect}.Run(ctx, s)
}

func (p pool) Begin(ctx context.Context, level sql.IsolationLevel) (conn.Tx, error) {
	return begin(ctx, p.db, p.dialect, level)
}

// release returns c to its pool. That fails only if c is closed already.
func release(c *sql.Conn) { _ = c.Close() }

type single struct {
	conn    *sql.Conn
	dialect *dialect.Dialect
}

func (c single) querier() Querier { return c.conn }

func (c single) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	res, err := run(ctx, c.conn, s)
	if err != nil && res.Rows == 0 && unsent(c.dialect, err) {
		err = conn.NotSent(err)
	}
	return res, err
}

func (c single) Begin(ctx context.Context, level sql.IsolationLevel) (conn.Tx, error) {
	return begin(ctx, c.conn, c.dialect, level)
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
	rows, err := q.QueryContext(ctx, s.SQL, s.Args...) //nolint:rowserrcheck // Drain checks it
	if err != nil {
		return conn.Result{}, err
	}
	defer rows.Close() // Drain has read to the end and checked Err, or failed
	return conn.Drain(panicSafe{rows}, s.Each)
}
