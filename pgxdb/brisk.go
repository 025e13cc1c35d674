package pgxdb

import (
	"context"
	"database/sql"
	"reflect"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// BeginBrisk begins as usual on a pool with hooks or a tracer, which may not follow a batch.
func (p pool) BeginBrisk(ctx context.Context, level sql.IsolationLevel) (conn.Tx, error) {
	if !p.Pipelines() {
		return p.Begin(ctx, level)
	}
	begun, err := batchingPool{p}.Begin(ctx, level)
	if err != nil {
		return nil, err
	}
	t := &briskTx{tx: begun.(*batchingTx)}
	if t.blanks, err = blanksOf(ctx, t.tx.held.Conn()); t.blanks != nil {
		return t, nil
	}
	if t.tx.release(); err != nil {
		return nil, err
	}
	return p.Begin(ctx, level)
}

// briskTx is a [conn.BriskTx].
type briskTx struct {
	tx     *batchingTx
	blanks *blanks

	mu   sync.Mutex
	lent pgx.Tx // what [Unwrap] gives, once it has been asked or the transaction has ended
}

func (t *briskTx) querier() Querier {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lent == nil {
		t.lent = clone(t.blanks.open)
	}
	return t.lent
}

func (t *briskTx) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	return t.tx.Run(ctx, s)
}

func (t *briskTx) Commit(ctx context.Context) error {
	t.takeBack()
	return t.tx.Commit(ctx)
}

func (t *briskTx) AfterFirst(sql string) { t.tx.afterFirst = sql }

func (t *briskTx) Sound() bool {
	if !t.tx.open() {
		return false
	}
	c := t.tx.held.Conn().PgConn()
	return !c.IsClosed() && !c.IsBusy() && c.TxStatus() == 'T'
}

func (t *briskTx) CommitAfter(ctx context.Context, last conn.Statement) error {
	t.takeBack()
	_, err := t.tx.RunAll(ctx, []conn.Statement{last}, true)
	return err
}

func (t *briskTx) Rollback(ctx context.Context) error {
	t.takeBack()
	return t.tx.Rollback(ctx)
}

// takeBack closes what was lent, so that it cannot reach the connection's next user.
func (t *briskTx) takeBack() {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch t.lent {
	case t.blanks.closed:
	case nil:
		t.lent = t.blanks.closed
	default:
		reflect.ValueOf(t.lent).Elem().Set(reflect.ValueOf(t.blanks.closed).Elem())
	}
}

// blanks are a pgx.Tx of one connection before and after its end. pgx makes
// one only by a round trip, so a transaction that has begun otherwise takes copies.
type blanks struct{ open, closed pgx.Tx }

// blanksKey finds them in the connection's own data: they refer to it, and must be freed with it.
const blanksKey = "github.com/rowlatch/rowlatch/pgxdb"

// blanksOf returns nil if a release of pgx has a Tx that cannot be copied.
func blanksOf(ctx context.Context, c *pgx.Conn) (*blanks, error) {
	data := c.PgConn().CustomData()
	if b, ok := data[blanksKey].(*blanks); ok {
		return b, nil
	}
	tx, err := c.Begin(ctx)
	if err != nil {
		return nil, err
	}
	var b *blanks
	if v := reflect.ValueOf(tx); v.Kind() == reflect.Pointer && v.Elem().Kind() == reflect.Struct {
		b = &blanks{open: clone(tx), closed: tx}
	}
	if err := tx.Rollback(ctx); err != nil {
		return nil, err
	}
	data[blanksKey] = b
	return b, nil
}

func clone(tx pgx.Tx) pgx.Tx {
	from := reflect.ValueOf(tx).Elem()
	to := reflect.New(from.Type())
	to.Elem().Set(from)
	return to.Interface().(pgx.Tx)
}
