package sqldb

import (
	"context"
	"database/sql"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

func (p mysqlPool) BeginBetween(ctx context.Context, level sql.IsolationLevel, before, after string) (tx conn.Tx, err error) {
	err = p.borrow(ctx, func(m *mysqlConn) (err error) {
		tx, err = m.beginBetween(ctx, level, before, after)
		return err
	})
	return tx, err
}

func (c mysqlSingle) BeginBetween(ctx context.Context, level sql.IsolationLevel, before, after string) (conn.Tx, error) {
	m, err := claim(ctx, c.conn, false)
	if err != nil {
		return nil, err
	}
	return m.beginBetween(ctx, level, before, after)
}

func (m *mysqlConn) beginBetween(ctx context.Context, level sql.IsolationLevel, before, after string) (conn.Tx, error) {
	m.restore.Store(&after)
	if _, err := m.conn.ExecContext(ctx, before); err != nil {
		return nil, m.end(ctx, func() error { return err })
	}
	return m.begin(ctx, level)
}

// aside runs s on a new connection if it is to stay out of l's transaction: see [conn.Handle.Aside].
// The pool's own connections may all be in such transactions.
func (l line) aside(ctx context.Context, s conn.Statement) (_ conn.Result, ran bool, _ error) {
	if !s.Aside || !l.gateway() || l.pool() == nil {
		return conn.Result{}, false, nil
	}
	side := beside(l.pool())
	if side == nil {
		return conn.Result{}, false, nil
	}
	defer side.Close()
	res, err := run(ctx, side, s)
	if err != nil {
		err = conn.NotSent(err) // as far as the transaction goes
	}
	return res, true, err
}

// mustKeepToOneShard refuses a transaction that its user began, if vtgate could commit a part of it.
func mustKeepToOneShard(ctx context.Context, q Tx) error {
	var mode string
	if _, err := run(ctx, q, conn.Statement{Query: stmt.Text("SELECT @@transaction_mode"), Each: conn.Into(&mode)}); err != nil || strings.EqualFold(mode, "single") {
		return err
	}
	shards, err := run(ctx, q, conn.Statement{Query: stmt.Text("SHOW VITESS_SHARDS"), Each: conn.Into(new(string))})
	if err != nil || shards.Rows == 1 {
		return err
	}
	return conn.NotSent(errs.Unsupported("Vitess can commit a wrapped transaction on one shard and not on another: " +
		"put transaction_mode='single' in the DSN, or begin the transaction with InTx"))
}
