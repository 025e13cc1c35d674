package sqldb

import (
	"context"
	"database/sql"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// stopping is called before a statement on q, and its result with that statement's error. If the end of
// ctx has cost a connection of pgx's, it sees to it that the server stops too. By then q may have let go of it.
func stopping(ctx context.Context, q Tx) func(error) {
	if ctx.Done() == nil || ctx.Err() != nil { // it cannot be interrupted, or will not be sent
		return func(error) {}
	}
	var p physical
	switch q := q.(type) {
	case *sql.Conn:
		p = physicalOf(q)
	case *sql.Tx:
		p = physicalOf(q)
	}
	pg := p.pgConn()
	return func(err error) {
		if pg == nil || err == nil || ctx.Err() == nil || dialect.CodeOf(err) != (dialect.Code{}) {
			return
		}
		p.locker().Lock()
		defer p.locker().Unlock()
		if pg.IsClosed() {
			conn.Insist(pg)
		}
	}
}

func runToStop(ctx context.Context, q Tx, s conn.Statement) (conn.Result, error) {
	stop := stopping(ctx, q)
	res, err := run(ctx, q, s)
	stop(err)
	return res, err
}
