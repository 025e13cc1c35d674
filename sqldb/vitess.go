package sqldb

import (
	"context"
	"database/sql"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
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
	begun, err := m.begin(ctx, level)
	if err != nil {
		return nil, err
	}
	tx := begun.(mysqlTx)
	tx.tx = &shardlessTx{tx: tx.sqlTx}
	return tx, nil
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

// mustKeepToOneShard refuses a transaction that its user began, if vtgate could commit a part of it. It also refuses
// one that the user's own prepared reads would take to a random shard, since its calls would then fail by chance.
func mustKeepToOneShard(ctx context.Context, q Tx) error {
	var mode, target string
	if _, err := run(ctx, q, conn.Statement{Query: stmt.Text("SELECT @@transaction_mode, COALESCE(DATABASE(), '')"), Each: conn.Into(&mode, &target)}); err != nil {
		return err
	}
	ours := 0 // the shards of the session's keyspace
	all, err := run(ctx, q, conn.Statement{Query: stmt.Text("SHOW VITESS_SHARDS"), Each: func(r conn.Row) error {
		var shard string
		err := r.Scan(&shard)
		if strings.HasPrefix(shard, dialect.Keyspace(target)+"/") {
			ours++
		}
		return err
	}})
	safe := strings.EqualFold(mode, "single") || all.Rows == 1
	if err == nil && safe && ours > 1 {
		safe, err = interpolates(ctx, q)
	}
	if err != nil || safe {
		return err
	}
	return conn.NotSent(errs.Unsupported("Vitess can commit a wrapped transaction on one shard and not on another: " +
		"put transaction_mode='single' in the DSN, with interpolateParams=true if the keyspace is sharded, or begin the transaction with InTx"))
}
