package store

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/lease"
)

const maxFailures = 100 // orders that one sweep may fail to close

// Housekeep stands for leader until ctx ends. Run it in every instance: the one
// that leads closes overdue orders, and another takes over if it dies.
func (s *Store) Housekeep(ctx context.Context) error {
	return s.locks.Lead(ctx, "shop:leader", func(ctx context.Context, l *lease.Lock) error {
		slog.Info("leading", "token", l.Token())
		return poll(ctx, s.config.SweepEvery, "housekeeping failed", func() error { return s.closeOverdue(ctx, l) })
	}, lease.TTL(s.config.LeaderTTL))
}

// closeOverdue gives each order a transaction of its own, which keeps locks
// short and lets the others close if one cannot.
func (s *Store) closeOverdue(ctx context.Context, l *lease.Lock) error {
	var ids []int64
	next := []rowlatch.Clause{
		rowlatch.AtMost("expires_at", rowlatch.Now()), rowlatch.OrderBy("expires_at"), rowlatch.Limit(1), rowlatch.ReturningKeys(&ids),
		l.Guard(), // refuses the write of a leader that stalled and was replaced
	}
	var errs []error
	for len(errs) < maxFailures {
		ids = nil
		_, err := transact(ctx, s, func(ctx context.Context) (Order, error) {
			if n, err := orderStatus.TransitionAll(ctx, s.db(ctx), Expired, next...); err != nil || n == 0 {
				return Order{}, err
			}
			return s.settle(ctx, ids[0])
		}, rowlatch.Isolation(sql.LevelReadCommitted))
		if len(ids) == 0 {
			return errors.Join(append(errs, err)...)
		}
		if err != nil {
			errs, next = append(errs, err), append(next, rowlatch.NotEqual("id", ids[0]))
		}
	}
	return errors.Join(errs...)
}

// poll runs work once in each period until ctx ends. After a failure, the next round tries again.
func poll(ctx context.Context, period time.Duration, failure string, work func() error) error {
	for tick := time.Tick(period); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
			if err := work(); err != nil && ctx.Err() == nil {
				slog.Error(failure, "err", err)
			}
		}
	}
}
