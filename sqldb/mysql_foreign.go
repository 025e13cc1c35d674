package sqldb

import (
	"cmp"
	"context"

	"errors"
	"slices"
	"sync/atomic"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// mysqlForeign is a transaction that its user began on MySQL.
type mysqlForeign struct {
	foreign
	on       *atomic.Pointer[line]
	confined *atomic.Bool // a gateway keeps it to one shard
}

func newMySQLForeign(f foreign) mysqlForeign {
	on := lineAt(f.physical())
	t := mysqlForeign{f, new(atomic.Pointer[line]), new(atomic.Bool)}
	t.on.Store(&on)
	return t
}

func (t mysqlForeign) PoolState() *conn.State { return poolState(t.on.Load().physical) }

func (t mysqlForeign) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	l, err := t.identified(ctx)
	if err != nil {
		return conn.Result{}, err
	}
	if res, ran, err := l.aside(ctx, s); ran {
		return res, err
	}
	if s.Probes {
		return t.foreign.Run(ctx, s)
	}
	if err := t.ready(ctx); err != nil {
		return conn.Result{}, err
	}
	if s.Stores && t.on.Load().doubted.Load() {
		if err := t.mustBeOpen(ctx); err != nil {
			return conn.Result{}, err
		}
	}
	res, err := run(ctx, t.tx, l.unprepared(s))
	t.failed(ctx, err)
	return res, err
}

// identified returns the line that t is on, once its session has said who it is.
func (t mysqlForeign) identified(ctx context.Context) (line, error) {
	was := t.on.Load()
	l, err := was.identify(ctx, t.tx)
	if err == nil && l.lineState != was.lineState {
		t.on.Store(new(l))
	}
	return l, err
}

func (t mysqlForeign) failed(ctx context.Context, err error) {
	t.on.Load().stopIfLost(ctx, t.tx, err)
}

// ready learns the session, once for each connection, and refuses one on which the
// server could drop the transaction in silence.
func (t mysqlForeign) ready(ctx context.Context) error {
	if l := t.on.Load(); l.vetted.Load() && l.identity.Load() != nil || t.confined.Load() {
		return nil
	}
	l, err := t.identified(ctx)
	if err != nil {
		return err
	}
	if l.gateway() { // its mode is cheap to change, so each transaction is asked
		err := mustKeepToOneShard(ctx, t.tx)
		t.confined.Store(err == nil)
		return err
	}
	server, err := conn.New(t, dialect.MySQL).Server(ctx)
	if err == nil && server.SilentAborts {
		l.doubted.Store(true)
		err = mustInterpolate(ctx, t.tx)
	}
	l.vetted.Store(err == nil)
	return err
}

// mustBeOpen keeps a write from committing by itself after the user has prepared a statement, and lost the transaction.
func (t mysqlForeign) mustBeOpen(ctx context.Context) error {
	var open bool
	if _, err := run(ctx, t.tx, conn.Statement{Query: stmt.Text(openSQL), Each: conn.Into(&open)}); err != nil || open {
		return err
	}
	ctx, cancel := conn.Cleanup(ctx)
	defer cancel()
	_ = t.Rollback(ctx) // so that Commit fails
	return conn.NotSent(errors.New("the server has ended the transaction, as Galera can do while a statement is prepared in it"))
}

// mustInterpolate refuses a connection that prepares its statements. The user's own could
// meet the abort that [checkedTx] looks for, after the last of ours, and COMMIT would succeed.
func mustInterpolate(ctx context.Context, q Tx) error {
	if yes, err := interpolates(ctx, q); yes || err != nil {
		return err
	}
	return conn.NotSent(errs.Unsupported("Galera can roll back a wrapped transaction and report nothing: " +
		"put interpolateParams=true in the DSN, or begin the transaction with InTx"))
}

// interpolates reports whether the driver puts values into a statement's text. If not, the column is named for a placeholder, MySQL's or vtgate's.
func interpolates(ctx context.Context, q Tx) (bool, error) {
	rows, err := q.QueryContext(ctx, "SELECT ?", 1)
	if err != nil {
		return false, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	return !slices.Contains(names, "?") && !slices.Contains(names, ":v1"), cmp.Or(err, rows.Err())
}
