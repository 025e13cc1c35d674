package pgxdb

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// stopped returns err, the end of a statement on c. If that has cost the connection, it sees to it that the server stops too.
func stopped(c *pgx.Conn, err error) error {
	if err != nil && c != nil && c.IsClosed() {
		conn.Insist(c.PgConn())
	}
	return err
}

// send runs a batch whose statements handle their own results.
func send(ctx context.Context, c *pgx.Conn, batch *pgx.Batch) error {
	return stopped(c, c.SendBatch(ctx, batch).Close())
}

// stoppedIn is stopped for a transaction. One that has ended has no say over its connection, which may have another user.
func stoppedIn(tx pgx.Tx, err error) error {
	if err == nil || errors.Is(err, pgx.ErrTxClosed) {
		return err
	}
	return stopped(tx.Conn(), err)
}
