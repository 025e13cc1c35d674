package pgxdb

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// batchingPool is a [conn.BatchingPool].
type batchingPool struct{ pool pool }

func (p pool) Batching() conn.Beginner { return batchingPool{p} }

func (p batchingPool) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	return p.pool.Run(ctx, s)
}

func (p batchingPool) Begin(ctx context.Context, level sql.IsolationLevel) (conn.Tx, error) {
	c, err := p.pool.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	t := &batchingTx{held: c, begin: "begin"}
	if level != sql.LevelDefault {
		t.begin += " isolation level " + strings.ToLower(level.String())
	}
	return t, nil
}

// batchingTx is a [conn.Batcher].
type batchingTx struct {
	held  *pgxpool.Conn // nil once the transaction has ended
	begin string        // until it has been sent
	// afterFirst, if set, ends the batch that has the BEGIN.
	afterFirst string
	// stillborn is set if a batch has failed before its BEGIN, so that a later statement would commit by itself.
	stillborn bool
}

var errNotOpen = errors.New("the transaction is not open")

func (t *batchingTx) open() bool { return t.held != nil && !t.stillborn }

func (t *batchingTx) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	if t.begin == "" && t.open() {
		res, err := run(ctx, t.held, s)
		return res, stopped(t.held.Conn(), err)
	}
	results, err := t.RunAll(ctx, []conn.Statement{s}, false)
	return results[0], err
}

func (t *batchingTx) RunAll(ctx context.Context, list []conn.Statement, commit bool) ([]conn.Result, error) {
	results := make([]conn.Result, len(list))
	if commit {
		defer t.release()
	}
	if !t.open() {
		return results, conn.NotSent(errNotOpen)
	}
	var batch pgx.Batch
	c := t.held.Conn()
	if t.begin != "" {
		batch.Queue(t.begin)
		t.begin = ""
		defer func() { t.stillborn = c.PgConn().TxStatus() == 'I' }()
	}
	for i, s := range list {
		queue(&batch, s, &results[i])
	}
	if t.afterFirst != "" {
		batch.Queue(t.afterFirst)
		t.afterFirst = ""
	}
	if !commit {
		return results, send(ctx, c, &batch)
	}
	batch.Queue("commit").Exec(func(tag pgconn.CommandTag) error {
		if tag.String() == "ROLLBACK" {
			return conn.NotSent(pgx.ErrTxCommitRollback)
		}
		return nil
	})
	standby := watchStandby(c)
	err := send(ctx, c, &batch)
	if err != nil && (rollback(ctx, c) || errs.Has[pgx.ErrPreprocessingBatch](err) || !c.IsClosed() && dialect.CodeOf(err) == dialect.Code{}) {
		return results, conn.NotSent(err)
	}
	return results, standby.Check(ctx, err)
}

func (t *batchingTx) Commit(ctx context.Context) error {
	_, err := t.RunAll(ctx, nil, true)
	return err
}

func (t *batchingTx) Rollback(ctx context.Context) error {
	defer t.release()
	if t.held != nil {
		rollback(ctx, t.held.Conn())
	}
	return nil
}

// release closes a connection that is still in a transaction.
func (t *batchingTx) release() {
	if t.held != nil {
		t.held.Release()
		t.held = nil
	}
}

// queue adds s to batch, to leave its result in res.
func queue(batch *pgx.Batch, s conn.Statement, res *conn.Result) {
	if queued := batch.Queue(s.SQL, s.Args...); s.Each == nil {
		queued.Exec(func(tag pgconn.CommandTag) error { res.Rows = tag.RowsAffected(); return nil })
	} else {
		queued.Query(func(rows pgx.Rows) (err error) { *res, err = conn.Drain(rows, s.Each); return err })
	}
}

// rollback reports whether the server's last word was that the transaction is
// open, which shows that it has not committed.
func rollback(ctx context.Context, on *pgx.Conn) (wasOpen bool) {
	if c := on.PgConn(); c.IsClosed() || c.IsBusy() || c.TxStatus() == 'I' {
		return false
	}
	ctx, cancel := conn.Cleanup(ctx)
	defer cancel()
	_, err := on.Exec(ctx, "rollback")
	return err == nil
}
