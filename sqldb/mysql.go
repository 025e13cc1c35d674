package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// forMySQL returns d with what MySQL needs on top: it stops abandoned statements,
// commits under any session's settings, and keeps statements prepared.
func forMySQL(d conn.Driver, o options) conn.Driver {
	switch d := d.(type) {
	case pool:
		return mysqlPool{pool: d, noCache: o.noCache}
	case single:
		return mysqlSingle{d}
	}
	return newMySQLForeign(d.(foreign))
}

type mysqlPool struct {
	pool
	noCache bool
	private bool // its transactions run none of a user's SQL
}

// borrow calls use with a connection, which use must give back. As database/sql does,
// it tries another if that one proves to be dead before anything is sent.
func (p mysqlPool) borrow(ctx context.Context, use func(*mysqlConn) error) error {
	dead := func(err error) bool { return errors.Is(err, driver.ErrBadConn) }
	return conn.Attempts(3).Run(ctx, nil, dead, func() error {
		c, err := p.take(ctx)
		if err != nil {
			return conn.NotSent(err)
		}
		m, err := claim(ctx, c.conn, true)
		if err != nil {
			release(c.conn)
			return conn.NotSent(err)
		}
		return use(m)
	})
}

// caches reports whether statements may stay prepared. One that does keeps to the database that it
// was prepared in, so nothing must be able to choose the database for a call: neither a wrapper
// around the connections, nor a USE sent through a pool of one.
func (p mysqlPool) caches() bool { return !p.noCache && p.link.bare.Load() && p.Budget() != 1 }

func (p mysqlPool) Run(ctx context.Context, s conn.Statement) (res conn.Result, err error) {
	err = p.borrow(ctx, func(m *mysqlConn) (err error) {
		defer release(m.conn)
		if p.caches() {
			m.useCache(p.state)
		}
		res, err = m.Run(ctx, s)
		return err
	})
	return res, err
}

func (p mysqlPool) Lend(ctx context.Context) (lent conn.Driver, giveBack func(), err error) {
	err = p.borrow(ctx, func(m *mysqlConn) error {
		lent, giveBack = m, func() { release(m.conn) }
		return nil
	})
	return lent, giveBack, err
}

func (p mysqlPool) Begin(ctx context.Context, level sql.IsolationLevel) (tx conn.Tx, err error) {
	err = p.borrow(ctx, func(m *mysqlConn) (err error) {
		if p.private && p.caches() {
			m.useCache(p.state)
		}
		tx, err = m.begin(ctx, level)
		return err
	})
	return tx, err
}

func (p mysqlPool) Prepared() conn.Beginner {
	p.private = true
	return p
}

func (p mysqlPool) Dedicate(ctx context.Context, spare bool) (conn.Session, error) {
	s, err := p.pool.Dedicate(ctx, spare)
	if err != nil {
		return nil, err
	}
	c := s.(interface{ querier() Querier }).querier().(*sql.Conn)
	if p.shed(single{conn: c}) {
		s.Destroy()
		return p.Dedicate(ctx, spare)
	}
	on, err := lineAt(physicalOf(c)).identify(ctx, c)
	if err != nil {
		s.Destroy()
		return nil, err
	}
	return &mysqlSession{Session: s, on: on}, nil
}

// mysqlSession is a dedicated connection, whose owner chooses its settings. Its abandoned
// statement is stopped only by Destroy, since the owner must first hear that its locks are gone.
type mysqlSession struct {
	conn.Session
	on   line
	busy atomic.Bool // the server may be at one of its statements
}

func (s *mysqlSession) Run(ctx context.Context, st conn.Statement) (conn.Result, error) {
	was := s.busy.Swap(true)
	res, err := s.Session.Run(ctx, st)
	s.busy.Store(unanswered(err) || was && err != nil)
	return res, err
}

func (s *mysqlSession) Begin(ctx context.Context, level sql.IsolationLevel) (conn.Tx, error) {
	s.busy.Store(true)
	return s.Session.Begin(ctx, level)
}

func (s *mysqlSession) Destroy() {
	if s.busy.Load() {
		s.on.stop(context.Background())
	}
	s.Session.Destroy()
}

// mysqlSingle is a connection that its user has taken from a pool.
type mysqlSingle struct{ single }

func (c mysqlSingle) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	m, err := claim(ctx, c.conn, false)
	if err != nil {
		return conn.Result{}, conn.NotSent(err)
	}
	return m.Run(ctx, s)
}

func (c mysqlSingle) Begin(ctx context.Context, level sql.IsolationLevel) (conn.Tx, error) {
	m, err := claim(ctx, c.conn, false)
	if err != nil {
		return nil, err
	}
	return m.begin(ctx, level)
}
