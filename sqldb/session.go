package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"reflect"

	"github.com/rowlatch/rowlatch/internal/conn"
)

func (p pool) Budget() int { return p.db.Stats().MaxOpenConnections }

// Dedicate takes one of the pool's connections: database/sql cannot dial beside it.
func (p pool) Dedicate(ctx context.Context) (conn.Session, error) {
	c, err := p.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	return session{single{c, p.dialect}}, nil
}

type session struct{ single }

func (s session) Destroy() { discard(s.conn) }

// discard calls the connection bad, which makes database/sql close it.
func discard(c *sql.Conn) {
	// Raw panics if c is closed at this very moment, as database/sql's own rollback can do.
	defer func() { _ = recover() }()
	_ = c.Raw(func(any) error { return driver.ErrBadConn })
}

// withPgx calls fn with the *pgx.Conn under the session. It goes by method
// names, so that this package links no driver.
func (s session) withPgx(fn func(pgxConn reflect.Value) error) error {
	return s.conn.Raw(func(raw any) error {
		// Tracing wrappers such as otelsql hand out the connection they wrap.
		if wrapper, ok := raw.(interface{ Raw() driver.Conn }); ok {
			raw = wrapper.Raw()
		}
		get := reflect.ValueOf(raw).MethodByName("Conn")
		if !get.IsValid() || get.Type().NumIn() != 0 || get.Type().NumOut() != 1 || get.Type().Out(0).String() != "*pgx.Conn" {
			return errors.ErrUnsupported
		}
		return fn(get.Call(nil)[0])
	})
}

func (s session) BackendPID() (pid uint32, ok bool) {
	err := s.withPgx(func(c reflect.Value) error {
		pid = c.MethodByName("PgConn").Call(nil)[0].Interface().(interface{ PID() uint32 }).PID()
		return nil
	})
	return pid, err == nil
}

func (s session) WaitForNotification(ctx context.Context) (payload string, err error) {
	err = s.withPgx(func(c reflect.Value) error {
		out := c.MethodByName("WaitForNotification").Call([]reflect.Value{reflect.ValueOf(ctx)})
		if got := out[0].Elem(); got.IsValid() {
			payload = got.FieldByName("Payload").String()
			return nil
		}
		failure, _ := out[1].Interface().(error)
		return cmp.Or(failure, errors.ErrUnsupported)
	})
	return payload, err
}
