package rowlatch

import (
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// DB is a pool, a connection or a transaction. Get one from pgxdb.Wrap or
// sqldb.Wrap, or from [InTx]. It owns nothing and needs no closing, and it is
// as safe for concurrent use as what it wraps.
type DB conn.Handle

func (db *DB) handle() *conn.Handle { return (*conn.Handle)(db) }

// Grouped returns a handle on the same pool whose calls share round trips and commits with
// the calls that are waiting at that moment. That multiplies throughput, above all on a hot row.
// It applies to a table's single-row writes, [Apply], idempotency.Apply, transitions, and the
// reads and writes of an optimistic.Store. Everything else, [InTx] included, behaves as on db.
//
// Each caller gets its own verdict and [Returning] values once the commit is durable, and the
// results are those of some serial order. A call that the server rejects, that waits
// for a row or whose context ends does not fail the others.
//
// A shared statement carries no caller's context values. Calls run alone on a pgx pool whose hooks
// could pick a role or a tenant from the context, and if db is a connection or a transaction.
// The handle needs no closing.
func (db *DB) Grouped() *DB { return (*DB)(conn.Grouped(db.handle())) }

// Dialect is a family of servers that accept the same SQL.
type Dialect uint8

// The supported dialects.
const (
	Postgres = Dialect(1) // PostgreSQL 15 and later
	MySQL    = Dialect(2) // MySQL 8.0, MariaDB 10.11 and later
	SQLite   = Dialect(3)
)

// String returns "PostgreSQL", "MySQL" or "SQLite".
func (d Dialect) String() string { return dialect.Of(d).Name }

// Dialect returns the SQL that db speaks, or 0 if db is nil.
func (db *DB) Dialect() Dialect {
	if db == nil || db.handle().Dialect() == nil {
		return 0
	}
	return Dialect(db.handle().Dialect().ID)
}
