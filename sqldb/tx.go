package sqldb

import (
	"context"
	"database/sql"
	"errors"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

type foreignTx interface {
	Tx
	Rollback() error
}

// foreign is a transaction that its user began.
type foreign struct{ tx foreignTx }

func (f foreign) querier() Querier {
	q, _ := f.tx.(Querier)
	return q
}

func (f foreign) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	return run(ctx, f.tx, s)
}

func (f foreign) Commit(context.Context) error {
	return conn.NotSent(errors.New("the transaction is not rowlatch's to commit"))
}

func (f foreign) Rollback(ctx context.Context) error { return bounded(ctx, f.tx.Rollback) }

// transaction is one that we began.
type transaction struct {
	foreign
	sqlTx *sql.Tx
}

type beginner interface {
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

func begin(ctx context.Context, db beginner, d *dialect.Dialect, level sql.IsolationLevel) (conn.Tx, error) {
	if !d.RowLocks {
		level = sql.LevelDefault // always serializable
	}
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: level})
	if err != nil {
		return nil, err
	}
	if !d.RowLocks {
		// The write lock stands in for row locks, so it is taken now whatever the
		// DSN says. database/sql has no other way to ask for it.
		if _, err := tx.ExecContext(ctx, "ROLLBACK; BEGIN IMMEDIATE"); err != nil {
			_ = tx.Rollback() // frees the connection; there is nothing to undo
			return nil, err
		}
	}
	return transaction{foreign{tx}, tx}, nil
}

func (t transaction) Commit(ctx context.Context) error {
	err := bounded(ctx, t.sqlTx.Commit)
	if err != nil && err.Error() == "commit unexpectedly resulted in rollback" { // pgx.ErrTxCommitRollback
		return conn.NotSent(err)
	}
	return err
}

// bounded returns when end does, or when ctx ends. The COMMIT and ROLLBACK of
// database/sql take no context, and on a frozen link they wait for the socket.
func bounded(ctx context.Context, end func() error) error {
	if ctx.Done() == nil {
		return end()
	}
	done := make(chan error, 1)
	go func() { done <- end() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return conn.Cancelled(ctx)
	}
}
