package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/pessimistic"
)

const maxFailures = 100 // orders that one sweep may fail to close

// Housekeep stands for leader until ctx ends. Run it in every instance: the one
// that leads closes overdue orders, and another takes over if it dies.
func (s *Store) Housekeep(ctx context.Context) error {
	locks, err := lease.New(s.db, lease.Config{TTL: s.config.LeaderTTL, Logger: s.config.Logger})
	if err != nil {
		return err
	}
	defer locks.Close()
	err = locks.Lead(ctx, "shop:leader", func(ctx context.Context, l *lease.Lock) error {
		s.config.Logger.Info("leading", "token", l.Token())
		sweep := time.Tick(s.config.SweepEvery)
		for {
			var err error
			select {
			case <-sweep:
				err = s.closeOverdue(ctx, l)
			case <-ctx.Done(): // the lease is lost, or the instance is stopping
				return ctx.Err()
			}
			// To return the error would resign. The next round tries again.
			if err != nil && ctx.Err() == nil {
				s.config.Logger.Error("housekeeping failed", "err", err)
			}
		}
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// closeOverdue gives each order a transaction of its own, which keeps locks
// short and lets the others close if one cannot.
func (s *Store) closeOverdue(ctx context.Context, l *lease.Lock) error {
	var failed []int64
	var errs []error
	for len(failed) < maxFailures {
		id, err := s.closeNext(ctx, l, failed)
		switch {
		case id == 0 || errors.Is(err, rowlatch.ErrLockLost):
			return errors.Join(append(errs, err)...)
		case err != nil:
			failed, errs = append(failed, id), append(errs, err)
		default:
			s.config.Logger.Info("closed an overdue order", "order", id)
		}
	}
	return errors.Join(errs...)
}

// closeNext closes the longest overdue order that is not in skip, and that
// nobody is paying or cancelling. It returns the id, or 0 if it found none.
func (s *Store) closeNext(ctx context.Context, l *lease.Lock, skip []int64) (id int64, err error) {
	due := []rowlatch.Clause{orderStatus.In(Unpaid), rowlatch.AtMost("expires_at", rowlatch.Now()), rowlatch.OrderBy("expires_at")}
	for _, id := range skip {
		due = append(due, rowlatch.NotEqual("id", id))
	}
	err = rowlatch.InTx(ctx, s.db, func(ctx context.Context, tx *rowlatch.DB) error {
		id = 0
		ids, err := pessimistic.Next[int64](ctx, tx, orders, 1, due...)
		if err != nil || len(ids) == 0 {
			return err
		}
		id = ids[0]
		// The guard refuses the write of a leader that stalled and was replaced.
		_, err = move(ctx, tx, id, Expired, l.Guard())
		return err
	}, rowlatch.Isolation(sql.LevelReadCommitted))
	return id, err
}
