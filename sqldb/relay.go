package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
)

// relay is a connection of an [OpenDB]. It passes each statement on to a transaction or a real connection.
type relay struct {
	db *rowlatch.DB
	// borrowed is kept until the relay goes back to its own pool, so that a *sql.Conn has one session.
	borrowed *sql.Conn
	tx       atomic.Pointer[relayTx] // set from BeginTx to its end
}

// destination is where a relay sends a statement.
type destination interface {
	exec(ctx context.Context, query string, args []any) (sql.Result, error)
	query(ctx context.Context, query string, args []any) (driver.Rows, error)
}

// direct is a connection or a transaction that is none of rowlatch's business.
type direct struct{ Tx }

func (d direct) exec(ctx context.Context, query string, args []any) (sql.Result, error) {
	return d.ExecContext(ctx, query, args...)
}

func (d direct) query(ctx context.Context, query string, args []any) (_ driver.Rows, err error) {
	var rows *sql.Rows
	querying(d.Tx, func() { rows, err = d.QueryContext(ctx, query, args...) }) //nolint:rowserrcheck,sqlclosecheck // the stream does both
	if err != nil {
		return nil, err
	}
	return newStream(rows)
}

// current returns rowlatch's transaction if ctx is in one, and else a real connection.
func (r *relay) current(ctx context.Context) (*conn.Handle, *sql.Conn, error) {
	db := rowlatch.Current(ctx, r.db)
	h, q := (*conn.Handle)(db), Unwrap(db)
	if q == nil {
		return nil, nil, errors.New("rowlatch: the context is in a transaction of package pgxdb, which sqldb.OpenDB cannot join: begin it on the handle that OpenDB was given")
	}
	if err := h.Err(); err != nil || h.InTx() {
		return h, nil, err
	}
	var err error
	if pool, ok := q.(*sql.DB); !ok {
		return nil, q.(*sql.Conn), nil
	} else if r.borrowed == nil {
		r.borrowed, err = pool.Conn(ctx)
	}
	return nil, r.borrowed, err
}

func (r *relay) destination(ctx context.Context) (destination, error) {
	if tx := r.tx.Load(); tx != nil {
		return tx.destination()
	}
	h, c, err := r.current(ctx)
	if h != nil {
		return joined{h}, err
	}
	return direct{c}, err
}

func (r *relay) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	to, err := r.destination(ctx)
	if err != nil {
		return nil, err
	}
	return to.exec(ctx, query, arguments(args))
}

func (r *relay) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	to, err := r.destination(ctx)
	if err != nil {
		return nil, err
	}
	return to.query(ctx, query, arguments(args))
}

// CheckNamedValue leaves every argument as it is, for the real driver to judge.
func (*relay) CheckNamedValue(*driver.NamedValue) error { return nil }

func arguments(named []driver.NamedValue) []any {
	args := make([]any, len(named))
	for i, arg := range named {
		if args[i] = arg.Value; arg.Name != "" {
			args[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	return args
}

func (r *relay) Ping(ctx context.Context) error {
	_, c, err := r.current(ctx)
	if c == nil {
		return err
	}
	return c.PingContext(ctx)
}

// IsValid is called whenever r goes back to its pool.
func (r *relay) IsValid() bool { return r.Close() == nil }

// ResetSession has nothing to do. Without it, database/sql would close a *sql.Conn whose transaction's context ends.
func (*relay) ResetSession(context.Context) error { return nil }

func (r *relay) Close() error {
	if r.borrowed != nil {
		release(r.borrowed)
		r.borrowed = nil
	}
	return nil
}

// Prepare sends nothing. An ORM keeps a statement for all its callers, and each may be in another transaction.
func (r *relay) Prepare(query string) (driver.Stmt, error) { return relayStmt{on: r, text: query}, nil }

type relayStmt struct {
	contextOnly
	on   *relay
	text string
}

func (relayStmt) Close() error { return nil }

func (s relayStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.on.ExecContext(ctx, s.text, args)
}

func (s relayStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.on.QueryContext(ctx, s.text, args)
}

// Begin is called only for a driver that lacks BeginTx.
func (*relay) Begin() (driver.Tx, error) { return nil, driver.ErrSkip }
