package pgxdb

import (
	"reflect"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// pgxpool does not say which pool a connection or a transaction is from, so this file reads two of its
// private fields. If a release of pgx changes one, the pool is not found, and the tests of pruning fail.

// acquired is a connection that its user has taken from a pool.
type acquired struct {
	single
	from *pgxpool.Pool
}

func (c acquired) Owner(*dialect.Dialect) conn.Pool { return owner(c.from) }

func (t transaction) Owner(*dialect.Dialect) conn.Pool {
	if w, ok := t.tx.(watchedTx); ok {
		t.tx = w.Tx
	}
	tx, _ := t.tx.(*pgxpool.Tx)
	return owner(poolOf(field[pgxpool.Conn](tx, "c")))
}

func poolOf(c *pgxpool.Conn) *pgxpool.Pool { return field[pgxpool.Pool](c, "p") }

func owner(p *pgxpool.Pool) conn.Pool {
	if p == nil {
		return nil
	}
	return (*conn.Handle)(Wrap(p)).Pool()
}

// field returns the *F that s has under name, or nil.
func field[F, S any](s *S, name string) *F {
	if s == nil {
		return nil
	}
	f := reflect.ValueOf(s).Elem().FieldByName(name)
	if !f.IsValid() || f.Type() != reflect.TypeFor[*F]() {
		return nil
	}
	return (*F)(f.UnsafePointer())
}
