package pgxdb

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/group"
)

type pool struct {
	pool  *pgxpool.Pool
	state *conn.State
	*sharing
}

// sharing is this package's part of a pool's state.
type sharing struct {
	once    sync.Once
	plain   bool
	hooked  bool
	lookups group.Group[string, *lookup] // by their text
}

// Pipelines reports whether the pool can take nothing from a caller's context, such as
// a tenant or a span. Only then may statements be grouped behind its back.
func (p pool) Pipelines() bool {
	p.once.Do(func() {
		c := p.pool.Config()
		p.hooked = c.BeforeAcquire != nil || c.PrepareConn != nil //nolint:staticcheck // users still set BeforeAcquire
		p.plain = !p.hooked && c.ConnConfig.Tracer == nil
		p.lookups.Limit = maxLookups
	})
	return p.plain
}

func (p pool) Contextual() bool { return !p.Pipelines() && p.hooked }

func (p pool) Sharing() conn.Sharing {
	if p.Contextual() {
		return conn.ShareNever
	}
	return conn.ShareFreely
}

func (p pool) State() *conn.State { return p.state }

func (p pool) querier() Querier { return p.pool }

// Run acquires the connection itself, to tell a wait for the pool from a wait
// for the server's answer.
func (p pool) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	if s.Lookup && p.Pipelines() && !slices.ContainsFunc(s.Args, borrowed) {
		return p.share(ctx, s)
	}
	c, err := p.pool.Acquire(ctx)
	if err != nil {
		return conn.Result{}, conn.NotSent(err)
	}
	defer c.Release()
	return single{c.Conn()}.Run(ctx, s)
}

func (p pool) Lend(ctx context.Context) (conn.Driver, func(), error) {
	c, err := p.pool.Acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	return single{c.Conn()}, c.Release, nil
}

func (p pool) Begin(ctx context.Context, level sql.IsolationLevel) (conn.Tx, error) {
	tx, err := p.pool.BeginTx(ctx, txOptions(level))
	return transaction{tx}, err
}

type single struct{ conn *pgx.Conn }

func (c single) querier() Querier { return c.conn }

func (c single) State() *conn.State { return conn.StateOf(c.conn) }

// idle refuses a connection on which its user has begun a transaction: our
// COMMIT would end that, and our retries and unknown outcomes would be wrong.
func (c single) idle() error {
	if c.conn.IsClosed() {
		return errors.New("the connection is closed")
	}
	if c.conn.PgConn().TxStatus() != 'I' {
		return errors.New("the connection is in a transaction: wrap the pgx.Tx, or use the handle that InTx passes")
	}
	return nil
}

// Run does not ask pgconn.SafeToRetry, which also holds for the "conn closed"
// that pgx can report after it has sent the statement. A failure that leaves
// the connection open, with no row read, was pgx's own or the server's answer.
func (c single) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	if err := c.idle(); err != nil {
		return conn.Result{}, conn.NotSent(err)
	}
	var standby conn.StandbyWatch
	if s.Stores {
		standby = watchStandby(c.conn)
	}
	res, err := run(ctx, c.conn, s)
	if stopped(c.conn, err) != nil && res.Rows == 0 && !c.conn.IsClosed() && dialect.CodeOf(err) == (dialect.Code{}) {
		err = conn.NotSent(err)
	}
	if s.Stores {
		err = standby.Check(ctx, err)
	}
	return res, err
}

func watchStandby(c *pgx.Conn) conn.StandbyWatch {
	return conn.WatchStandby(conn.StateOf(c), func() any { return c.PgConn() })
}

func (c single) Begin(ctx context.Context, level sql.IsolationLevel) (conn.Tx, error) {
	if err := c.idle(); err != nil {
		return nil, err
	}
	tx, err := c.conn.BeginTx(ctx, txOptions(level))
	return transaction{tx}, err
}

type transaction struct{ tx pgx.Tx }

func (t transaction) querier() Querier { return t.tx }

// State is nil for a pgx.Tx of another make that shows no connection.
func (t transaction) State() *conn.State {
	if c := t.tx.Conn(); c != nil {
		return conn.StateOf(c)
	}
	return nil
}

func (t transaction) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	res, err := run(ctx, t.tx, s)
	return res, stoppedIn(t.tx, err)
}

func (t transaction) Commit(ctx context.Context) error {
	standby := watchStandby(t.tx.Conn())
	err := standby.Check(ctx, t.tx.Commit(ctx))
	if errors.Is(err, pgx.ErrTxCommitRollback) {
		return conn.NotSent(err)
	}
	return err
}

func (t transaction) Rollback(ctx context.Context) error { return t.tx.Rollback(ctx) }

func run(ctx context.Context, q Querier, s conn.Statement) (conn.Result, error) {
	if s.Each == nil {
		tag, err := q.Exec(ctx, s.SQL, s.Args...)
		return conn.Result{Rows: tag.RowsAffected()}, err
	}
	rows, err := q.Query(ctx, s.SQL, s.Args...)
	if err != nil {
		return conn.Result{}, err
	}
	defer rows.Close()
	return conn.Drain(rows, s.Each)
}

func txOptions(level sql.IsolationLevel) pgx.TxOptions {
	if level == sql.LevelDefault {
		return pgx.TxOptions{}
	}
	return pgx.TxOptions{IsoLevel: pgx.TxIsoLevel(strings.ToLower(level.String()))}
}
