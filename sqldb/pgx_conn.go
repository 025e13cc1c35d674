package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"reflect"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// pgxSingle is a PostgreSQL connection that its user keeps between our calls.
type pgxSingle struct{ single }

// idle refuses a connection on which its user has begun a transaction: a write
// would vanish with that, and our COMMIT would end it.
func (c pgxSingle) idle() error {
	open := false
	_ = c.withPgx(func(pgxConn, _ reflect.Value) error { // a closed connection fails its next statement
		pg := pgConnOf(pgxConn)
		open = !pg.IsClosed() && pg.TxStatus() != 'I'
		return nil
	})
	if open {
		return errInTransaction
	}
	return nil
}

func (c pgxSingle) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	if err := c.idle(); err != nil {
		return conn.Result{}, conn.NotSent(err)
	}
	return c.single.Run(ctx, s)
}

func (c pgxSingle) Begin(ctx context.Context, level sql.IsolationLevel) (conn.Tx, error) {
	if err := c.idle(); err != nil {
		return nil, err
	}
	if c.Opaque() {
		if open, err := c.AskInTx(ctx); err != nil {
			return nil, err
		} else if open {
			return nil, errInTransaction
		}
	}
	return c.single.Begin(ctx, level)
}

// Opaque reports whether the driver is not pgx, so that idle sees nothing.
func (c pgxSingle) Opaque() bool {
	return errors.Is(c.withPgx(func(_, _ reflect.Value) error { return nil }), errors.ErrUnsupported)
}

// AskInTx goes by the server's clock, which spares its log an error: a statement that is sent as
// text outside a transaction begins at the same instant as its own. Otherwise a savepoint decides.
func (c pgxSingle) AskInTx(ctx context.Context) (bool, error) {
	var first bool
	if err := c.conn.QueryRowContext(ctx, "SELECT statement_timestamp() = transaction_timestamp()").Scan(&first); err != nil || first {
		return false, err
	}
	_, err := c.conn.ExecContext(ctx, "SAVEPOINT rowlatch_probe")
	if dialect.NoTransaction.Has(err) {
		return false, nil
	} else if err == nil {
		_, err = c.conn.ExecContext(ctx, "RELEASE SAVEPOINT rowlatch_probe")
	}
	return true, err
}
