package sqldb

import (
	"context"
	"database/sql"
	"errors"

	"github.com/rowlatch/rowlatch/internal/conn"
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

// physical is not known of an ORM's transaction that hides its *sql.Tx.
func (f foreign) physical() physical {
	switch tx := f.tx.(type) {
	case *sql.Tx:
		return physicalOf(tx)
	case *shardlessTx:
		return physicalOf(tx.tx)
	}
	return physical{}
}

func (f foreign) PoolState() *conn.State { return poolState(f.physical()) }

func (f foreign) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	return runToStop(ctx, f.tx, s)
}

func (f foreign) Commit(context.Context) error {
	return conn.NotSent(errors.New("the transaction is not rowlatch's to commit"))
}

func (f foreign) Rollback(ctx context.Context) error { return bounded(ctx, f.tx.Rollback) }
