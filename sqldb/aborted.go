package sqldb

import (
	"context"
	"errors"
	"reflect"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// PostgreSQL answers the COMMIT of an aborted transaction with a rollback, and no error. pgx and lib/pq
// make one of that. bun's pgdriver reports success, so with any other driver the server is asked first.

var errAborted = errors.New("the transaction was rolled back, since a statement in it had failed")

// saysAborted reports whether err is pgx.ErrTxCommitRollback or pq.ErrInFailedTransaction.
func saysAborted(err error) bool {
	return err != nil && (err.Error() == "commit unexpectedly resulted in rollback" ||
		err.Error() == "pq: Could not complete operation in a failed transaction")
}

func (t transaction) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	res, err := t.foreign.Run(ctx, s)
	if err != nil {
		t.doubted.Store(true)
	}
	return res, err
}

func (t transaction) querier() Querier {
	t.doubted.Store(true)
	return t.foreign.querier()
}

// abortedUnseen reports whether t is aborted, if its driver's Commit may not say so.
func (t transaction) abortedUnseen(ctx context.Context) bool {
	if !t.fragile || !t.doubted.Load() {
		return false
	}
	on := physicalOf(t.sqlTx)
	if raw := on.raw(); raw != nil && (on.pgConn() != nil || reflect.Indirect(reflect.ValueOf(raw)).Type().PkgPath() == "github.com/lib/pq") {
		return false
	}
	_, err := t.sqlTx.ExecContext(ctx, "SELECT 1")
	return dialect.Aborted.Has(err) // any other trouble is the commit's too
}
