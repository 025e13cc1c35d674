package conn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// A [dialect.Server.Gateway] commits a transaction's shards one by one, so ours are kept to one shard. It refuses a write
// on a second. It lets a read through, even one that locks, but then refuses the next savepoint.

// Bracketer is a [Beginner] for a gateway.
type Bracketer interface {
	// BeginBetween is Begin, with a statement before it and one for [Restorer.Restore].
	BeginBetween(ctx context.Context, level sql.IsolationLevel, before, after string) (Tx, error)
}

func (h *Handle) beginOnGateway(ctx context.Context, level sql.IsolationLevel, opts TxOptions) (Tx, error) {
	bounded := opts.Bounded || opts.Abandons
	before, after := dialect.GatewayTx{
		Scatters: opts.Scatters, Leveled: level != sql.LevelDefault, Brief: bounded, Impatient: bounded && !opts.Patient,
	}.Around()
	return h.driver.(Bracketer).BeginBetween(ctx, level, before, after)
}

// Confine is for a transaction that has taken a lock with a read. It keeps it from going on to any other shard, where
// its writes would commit after the lock had been freed, and fails if it has been to one.
func (h *Handle) Confine(ctx context.Context) error {
	server, err := h.Server(ctx)
	if err != nil || !server.Gateway {
		return err
	}
	return h.Unhooked().Exec(ctx, stmt.Text("SAVEPOINT rowlatch_shard"))
}

// Aside returns a handle for questions about the server that name no row. In a transaction a gateway would send
// each to some shard, and so bring that in. They go on another connection there, and on h's elsewhere.
func (h *Handle) Aside() *Handle {
	c := *h
	c.aside = true
	return &c
}

var errCrossShard = errs.Unsupported("Vitess commits shards one by one, so a transaction must keep to one, and this one wrote nothing: " +
	"give its rows, and any idempotency Scope, the same sharding value, and where a lease is on another shard use fencedwrite with its token")

// explainGateway makes what a gateway cannot do match [errors.ErrUnsupported].
func explainGateway(err error) error {
	switch {
	case errors.Is(err, errors.ErrUnsupported):
	case dialect.IsCrossShard(err):
		return fmt.Errorf("%w (%w)", errCrossShard, hushed{err})
	case dialect.IsUnroutable(err):
		return fmt.Errorf("%w (%w)", err, errs.Unsupported("vtgate cannot route this statement; "+
			"a sharded keyspace needs each table in its VSchema, and `rowlatch migrate vschema` prints rowlatch's"))
	}
	return err
}

// hushed leaves out vtgate's dump of its session.
type hushed struct{ error }

func (hushed) Error() string { return "multi-db transaction attempted" }

func (e hushed) Unwrap() error { return e.error }
