package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// joined is a transaction of rowlatch's, as a relay's destination.
type joined struct{ tx *conn.Handle }

// turn orders the statements that relays send to one transaction. An ORM takes an
// [OpenDB] for a pool, and may send several at once, as bun's ScanAndCount does.
type turn struct{ sync.Mutex }

func (j joined) takeTurn() (leave func()) {
	t := conn.Part[turn](j.tx.Tx().State())
	t.Lock()
	return t.Unlock
}

// admit returns what to send query through, unless the transaction is over or query would end it.
func (j joined) admit(ctx context.Context, query string) (watched, error) {
	if control, _ := j.tx.Dialect().ControlOf(query); control == dialect.EndsTransaction {
		j.tx.Tx().Abort(ctx, errs.Unsupported("the statement %.24q would end a transaction that is not its own", query))
	}
	return Unwrap((*rowlatch.DB)(j.tx)).(watched), j.tx.Err()
}

func (j joined) exec(ctx context.Context, query string, args []any) (sql.Result, error) {
	defer j.takeTurn()()
	w, err := j.admit(ctx, query)
	if err != nil {
		return nil, err
	}
	return w.ExecContext(ctx, query, args...)
}

// query reads all the rows before it returns. MySQL can report a deadlock after
// the first of them, and a caller that never reads that far would not see it.
func (j joined) query(ctx context.Context, query string, args []any) (rows driver.Rows, err error) {
	defer j.takeTurn()()
	w, err := j.admit(ctx, query)
	if err != nil {
		return nil, err
	}
	j.tx.UserStatement(ctx, query, false)
	err = w.watch(ctx, func() (err error) {
		if rows, err = (direct{w.Querier}).query(ctx, query, args); err == nil {
			rows, err = readAll(rows.(*stream))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return rows, j.tx.UserRan(ctx, query)
}
