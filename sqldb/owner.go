package sqldb

import (
	"reflect"
	"regexp"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

func (c single) Owner(d *dialect.Dialect) conn.Pool { return owner(physicalOf(c.conn), d) }

func (f foreign) Owner(d *dialect.Dialect) conn.Pool { return owner(f.physical(), d) }

// Lent knows only that a transaction of pgxdb's is not from a pool which has connections of its own.
func (p pool) Lent(d conn.Driver) (lent, known bool) {
	_, ours := d.(interface{ querier() Querier })
	return false, !ours && p.under() == nil
}

func owner(p physical, d *dialect.Dialect) conn.Pool {
	db := p.pool()
	if db == nil {
		return nil
	}
	return (*conn.Handle)(Wrap(db, rowlatch.Dialect(d.ID), NoStatementCache())).Pool()
}

// What a SQLite DSN says, as modernc.org/sqlite and mattn/go-sqlite3 spell it.
var (
	waitsWhenBusy = regexp.MustCompile(`(?i)_timeout(\(|=|%28|%3d)[1-9]\d{3}`)
	locksAtBegin  = regexp.MustCompile(`(?i)_txlock=(immediate|exclusive)`)
	unshared      = regexp.MustCompile(`(?i):memory:|mode=memory|cache=shared|^(file:)?\?`)
)

// Fragile holds for a SQLite pool of several connections, unless its DSN shows that they share
// a file and wait for each other. A transaction that begins without the write lock cannot wait for it.
func (p pool) Fragile() bool {
	if !p.dialect.InProcess || p.Budget() == 1 {
		return false
	}
	connector := reflect.Indirect(reflect.ValueOf(connectorOf(p.db)))
	if connector.Kind() != reflect.Struct || connector.FieldByName("dsn").Kind() != reflect.String {
		return true
	}
	dsn := connector.FieldByName("dsn").String()
	return !waitsWhenBusy.MatchString(dsn) || !locksAtBegin.MatchString(dsn) || unshared.MatchString(dsn)
}
