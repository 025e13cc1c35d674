package sqldb

import (
	"database/sql/driver"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/conn"
)

func (p pool) Sharing() conn.Sharing {
	p.link.asked.Do(func() { p.link.hooked = p.hasPgxHooks() })
	switch {
	case p.link.hooked:
		return conn.ShareNever
	case p.link.direct.Load() || p.dialect.InProcess:
		return conn.ShareFreely
	}
	return conn.ShareLocated
}

// isDirect reports whether c is a driver's own connection, with no wrapper that could act on a context.
func isDirect(c driver.Conn) bool {
	return isBare(c) || slices.Contains([]string{"github.com/jackc/pgx/v5/stdlib", "github.com/lib/pq", "github.com/uptrace/bun/driver/pgdriver"},
		reflect.Indirect(reflect.ValueOf(c)).Type().PkgPath())
}

// hasPgxHooks reports whether pgx calls a function of the user's each time that a connection is borrowed.
func (p pool) hasPgxHooks() bool {
	connector := pgxUnder(connectorOf(p.db))
	if !connector.IsValid() {
		return false
	}
	if reset := connector.FieldByName("ResetSession"); reset.Kind() == reflect.Func && !reset.IsNil() {
		if file, _ := runtime.FuncForPC(reset.Pointer()).FileLine(reset.Pointer()); !strings.HasSuffix(file, "/stdlib/sql.go") {
			return true // it is not stdlib's own, which does nothing
		}
	}
	if p.under() == nil {
		return false
	}
	config := p.under().pool.MethodByName("Config").Call(nil)[0].Elem()
	return slices.ContainsFunc([]string{"BeforeAcquire", "PrepareConn"}, func(name string) bool {
		hook := config.FieldByName(name)
		return hook.IsValid() && !hook.IsNil()
	})
}
