package pgxdb

import (
	"reflect"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// pgxpool does not say which pool a connection or a transaction is from, so this file reads a few of its
// private fields. If a release of pgx changes one, the pool is not found, Current refuses to guess, and the tests fail.

// acquired is a connection that its user has taken from a pool.
type acquired struct {
	single
	from *pgxpool.Pool
}

func (c acquired) Owner(*dialect.Dialect) conn.Pool { return owner(c.from) }

func (t transaction) Owner(*dialect.Dialect) conn.Pool {
	tx, _ := t.tx.(*pgxpool.Tx)
	return owner(poolOf(field[pgxpool.Conn](reflect.ValueOf(tx), "c")))
}

func poolOf(c *pgxpool.Conn) *pgxpool.Pool { return field[pgxpool.Pool](reflect.ValueOf(c), "p") }

func owner(p *pgxpool.Pool) conn.Pool {
	if p == nil {
		return nil
	}
	return (*conn.Handle)(Wrap(p)).Pool()
}

// Lent looks among the pool's connections, since a transaction that is nested,
// decorated, or begun on an acquired connection shows only its *pgx.Conn.
func (p pool) Lent(d conn.Driver) (lent, known bool) {
	tx, ok := d.(transaction)
	if !ok || tx.tx.Conn() == nil {
		return false, false
	}
	inner := member(reflect.ValueOf(p.pool), "p")
	lock, all := member(inner, "mux"), member(inner, "allResources")
	if all.Kind() != reflect.Slice || !lock.IsValid() || lock.Type() != reflect.TypeFor[sync.Mutex]() {
		return false, false
	}
	mu := (*sync.Mutex)(lock.Addr().UnsafePointer())
	mu.Lock()
	defer mu.Unlock()
	for i := range all.Len() {
		resource := member(all.Index(i), "value")
		if resource.Kind() == reflect.Pointer && resource.IsNil() { // it is still being dialled
			continue
		}
		if c := field[pgx.Conn](resource, "conn"); c == nil || c == tx.tx.Conn() {
			return c != nil, c != nil
		}
	}
	return false, true
}

// member returns the field of that name in the struct that v points to, or the zero Value.
func member(v reflect.Value, name string) reflect.Value {
	if v.Kind() != reflect.Pointer || v.Elem().Kind() != reflect.Struct {
		return reflect.Value{}
	}
	return v.Elem().FieldByName(name)
}

// field returns that member if it is a *F, and otherwise nil.
func field[F any](v reflect.Value, name string) *F {
	f := member(v, name)
	if !f.IsValid() || f.Type() != reflect.TypeFor[*F]() {
		return nil
	}
	return (*F)(f.UnsafePointer())
}
