package contender

import (
	"context"
	"errors"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/bench/internal/site"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/sqldb"
)

type counter struct{ ID, N, Version int64 }

// call is a job on any handle, and newCall sets one up.
type (
	call    func(context.Context, *rowlatch.DB, Key) error
	newCall func() (call, error)
)

func storeCall(coalesce bool) newCall {
	return func() (call, error) {
		store, err := optimistic.NewStore[counter](site.Counters, optimistic.Config{Coalesce: coalesce})
		return func(ctx context.Context, db *rowlatch.DB, key Key) error {
			_, err := store.Update(ctx, db, key.ID, func(c *counter) error { c.N++; return nil })
			return err
		}, err
	}
}

func addCall() (call, error) {
	return func(ctx context.Context, db *rowlatch.DB, key Key) error {
		return site.Counters.Update(ctx, db, key.ID, rowlatch.Add("n", 1), rowlatch.AtLeast("n", 0))
	}, nil
}

// job makes the call on the handle.
func job(open handle, setUp newCall) func(context.Context, *Instance) (Job, error) {
	return func(ctx context.Context, in *Instance) (Job, error) {
		db, err := open(ctx, in)
		if err != nil {
			return nil, err
		}
		run, err := setUp()
		return func(ctx context.Context, key Key) error { return run(ctx, db, key) }, err
	}
}

// wrapped makes the call in a transaction of database/sql, as under GORM.
func wrapped(setUp newCall) func(context.Context, *Instance) (Job, error) {
	return func(_ context.Context, in *Instance) (Job, error) {
		pool, err := in.sqlPool()
		if err != nil {
			return nil, err
		}
		run, err := setUp()
		return func(ctx context.Context, key Key) error {
			tx, err := pool.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			if err := run(ctx, sqldb.Wrap(tx, in.site.Dialect), key); err != nil {
				return errors.Join(err, tx.Rollback())
			}
			return tx.Commit()
		}, err
	}
}

func advisoryLock(ctx context.Context, in *Instance) (Lock, error) {
	db, err := direct(ctx, in)
	if err != nil {
		return nil, err
	}
	locks, err := advisory.New(db, advisory.Config{})
	if err != nil {
		return nil, err
	}
	in.onClose(locks.Close)
	return func(ctx context.Context, key Key, held func() error) error {
		return locks.Do(ctx, key.Name, func(context.Context, *advisory.Lock) error { return held() })
	}, nil
}

func leaseLock(ctx context.Context, in *Instance) (Lock, error) {
	db, err := direct(ctx, in)
	if err != nil {
		return nil, err
	}
	locks, err := lease.New(db, lease.Config{})
	if err != nil {
		return nil, err
	}
	in.onClose(locks.Close)
	return func(ctx context.Context, key Key, held func() error) error {
		return locks.Do(ctx, key.Name, func(context.Context, *lease.Lock) error { return held() })
	}, nil
}
