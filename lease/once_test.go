package lease_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/pgxdb"
)

func TestOnceRunsEachTickOnce(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var log jobLog
		a, b := log.locker(t, db.DB), instance(t, db)
		wantRan(t, a, time.Unix(-1, 0), true)
		wantRan(t, a, time.Unix(0, 0), true)
		wantRan(t, a, hour(2), true)
		for _, same := range []time.Time{hour(2), hour(2).In(time.FixedZone("", -5*3600)), hour(2).Add(999), hour(1)} {
			wantRan(t, a, same, false)
			wantRan(t, b, same, false)
		}
		if calls, locks := len(log.outcomes("lease.once")), len(log.outcomes("lease.lock")); calls != 7 || locks != 3 {
			t.Errorf("%d calls took the lease %d times, want 7 and 3", calls, locks)
		}
		wantRan(t, b, hour(2).Add(time.Microsecond), true)

		_, err := a.Prune(t.Context(), 0)
		must(t, err)
		wantRan(t, a, hour(2), false)
		for _, other := range []string{"Job", "job ", strings.Repeat("é", 256)} {
			if ran, err := a.Once(t.Context(), other, hour(2), doNothing); !ran || err != nil {
				t.Errorf("%q: %t, %v", other, ran, err)
			}
		}

		monotonic := time.Now().Add(-time.Hour)
		wantRan(t, a, monotonic, true)
		wantRan(t, b, monotonic.Round(0).UTC(), false)
		wantRan(t, a, time.Now().Add(30*time.Second), true)
	})
}

func TestOnceLeavesAFailedTickOpen(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		a, b := instance(t, db), instance(t, db)
		finish := midRun(t, a, hour(1))
		for _, tick := range []time.Time{hour(1), hour(2)} {
			wantRan(t, a, tick, false)
			wantRan(t, b, tick, false)
		}
		finish(errJob)
		// An error of the function's own is never taken for a refusal of the lease.
		midRun(t, a, hour(1))(rowlatch.ErrLocked)

		for want, leave := range map[any]func(){"boom": func() { panic("boom") }, nil: runtime.Goexit} {
			left := make(chan any)
			go func() {
				defer func() { left <- recover() }()
				_, err := a.Once(t.Context(), "job", hour(1), func(context.Context, *lease.Lock) error { leave(); return nil })
				t.Errorf("Once returned %v", err)
			}()
			if got := receive(t, left); got != want {
				t.Errorf("recovered %v, want %v", got, want)
			}
		}

		plain := lock(t, a, "job")
		wantRan(t, b, hour(1), false)
		must(t, plain.Unlock(t.Context()))
		wantLastTick(t, db, time.Time{})
		wantRan(t, b, hour(1), true)

		// The mark of a holder that was leaving does not pass to the next.
		plain = lock(t, a, "job")
		wantRan(t, b, hour(2), false)
		must(t, plain.Unlock(t.Context()))
	})
}

func TestOnceAmongRacers(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		lockers := []*lease.Locker{instance(t, db), instance(t, db), instance(t, db)}
		for n := range 5 {
			var runs atomic.Int32
			var racers sync.WaitGroup
			for i := range 6 {
				racers.Go(func() {
					if _, err := lockers[i%3].Once(t.Context(), "job", hour(n), func(context.Context, *lease.Lock) error { runs.Add(1); return nil }); err != nil {
						t.Error(err)
					}
				})
			}
			if racers.Wait(); runs.Load() != 1 {
				t.Fatalf("tick %d ran %d times", n, runs.Load())
			}
		}
	})
}

// A slow caller has seen tick 1 open, and gets the lease only when that is done.
func TestOnceThatComesTooLateRunsNothingAndCostsNoTick(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, sawOpen, held := t.Context(), make(chan struct{}), make(chan struct{})
		take, look := make(chan struct{}), make(chan struct{})
		pause := func(reached, resume chan struct{}) {
			close(reached)
			select {
			case <-resume:
			case <-ctx.Done():
			}
		}
		slowLog := jobLog{onEnd: func(op string, _ error) {
			if op == "lease.lock" {
				pause(held, look)
			}
		}}
		slowLog.config.Also = func(context.Context, string, func(error)) (func(context.Context) error, error) {
			pause(sawOpen, take)
			return func(context.Context) error { return nil }, nil
		}
		late := onceLater(ctx, slowLog.locker(t, db.DB), hour(1), doNothing)
		receive(t, sawOpen)
		wantRan(t, instance(t, db), hour(1), true)
		close(take)
		receive(t, held)

		var log jobLog
		next := onceLater(ctx, log.locker(t, db.Open(t).DB), hour(2), doNothing)
		log.await(t, "lease.lock", 2) // it was refused, and has not given way
		close(look)
		wantOnce(t, late, false, nil)
		wantOnce(t, next, true, nil)
	})
}

func TestOnceWaitsIfAsked(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		a := instance(t, db)
		for n, verdict := range []error{nil, errJob} {
			var log jobLog
			b, finish := log.locker(t, db.DB), midRun(t, a, hour(n))
			waiter := onceLater(t.Context(), b, hour(n), doNothing, lease.Wait(long))
			log.await(t, "lease.lock", 2)
			wantRan(t, b, hour(n), false, lease.Wait(time.Millisecond))
			finish(verdict)
			wantOnce(t, waiter, verdict != nil, nil)
		}
	}, perServer)
}

func TestOnceGivesWayToTheLockOfAlso(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		taken := func(context.Context, string, func(error)) (func(context.Context) error, error) {
			return nil, rowlatch.ErrLocked
		}
		wantRan(t, locker(t, db.DB, lease.Config{Also: taken}), hour(1), false)
	}, testdb.Only(testdb.SQLite))
}

func TestOnceRefusesBadInput(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, locks := t.Context(), instance(t, db)
		refuses := func(text, name string, tick time.Time, fn func(context.Context, *lease.Lock) error, opts ...lease.Option) {
			t.Helper()
			ran, err := locks.Once(ctx, name, tick, fn, opts...)
			if wantText(t, err, text); ran {
				t.Errorf("it ran despite %v", err)
			}
		}
		refuses("name is empty", "", hour(1), doNothing)
		refuses("is nil", "job", hour(1), nil)
		refuses("Slots(2)", "job", hour(1), doNothing, lease.Slots(2))
		refuses("MinHold", "job", hour(1), doNothing, lease.MinHold(time.Second))
		refuses("TTL", "job", hour(1), doNothing, lease.TTL(-1))
		for _, tick := range []time.Time{{}, time.Time{}.Add(1), time.Unix(math.MinInt64/2, 0)} {
			refuses("zero time", "job", tick, doNothing)
		}
		for _, tick := range []time.Time{time.Now().Add(10 * time.Minute), time.Unix(math.MaxInt64/2, 0)} {
			refuses("more than a minute ahead", "job", tick, doNothing)
		}
		wantLastTick(t, db, time.Time{})

		wantOnce(t, onceLater(ctx, locks, hour(1), func(ctx context.Context, _ *lease.Lock) error {
			if _, err := locks.Once(ctx, "job", hour(1), doNothing); err == nil || !strings.Contains(err.Error(), "re-entrant") {
				t.Errorf("a call within the run returned %v", err)
			}
			return nil
		}, nil, lease.Slots(1), lease.MinHold(0), lease.MaxHold(long), lease.NoRenew(), lease.Metadata("m")), true, nil)

		ended, cancel := context.WithCancel(ctx)
		cancel()
		if ran, err := locks.Once(ended, "job", hour(2), doNothing); ran || !errors.Is(err, context.Canceled) || errors.Is(err, rowlatch.ErrUnknownOutcome) {
			t.Errorf("with an ended context: %t, %v", ran, err)
		}
		must(t, locks.Close())
		refuses("closed", "job", hour(2), doNothing)
	}, perServer)
}

func TestJobsNeedTheirMigrationAndLeasesDoNot(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, locks := t.Context(), instance(t, db)
		db.Exec(t, `DROP TABLE rowlatch_ticks`)
		ran, err := locks.Once(ctx, "job", hour(1), doNothing)
		if wantText(t, err, "migrations.Up"); ran {
			t.Error("it ran")
		}
		wantText(t, locks.Every(ctx, "job", time.Hour, func(context.Context, *lease.Lock, time.Time) error { return nil }), "migrations.Up")
		must(t, locks.Do(ctx, "job", doNothing))
	})
}

func TestOnceInAnotherSchema(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		schema := db.Schema(t)
		must(t, migrations.Up(t.Context(), db.SQL, db.Dialect, migrations.Schema(schema)))
		there := locker(t, db.DB, lease.Config{Schema: schema})
		wantRan(t, there, hour(1), true)
		wantRan(t, there, hour(1), false)
		wantLastTick(t, db, time.Time{})
	}, perServer, testdb.NotSQLite)
}

func TestOnceOnAPoolOfOne(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		pool := db.Open(t, testdb.Size(1)).DB
		locks := locker(t, pool, lease.Config{MaxConns: 1})
		wantOnce(t, onceLater(t.Context(), locks, hour(1), func(ctx context.Context, l *lease.Lock) error {
			return accounts.Update(ctx, pool, 1, rowlatch.Add("balance", 1), l.Guard())
		}), true, nil)
		wantRan(t, locks, hour(1), false)
	}, testdb.Only(testdb.AdapterPgx, testdb.SQLite))
}

func TestTicksStayWithTheLeasesOnAPoolWithTenants(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		type tenantKey struct{}
		tenant := db.Schema(t)
		must(t, migrations.Up(t.Context(), db.SQL, db.Dialect, migrations.Schema(tenant)))
		config, err := pgxpool.ParseConfig(db.DSN)
		must(t, err)
		config.PrepareConn = func(ctx context.Context, c *pgx.Conn) (bool, error) {
			path, ok := ctx.Value(tenantKey{}).(string)
			if !ok {
				path = "public"
			}
			_, err := c.Exec(ctx, "SELECT set_config('search_path', $1, false)", path)
			return true, err
		}
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		must(t, err)
		t.Cleanup(pool.Close)

		locks, ctx := locker(t, pgxdb.Wrap(pool), lease.Config{}), context.WithValue(t.Context(), tenantKey{}, tenant)
		wantOnce(t, onceLater(ctx, locks, hour(1), doNothing), true, nil)
		wantOnce(t, onceLater(ctx, locks, hour(1), doNothing), false, nil)
		wantLastTick(t, db, hour(1))
	}, testdb.Only("postgres/pgx"))
}
