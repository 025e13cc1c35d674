package sqldb

import (
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"strings"
	"sync"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// This file reaches pgx by the names of its types and methods, so that the package links no driver.

// maxWrappers bounds the search for what lies under tracing wrappers such as otelsql.
const maxWrappers = 8

// pgxUnder returns the struct of pgx's stdlib that v is or wraps, or the zero Value.
// A wrapper is anything that has just one T, or hands one out as Raw.
func pgxUnder[T any](v T) reflect.Value {
	for range maxWrappers {
		if wrapper, ok := any(v).(interface{ Raw() T }); ok {
			v = wrapper.Raw()
			continue
		}
		s := reflect.Indirect(reflect.ValueOf(v))
		if s.Kind() != reflect.Struct {
			break
		}
		if !s.CanAddr() {
			held := reflect.New(s.Type()).Elem()
			held.Set(s)
			s = held
		}
		if strings.HasSuffix(s.Type().PkgPath(), "jackc/pgx/v5/stdlib") {
			return s
		}
		found := 0
		for _, field := range s.Fields() {
			if field.Type().Implements(reflect.TypeFor[T]()) && !field.IsZero() {
				v, found = exposed(field).Interface().(T), found+1
			}
		}
		if found != 1 {
			break
		}
	}
	return reflect.Value{}
}

// exposed returns an addressable field as if it were exported.
func exposed(field reflect.Value) reflect.Value {
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

// pgxPool is the *pgxpool.Pool from which a pool made by stdlib.OpenDBFromPool takes its connections.
type pgxPool struct {
	pool  reflect.Value
	size  int
	state *conn.State // shared by all the pools on top of it
}

type pgxStat interface {
	AcquireCount() int64
	AcquiredConns() int32
	MaxConns() int32
}

func (p *pgxPool) stat() pgxStat {
	return p.pool.MethodByName("Stat").Call(nil)[0].Interface().(pgxStat)
}

// foundation is this file's part of a pool's state.
type foundation struct {
	once sync.Once
	pgx  *pgxPool
}

// under returns nil unless p lies on a pgx pool.
func (p pool) under() *pgxPool {
	f := conn.Part[foundation](p.state)
	f.once.Do(func() {
		connector := pgxUnder(connectorOf(p.db))
		if !connector.IsValid() {
			return
		}
		if field := connector.FieldByName("pool"); field.IsValid() && field.Type().String() == "*pgxpool.Pool" && !field.IsNil() {
			f.pgx = &pgxPool{pool: exposed(field), state: conn.StateOf((*byte)(field.UnsafePointer()))}
			f.pgx.size = int(f.pgx.stat().MaxConns())
		}
	})
	return f.pgx
}

// withPgx calls fn with the *pgx.Conn under the connection, and the stdlib.Conn around that.
func (c single) withPgx(fn func(pgxConn, stdlibConn reflect.Value) error) error {
	return c.conn.Raw(func(raw any) error {
		std := pgxUnder(raw.(driver.Conn))
		if !std.IsValid() {
			return errors.ErrUnsupported
		}
		return fn(std.Addr().MethodByName("Conn").Call(nil)[0], std)
	})
}

type pgConn interface {
	PID() uint32
	TxStatus() byte
	IsClosed() bool
	Close(context.Context) error
	conn.Canceller
}

func pgConnOf(pgxConn reflect.Value) pgConn {
	return pgxConn.MethodByName("PgConn").Call(nil)[0].Interface().(pgConn)
}

// beneath is this file's part of a connection's state.
type beneath struct {
	once sync.Once
	pg   pgConn
}

// pgConn returns pgx's connection under p, or nil.
func (p physical) pgConn() pgConn {
	b := conn.Part[beneath](p.state())
	b.once.Do(func() {
		if raw := p.raw(); raw != nil {
			if c := pgxUnder(raw); c.IsValid() {
				b.pg = pgConnOf(c.Addr().MethodByName("Conn").Call(nil)[0])
			}
		}
	})
	return b.pg
}
