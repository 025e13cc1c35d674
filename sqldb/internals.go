package sqldb

import (
	"database/sql"
	"database/sql/driver"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// database/sql does not say which connection or pool a transaction is on, and cannot dial
// beside a full pool. Without both, an abandoned MySQL statement cannot be stopped. Nor can its
// rows be wrapped, to see their errors. So this file reads a few of its private fields. Each is checked by name and type.
// If a release of Go changes one, results stay right, and TestInternals fails.

// private returns a pointer to a field of the struct that v points to, if that pointer is a P.
func private[P any](v reflect.Value, name string) (p P, ok bool) {
	if !v.IsValid() {
		return p, false
	}
	f := v.Elem().FieldByName(name)
	if !f.IsValid() {
		return p, false
	}
	return reflect.TypeAssert[P](reflect.NewAt(f.Type(), f.Addr().UnsafePointer()))
}

// physical is one connection of a pool, whoever has it. The zero value is one that is not known.
type physical struct{ dc reflect.Value }

type readLocker interface {
	RLock()
	RUnlock()
}

// physicalOf returns the connection under a *sql.Conn or a *sql.Tx that is still open, or under rows.
func physicalOf[T sql.Conn | sql.Tx | sql.Rows](holder *T) physical {
	v := reflect.ValueOf(holder)
	if reflect.TypeFor[T]() != reflect.TypeFor[sql.Rows]() { // the others drop it as they close
		closing, ok := private[readLocker](v, "closemu")
		done, known := private[*atomic.Bool](v, "done")
		if !ok || !known {
			return physical{}
		}
		closing.RLock()
		defer closing.RUnlock()
		if done.Load() {
			return physical{}
		}
	}
	dc := v.Elem().FieldByName("dc")
	if dc.Kind() != reflect.Pointer || dc.IsNil() || !dc.Type().Implements(reflect.TypeFor[sync.Locker]()) {
		return physical{}
	}
	return physical{reflect.NewAt(dc.Type().Elem(), dc.UnsafePointer())}
}

// state returns what is kept for as long as the connection exists.
func (p physical) state() *conn.State {
	if !p.dc.IsValid() {
		return new(conn.State)
	}
	return conn.StateOf((*byte)(p.dc.UnsafePointer()))
}

// pool returns the connection's pool, or nil.
func (p physical) pool() *sql.DB {
	if db, ok := private[**sql.DB](p.dc, "db"); ok {
		return *db
	}
	return nil
}

// locker returns the lock under which the driver is called. p must be known.
func (p physical) locker() sync.Locker { return p.dc.Interface().(sync.Locker) }

// closed reports whether database/sql has closed the connection. It waits for a call to the driver.
func (p physical) closed() bool {
	closed, ok := private[*bool](p.dc, "closed")
	if !ok {
		return false
	}
	p.locker().Lock()
	defer p.locker().Unlock()
	return *closed
}

// raw returns the driver's connection, or nil.
func (p physical) raw() driver.Conn {
	raw, ok := private[*driver.Conn](p.dc, "ci")
	if !ok {
		return nil
	}
	p.locker().Lock()
	defer p.locker().Unlock()
	return *raw
}

// used reports whether the connection has been in its pool before. The caller has the connection to itself.
func (p physical) used() bool {
	used, ok := private[*bool](p.dc, "needReset")
	return ok && *used
}

// reading follows rows without calling them, since they are the user's.
func reading(rows *sql.Rows) conn.Reading {
	return func() (done bool, err error) {
		v := reflect.ValueOf(rows)
		closing, _ := private[*sync.RWMutex](v, "closemu")
		closed, _ := private[*bool](v, "closed")
		last, _ := private[*error](v, "lasterr")
		if closing == nil || closed == nil || last == nil || !closing.TryRLock() {
			return false, nil
		}
		defer closing.RUnlock()
		return *closed, *last
	}
}

// rowsOf returns what row will read, or nil.
func rowsOf(row *sql.Row) *sql.Rows {
	if rows, ok := private[**sql.Rows](reflect.ValueOf(row), "rows"); ok {
		return *rows
	}
	return nil
}

// connectorOf returns what db dials with, or nil.
func connectorOf(db *sql.DB) driver.Connector {
	if connector, ok := private[*driver.Connector](reflect.ValueOf(db), "connector"); ok {
		return *connector
	}
	return nil
}

// beside returns a new pool that dials as db does, or nil. To close it leaves db alone.
func beside(db *sql.DB) *sql.DB {
	connector := connectorOf(db)
	if connector == nil {
		return nil
	}
	return sql.OpenDB(struct{ driver.Connector }{connector}) // which hides its Close
}

// unpin undoes what a query leaves behind on a *sql.Conn or a *sql.Tx when an argument
// panics: a lock, for which Close and Rollback would wait for ever.
func unpin(q Tx) {
	switch q := q.(type) {
	case *checkedTx:
		unpin(q.tx)
	case *shardlessTx:
		unpin(q.tx)
	case *sql.Conn, *sql.Tx:
		if closing, ok := private[readLocker](reflect.ValueOf(q), "closemu"); ok {
			closing.RUnlock()
		}
	}
}

// The status flags of MySQL's protocol.
const (
	statusInTransaction = 1
	statusAutocommit    = 2
)

// isBare reports whether raw is go-sql-driver's own connection, with no wrapper that could send USE for a caller.
func isBare(raw driver.Conn) bool {
	return reflect.Indirect(reflect.ValueOf(raw)).Type().PkgPath() == "github.com/go-sql-driver/mysql"
}

// statusOf returns the flags that came with the server's last answer on a bare connection.
func statusOf(raw driver.Conn) (flags uint64, known bool) {
	if !isBare(raw) {
		return 0, false
	}
	status := reflect.Indirect(reflect.ValueOf(raw)).FieldByName("status")
	if !status.CanUint() {
		return 0, false
	}
	return status.Uint(), true
}
