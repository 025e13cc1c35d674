package doctest

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/rowlatchtest"
)

func TestLeases(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		ctx, accounts := t.Context(), rowlatch.Table{Name: "accounts"}
		recompute := func(context.Context, int) (int64, error) { return 7, nil }
		example := func(db *rowlatch.DB) error {
			locks, err := lease.New(db, lease.Config{}) // One locker is enough for a process.
			if err != nil {
				return err
			}
			defer locks.Close()

			return locks.Do(ctx, "account:42", func(ctx context.Context, l *lease.Lock) error {
				balance, err := recompute(ctx, 42) // ctx ends if the lease is lost.
				if err != nil {
					return err
				}
				return accounts.Update(ctx, db, 42, rowlatch.Set("balance", balance), l.Guard())
			}, lease.Wait(30*time.Second))
		}
		must(t, example(target.DB))
		wantBalance(t, target, 7)
		target.Exec(t, `UPDATE accounts SET balance = 8`)
		is(t, example(rowlatchtest.LostLease(t, target.DB, "account:42")), rowlatch.ErrLockLost)
		wantBalance(t, target, 8)
	})
}

func TestOperations(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		db, podName := target.DB, "web-1"

		locks, err := lease.New(db, lease.Config{Logger: slog.Default(), Owner: podName})

		must(t, err)
		defer locks.Close()
		_, err = locks.Lock(t.Context(), "nightly")
		must(t, err)
		holder, _, err := locks.Holder(t.Context(), "nightly")
		must(t, err)
		same(t, holder.Owner, podName)
	})
}

func TestScheduledJobs(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		db := target.DB
		var reported time.Time
		sendReport := func(_ context.Context, _, to time.Time) error {
			reported = to
			stop()
			return nil
		}
		is(t, func() error {
			locks, err := lease.New(db, lease.Config{Logger: slog.Default()}) // The logger gets the job's errors.
			if err != nil {
				return err
			}
			defer locks.Close()

			// Every runs until ctx ends, so a service calls it in a goroutine of its own.
			return locks.Every(ctx, "report", time.Hour, func(ctx context.Context, _ *lease.Lock, tick time.Time) error {
				return sendReport(ctx, tick.Add(-time.Hour), tick)
			})
		}(), context.Canceled)
		same(t, target.Int(t, `SELECT tick FROM rowlatch_ticks`), reported.Truncate(time.Hour).UnixMicro())
	})
}
