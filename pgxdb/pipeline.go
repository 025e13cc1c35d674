package pgxdb

import (
	"context"
	"fmt"
	"hash/fnv"

	"github.com/jackc/pgx/v5"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// pipeline is a transaction whose BEGIN and COMMIT travel with other statements.
// See [conn.Pipeliner].
type pipeline struct {
	single
	begun, ended bool
}

func (p pool) Pipeline(ctx context.Context) (conn.Beginner, func(context.Context), error) {
	c, err := p.pool.Acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	line := &pipeline{single: single{c.Conn()}}
	return line, func(ctx context.Context) {
		defer c.Release() // which closes a connection that is still in a transaction
		rollback(ctx, line.conn)
	}, nil
}

func (p *pipeline) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	if p.ended {
		return p.single.Run(ctx, s)
	}
	var batch pgx.Batch
	if !p.begun {
		batch.Queue("begin isolation level read committed")
		lineUp(&batch, s)
	}
	var res conn.Result
	queue(&batch, s, &res)
	var standby conn.StandbyWatch
	if s.Stores {
		standby = watchStandby(p.conn)
		batch.Queue("commit")
	}
	p.begun, p.ended = true, s.Stores
	err := send(ctx, p.conn, &batch)
	if err != nil {
		p.ended = true
		if rollback(ctx, p.conn) {
			return conn.Result{}, conn.NotSent(err)
		}
	}
	if s.Stores {
		err = standby.Check(ctx, err)
	}
	return res, err
}

// lineUp has callers of the same locking read go one at a time, in order. At
// the row itself, every commit would wake them all, and any of them could win.
// With another role or search path, the same text may mean another row.
func lineUp(batch *pgx.Batch, read conn.Statement) {
	hash := fnv.New64a()
	_, _ = fmt.Fprintln(hash, read.SQL, read.Args) // a hash takes every write
	key := int64(dialect.ReservedKeys<<52 | hash.Sum64()>>12)
	batch.Queue("select pg_advisory_xact_lock($1::int, $2::int # hashtext(current_user || current_setting('search_path')))", key>>32, key<<32>>32)
}
