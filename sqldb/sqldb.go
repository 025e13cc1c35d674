// Package sqldb connects rowlatch to a database through database/sql. It is
// tested with github.com/go-sql-driver/mysql, pgx's stdlib driver and
// modernc.org/sqlite, and links none of them.
//
// [Wrap] makes a [rowlatch.DB] from a pool, a connection or a transaction, and
// [WrapTx] from an ORM's transaction. [Unwrap] goes the other way, so that your
// own SQL joins a transaction begun by [rowlatch.InTx]. An ORM joins such
// transactions by being opened on [OpenDB].
//
// MySQL does not notice that a client has given up a statement. So when a context
// ends, this package kills the session from one short-lived connection beside the pool.
//
// A MySQL DSN needs parseTime=true to scan times. A SQLite DSN needs a busy
// timeout, or concurrent writers fail instead of waiting:
//
//	file:app.db?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate&_time_format=sqlite
package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"reflect"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	dialects "github.com/rowlatch/rowlatch/internal/dialect"
)

// An Option configures [Wrap].
type Option func(*options)

type options struct{ noCache bool }

// NoStatementCache stops a handle on a MySQL pool from keeping statements
// prepared. By default it keeps up to 64 on each connection, which saves a
// round trip on each write. Turn that off for a proxy that pins a session with
// prepared statements, or a server short of max_prepared_stmt_count.
//
// A pool of one connection, or of wrapped connections, keeps none: a statement
// would stay with its database when the session moves to another tenant's.
func NoStatementCache() Option { return func(o *options) { o.noCache = true } }

// Wrap returns a handle on a pool, a connection or a transaction. It does no
// I/O, and db stays yours to close, commit or roll back. Given nil or an
// unknown dialect, it returns a handle whose every use fails with an error
// that says so.
//
// If MySQL or SQLite rolls back a wrapped transaction, as after a deadlock, the
// handle calls its Rollback: the server would otherwise commit each later
// statement by itself. On MariaDB Galera, a wrapped transaction is refused
// unless the DSN has interpolateParams=true.
func Wrap[T *sql.DB | *sql.Conn | *sql.Tx](db T, dialect rowlatch.Dialect, opts ...Option) *rowlatch.DB {
	if db == nil {
		return invalid("sqldb.Wrap was given a nil %T", db)
	}
	var o options
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	var driver conn.Driver
	switch db := any(db).(type) {
	case *sql.DB:
		if f, ok := db.Driver().(follower); ok {
			if pool, ok := Unwrap(f.db).(*sql.DB); ok {
				return Wrap(pool, dialect, opts...)
			}
			return f.db
		}
		driver = newPool(db, dialects.Of(dialect))
	case *sql.Conn:
		driver = single{db, dialects.Of(dialect)}
	case *sql.Tx:
		return WrapTx(db, dialect)
	}
	return handle(driver, dialects.Of(dialect), o)
}

func handle(driver conn.Driver, d *dialects.Dialect, o options) *rowlatch.DB {
	if d == dialects.MySQL {
		driver = forMySQL(driver, o)
	} else if c, ok := driver.(single); ok && d == dialects.Postgres {
		driver = pgxSingle{c}
	}
	return (*rowlatch.DB)(conn.New(driver, d))
}

// Tx is an ORM's transaction. [WrapTx] also requires a method Rollback() error,
// which is left out here because ORMs leave it out of the interfaces they expose.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// WrapTx is [Wrap] for a transaction that hides its *sql.Tx, such as GORM's
// tx.Statement.ConnPool, an *ent.Tx, a bun.Tx or an *sqlx.Tx. Given a pool by
// mistake, it returns a handle whose every use fails, rather than one that
// writes outside the transaction.
func WrapTx(tx Tx, dialect rowlatch.Dialect) *rowlatch.DB {
	v := reflect.Indirect(reflect.ValueOf(tx))
	if !v.IsValid() {
		return invalid("sqldb.WrapTx was given nil")
	}
	// Go beneath a wrapper that embeds its transaction. bun's rewrites placeholders,
	// and GORM's prepares every statement, which MySQL refuses for a savepoint.
	if v.Kind() == reflect.Struct {
		if f, ok := v.Type().FieldByName("Tx"); ok && f.Anonymous && len(f.Index) == 1 && f.Type.Implements(reflect.TypeFor[foreignTx]()) {
			if inner, ok := v.Field(f.Index[0]).Interface().(foreignTx); ok {
				return WrapTx(inner, dialect)
			}
		}
	}
	t, ok := tx.(foreignTx)
	if !ok {
		return invalid("sqldb.WrapTx was given a %T, which has no Rollback and so is not a transaction (in GORM, pass tx.Statement.ConnPool)", tx)
	}
	if relay := (foreign{t}).physical().relay(); relay != nil {
		return relay.transaction(dialect)
	}
	return handle(foreign{t}, dialects.Of(dialect), options{})
}

func invalid(format string, args ...any) *rowlatch.DB {
	return (*rowlatch.DB)(conn.Invalid(fmt.Errorf("rowlatch: "+format, args...)))
}
