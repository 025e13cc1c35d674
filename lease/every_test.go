package lease_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

// everyLater runs Every in the background. stop ends its context, and returns its result.
func everyLater(t *testing.T, locks *lease.Locker, period time.Duration, fn func(time.Time) error) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		done <- locks.Every(ctx, "job", period, func(_ context.Context, _ *lease.Lock, tick time.Time) error { return fn(tick) })
	}()
	return func() error {
		cancel()
		return receive(t, done)
	}
}

func awaitLastTick(t *testing.T, db *testdb.Target, least time.Time) {
	t.Helper()
	testdb.Eventually(t, "a tick to succeed", func() bool { return !lastTick(t, db).Before(least) })
}

func TestEveryRunsOnlyTheLatestTick(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		const period = 70 * time.Millisecond // time.Truncate counts this from another day
		locks := instance(t, db)
		wantRan(t, locks, hour(1), true)
		var ticks []time.Time
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		err := locks.Every(ctx, "job", period, func(_ context.Context, _ *lease.Lock, tick time.Time) error {
			if tick.UnixNano()%int64(period) != 0 || tick.Location() != time.UTC || time.Since(tick).Abs() > time.Hour {
				t.Errorf("the tick is %v", tick)
			}
			if n := len(ticks); n > 0 && !tick.After(ticks[n-1]) {
				t.Errorf("%v came after %v", tick, ticks)
			}
			switch ticks = append(ticks, tick); len(ticks) {
			case 2:
				time.Sleep(3*period + period/2)
			case 4:
				cancel()
			}
			return nil
		})
		wantIs(t, err, context.Canceled)
		if wantLastTick(t, db, ticks[3]); ticks[2].Sub(ticks[1]) < 3*period {
			t.Errorf("it made up for a tick that passed during the second run: %v", ticks)
		}
	})
}

func TestEveryFitsItsTTLToThePeriod(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		for name, c := range map[string]struct {
			period, config, want time.Duration
			opts                 []lease.Option
		}{
			"short":      {period: 30 * time.Second, want: 10 * time.Second},
			"long":       {period: time.Hour, want: 15 * time.Second},
			"configured": {period: time.Second, config: time.Hour, want: time.Hour},
			"option":     {period: time.Second, want: time.Hour, opts: []lease.Option{lease.TTL(time.Hour)}},
		} {
			ctx, cancel := context.WithCancel(t.Context())
			locks, err := lease.New(db.DB, lease.Config{TTL: c.config})
			must(t, err)
			err = locks.Every(ctx, name, c.period, func(context.Context, *lease.Lock, time.Time) error {
				defer cancel()
				got := time.Duration(db.Int(t, `SELECT expires_at - acquired_at FROM rowlatch_leases WHERE name = ?`, []byte(name))) * time.Microsecond
				if got.Round(time.Second) != c.want {
					t.Errorf("%s: the TTL is %v, want %v", name, got, c.want)
				}
				return nil
			}, append([]lease.Option{lease.NoRenew()}, c.opts...)...)
			wantIs(t, errors.Join(err, locks.Close()), context.Canceled)
		}
	}, testdb.Only("postgres/pgx"))
}

func TestEveryReportsFailuresAndRetries(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		// The second is for good when it is the locker's own.
		verdicts := []error{errJob, errors.ErrUnsupported, nil}
		var log jobLog
		var runs atomic.Int32
		stop := everyLater(t, log.locker(t, db.DB), decade, func(time.Time) error { return verdicts[runs.Add(1)-1] })
		log.await(t, "lease.every", 3)
		wantIs(t, stop(), context.Canceled)
		for i, err := range log.outcomes("lease.every") {
			wantIs(t, err, verdicts[i])
		}
		log.awaitLine(t, errJob.Error())
		awaitLastTick(t, db, time.Now().Add(-decade))
	}, bothProtocols)
}

func TestEveryTakesOverFromAHolderThatFails(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		finish := midRun(t, instance(t, db), hour(1))
		var log jobLog
		stop := everyLater(t, log.locker(t, db.DB), decade, func(time.Time) error { return nil })
		time.Sleep(200 * time.Millisecond)
		if wantLastTick(t, db, time.Time{}); len(log.outcomes("lease.every")) > 0 {
			t.Error("it tried the lease of a holder that was running")
		}
		finish(errJob)
		awaitLastTick(t, db, time.Now().Add(-decade))
		wantIs(t, stop(), context.Canceled)
	}, perServer)
}

func TestEveryOutlastsAnOutageAndALoss(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		proxy.Refuse()
		var log jobLog
		started, resume := make(chan struct{}), make(chan struct{})
		var runs atomic.Int32
		stop := everyLater(t, log.locker(t, db.Open(t, testdb.Addr(proxy.Addr())).DB), decade, func(time.Time) error {
			if runs.Add(1) == 1 {
				close(started)
				<-resume
			}
			return nil
		})
		log.awaitLine(t, "will be tried again")
		proxy.Accept()
		receive(t, started)
		proxy.Cut()
		expire(t, db, "job")
		close(resume)
		awaitLastTick(t, db, time.Now().Add(-decade))
		wantIs(t, stop(), context.Canceled)
		if wantIs(t, errors.Join(log.outcomes("lease.every")...), rowlatch.ErrLockLost); runs.Load() != 2 {
			t.Errorf("%d runs, want 2", runs.Load())
		}
	}, perServer, testdb.NotSQLite)
}

func TestEveryOutlastsAFullLocker(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		log := jobLog{config: lease.Config{MaxHeld: 1}}
		locks := log.locker(t, db.DB)
		other := lock(t, locks, "other")
		stop := everyLater(t, locks, decade, func(time.Time) error { return nil })
		log.awaitLine(t, "MaxHeld")
		must(t, other.Unlock(t.Context()))
		awaitLastTick(t, db, time.Now().Add(-decade))
		wantIs(t, stop(), context.Canceled)
	}, testdb.Only(testdb.SQLite))
}

func TestEveryReturnsOnClose(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		for _, running := range []bool{true, false} {
			var log jobLog
			locks, started, done := log.locker(t, db.DB), make(chan struct{}), make(chan error, 1)
			go func() {
				done <- locks.Every(t.Context(), "job", decade, func(ctx context.Context, _ *lease.Lock, _ time.Time) error {
					if close(started); running {
						<-ctx.Done()
					}
					return nil
				})
			}()
			if receive(t, started); !running {
				log.await(t, "lease.every", 1)
			}
			must(t, locks.Close())
			wantIs(t, receive(t, done), errs.ErrClosed)
			if open := lastTick(t, db).IsZero(); open != running {
				t.Errorf("running is %t, and open is %t", running, open)
			}
		}
	}, perServer)
}

func TestEveryWarnsOfAClockThatWentBack(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `INSERT INTO rowlatch_ticks (name, tick, finished_at) VALUES (?, ?, 1)`, []byte("job"), time.Now().Add(decade).UnixMicro())
		var log jobLog
		stop := everyLater(t, log.locker(t, db.DB), time.Hour, func(tick time.Time) error {
			t.Errorf("%v ran", tick)
			return nil
		})
		log.awaitLine(t, "clock has gone back")
		wantIs(t, stop(), context.Canceled)
	}, testdb.Only(testdb.SQLite))
}

func TestEveryRefusesBadInputAndPassesOnAPanic(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, locks := t.Context(), instance(t, db)
		boom := func(context.Context, *lease.Lock, time.Time) error { panic("boom") }
		for _, period := range []time.Duration{-time.Hour, 0, 10*time.Millisecond - 1, decade + 1} {
			wantText(t, locks.Every(ctx, "job", period, boom), "from 10ms to ten years")
		}
		for text, opt := range map[string]lease.Option{"Wait": lease.Wait(0), "MinHold": lease.MinHold(1), "Slots": lease.Slots(2)} {
			wantText(t, locks.Every(ctx, "job", time.Hour, boom, opt), text)
		}
		wantText(t, locks.Every(ctx, "", time.Hour, boom), "name is empty")
		wantText(t, locks.Every(ctx, "job", time.Hour, nil), "is nil")

		defer func() {
			if got := recover(); got != "boom" {
				t.Errorf("recovered %v", got)
			}
			wantRan(t, locks, hour(1), true)
		}()
		t.Errorf("Every returned %v", locks.Every(ctx, "job", time.Hour, boom))
	}, testdb.Only(testdb.SQLite))
}
