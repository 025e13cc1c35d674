// Package pgxdb connects rowlatch to PostgreSQL through pgx v5's native
// interface. For pgx's database/sql driver, use package sqldb.
//
// [Wrap] makes a [rowlatch.DB] from a pool, a connection or a transaction.
// [Unwrap] goes the other way, so that your own SQL, or code that sqlc
// generated, joins a transaction begun by [rowlatch.InTx].
//
// On a pool, optimistic.Store, Apply and idempotency.Do send several statements in one round
// trip. They do not if the pool has a Tracer, PrepareConn or BeforeAcquire. Calls on a
// grouped handle are still grouped under a Tracer.
//
// Behind a transaction pooler that does not track prepared statements, add
// default_query_exec_mode=cache_describe to the DSN.
package pgxdb

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// Querier is what pgx's pools, connections and transactions have in common.
// It satisfies the DBTX interface that sqlc generates.
type Querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults
	CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error)
}

// Wrap returns a handle on a *pgxpool.Pool, a *pgxpool.Conn, a *pgx.Conn or a
// pgx.Tx. It does no I/O, and q stays yours to close, commit or roll back.
// Given nil or any other type, it returns a handle whose every use fails with
// an error that says so.
func Wrap(q Querier) *rowlatch.DB {
	var d conn.Driver
	switch q := q.(type) {
	case *pgxpool.Pool:
		if q != nil {
			state := conn.StateOf(q)
			d = pool{q, state, conn.Part[sharing](state)}
		}
	case *pgxpool.Conn:
		if q != nil {
			d = acquired{single{q.Conn()}, poolOf(q)}
		}
	case *pgx.Conn:
		if q != nil {
			d = single{q}
		}
	case watchedTx:
		return (*rowlatch.DB)(q.h.Through(transaction{q.Tx}))
	case pgx.Tx:
		d = transaction{q}
	}
	if d == nil {
		err := fmt.Errorf("rowlatch: pgxdb.Wrap needs a non-nil *pgxpool.Pool, *pgxpool.Conn, *pgx.Conn or pgx.Tx, and got %T", q)
		return (*rowlatch.DB)(conn.Invalid(err))
	}
	return (*rowlatch.DB)(conn.New(d, dialect.Postgres))
}

// Unwrap returns the pool, connection or pgx.Tx that db runs on, or nil if db
// did not come from this package. Leave the end of a transaction to whoever
// began it.
//
// If rowlatch began the transaction, it sees a deadlock or a serialization failure
// in your SQL, and runs your function again whichever error that returns.
func Unwrap(db *rowlatch.DB) Querier {
	h := (*conn.Handle)(db)
	if h.Spent() {
		return spentTx{h.Err()}
	}
	d, ok := h.Driver().(interface{ querier() Querier })
	if !ok {
		return nil
	}
	q := d.querier()
	if tx, ok := q.(pgx.Tx); ok && h.Tx().Owned() {
		return watchedTx{Tx: tx, h: h}
	}
	return q
}
