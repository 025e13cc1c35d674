// Package store is the shop's repository layer: its rules and its SQL. It knows nothing of HTTP.
//
// Transactions write an existing order first, then the coupon, then products by
// ascending id, so that they wait for each other instead of deadlocking.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/sqldb"
)

const poolSize = 12

// Config configures a [Store]. Every field is required.
type Config struct {
	PayWithin     time.Duration // how long an unpaid order keeps its stock and coupon
	SweepEvery    time.Duration // how often the leader closes overdue orders
	LeaderTTL     time.Duration // how soon a dead leader is replaced
	PublishWithin time.Duration // how long an event's receiver may take, and how soon it is tried again
}

// Store is one instance's access to the shop. It is safe for concurrent use.
//
// Its methods join the transaction that their context is in, if any. They return a [*Refusal], [rowlatch.ErrNotFound]
// or [rowlatch.ErrExists] for what the caller cannot have. After any error but [rowlatch.ErrUnknownOutcome], nothing was written.
type Store struct {
	Pool   *rowlatch.DB // for callers that begin a transaction
	sql    *sql.DB
	locks  *lease.Locker
	config Config
}

// Open connects to the database, given in one of the [DSNForms], and migrates it.
func Open(ctx context.Context, dsn string, config Config) (*Store, error) {
	if min(config.PayWithin, config.SweepEvery, config.LeaderTTL, config.PublishWithin) <= 0 {
		return nil, errors.New("every duration in the configuration must be positive")
	}
	pool, dialect, err := connect(ctx, dsn)
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(poolSize)
	pool.SetMaxIdleConns(poolSize)
	s := &Store{Pool: sqldb.Wrap(pool, dialect), sql: pool, config: config}
	if s.locks, err = lease.New(s.Pool, lease.Config{Logger: slog.Default()}); err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	if err := s.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("migrate %v: %w", dialect, err), s.Close())
	}
	return s, nil
}

// Close closes the connections. [Store.Housekeep] and [Store.Relay] must have returned.
func (s *Store) Close() error { return errors.Join(s.locks.Close(), s.sql.Close()) }

// db is what every statement runs on: the transaction that ctx is in, or else the pool.
func (s *Store) db(ctx context.Context) *rowlatch.DB { return rowlatch.Current(ctx, s.Pool) }

// transact runs fn in a transaction, or in a savepoint if ctx is in one already.
func transact[T any](ctx context.Context, s *Store, fn func(context.Context) (T, error), opts ...rowlatch.TxOption) (result T, err error) {
	err = rowlatch.InTx(ctx, s.db(ctx), func(ctx context.Context, _ *rowlatch.DB) error {
		result, err = fn(ctx)
		return err
	}, opts...)
	return result, err
}

// must is for calls that fail only if the program is wrong.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
