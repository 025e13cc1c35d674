package optimistic

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/keyqueue"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// rowKey names a row as reached through one pool. Equal rowKeys must mean the
// same row, since coalescing relies on it. The converse only costs speed.
type rowKey struct {
	pool          *conn.State // nil on a transaction or a single connection
	schema, table string
	number        int64  // a key that is one integer
	text          string // any other key
}

func (k rowKey) pooled() bool { return k.pool != nil }

// rowQueue is this package's part of a pool's state. All stores share it, so that two
// views of one table queue together. A row's state counts the calls that are still
// to go straight to the row lock.
type rowQueue = keyqueue.Queue[rowKey, atomic.Int64]

type ticket = keyqueue.Ticket[rowKey, atomic.Int64]

// enter waits behind the calls for the row in this process, for up to patience behind each.
func (k rowKey) enter(ctx context.Context, patience time.Duration) (*ticket, error) {
	return conn.Part[rowQueue](k.pool).Enter(ctx, k, keyqueue.Options{Patience: patience})
}

func (r *request) rowKey() rowKey {
	pool := r.db.Pool()
	if pool == nil {
		return rowKey{}
	}
	k := rowKey{pool: pool.State(), schema: r.plan.Schema, table: r.plan.Name}
	for _, v := range r.row.Values {
		v = stmt.Plain(v)
		if n, ok := v.(int64); ok && len(r.row.Values) == 1 {
			k.number = n
		} else {
			k.text += fmt.Sprintf("%T %#[1]v,", v)
		}
	}
	return k
}
