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
