package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
)

// OpenDB returns a *sql.DB that runs each statement on [rowlatch.Current] of the statement's
// context: in the transaction that [rowlatch.InTx] or idempotency.Do began on db if there is one,
// and otherwise on db's pool. Open an ORM on it once, and give the ORM each call's context.
//
// Within such a transaction:
//   - BeginTx sets a savepoint, Commit releases it and Rollback returns to it. If it is left open,
//     or its context ends first, the whole transaction fails. ReadOnly is not enforced.
//   - A statement that would end the transaction, as COMMIT does, or DDL on MySQL, fails it instead.
//   - A query's rows are read into memory at once. So every error is seen, and after a
//     deadlock no later statement runs, and the transaction is run again.
//
// Prepare only keeps the text, which is sent with each execution.
//
// The result has no connections of its own, so set limits on db's pool, and not on it. To close it
// leaves that pool open. [Wrap] and [WrapTx] see through it and its transactions. If db
// did not come from this package, every use fails with an error that says so.
func OpenDB(db *rowlatch.DB) *sql.DB { return sql.OpenDB(follower{db}) }

// follower is the driver of [OpenDB], and its connector.
type follower struct{ db *rowlatch.DB }

func (f follower) Driver() driver.Driver { return f }

func (f follower) Open(string) (driver.Conn, error) { return f.Connect(context.Background()) }

func (f follower) Connect(context.Context) (driver.Conn, error) {
	if Unwrap(f.db) != nil {
		return &relay{db: f.db}, nil
	}
	if err := (*conn.Handle)(f.db).Err(); err != nil {
		return nil, err
	}
	return nil, errors.New("rowlatch: sqldb.OpenDB needs a handle from sqldb.Wrap (for a pgx pool, wrap stdlib.OpenDBFromPool)")
}

// relay returns the driver's connection if p belongs to an [OpenDB], and else nil.
func (p physical) relay() *relay {
	if db := p.pool(); db != nil {
		if _, ok := db.Driver().(follower); ok {
			r, _ := p.raw().(*relay)
			return r
		}
	}
	return nil
}

// real returns the connection to the server that p is, or stands for. A relay stands
// for another with each use, so what is learnt of a session must not be kept with it.
func (p physical) real() physical {
	r := p.relay()
	if r == nil {
		return p
	}
	if tx := r.tx.Load(); tx != nil {
		return tx.physical()
	}
	return physical{}
}
