package lease_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/rowlatchtest"
)

// failing returns db with a hook that keeps the calls for which fails is true from being sent.
func failing(db *rowlatch.DB, fails func(conn.Call) bool) *rowlatch.DB {
	return intercept(db, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		if fails(call) {
			return conn.Result{}, conn.NotSent(io.ErrUnexpectedEOF)
		}
		return run()
	})
}

func TestSuccessIsRecordedThroughAShutdownAndFailures(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		const failures = 5 // more than the store outlasts by itself
		var reads, writes atomic.Int32
		locks := locker(t, failing(db.DB, func(call conn.Call) bool {
			if readsTick(call) { // the first is before the lease is taken
				n := reads.Add(1)
				return n > 1 && n <= 1+failures
			}
			return writesTick(call) && writes.Add(1) <= failures
		}), lease.Config{})
		wantRan(t, locks, hour(1), true)
		if wantLastTick(t, db, hour(1)); writes.Swap(failures-1) <= failures {
			t.Error("the failures were not met")
		}

		ctx, shutDown := context.WithCancel(t.Context())
		defer shutDown()
		wantOnce(t, onceLater(ctx, locks, hour(2), func(context.Context, *lease.Lock) error { shutDown(); return nil }), true, nil)
		wantLastTick(t, db, hour(2))
	})
}

func TestSuccessIsRecordedAfterAnUnansweredCommit(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		locks := locker(t, db.Open(t, testdb.Addr(proxy.Addr())).DB, lease.Config{})
		var cut <-chan struct{}
		wantOnce(t, onceLater(t.Context(), locks, hour(1), func(context.Context, *lease.Lock) error {
			if db.Dialect == rowlatch.MySQL && !db.Vitess {
				cut = proxy.CutAfter("COMMIT AND NO CHAIN")
			} else {
				cut = proxy.CutAfterCommit()
			}
			return nil
		}), true, nil)
		receive(t, cut)
		wantLastTick(t, db, hour(1))
	}, testdb.NotSQLite)
}

func TestUnansweredCommitAndThenALossIsAnUnknownOutcome(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var recording atomic.Bool
		locks := locker(t, intercept(db.DB, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			res, err := run()
			if writesTick(call) {
				recording.Store(true)
			}
			if commits := call.Step == conn.StepCommit || strings.HasPrefix(call.SQL, "COMMIT"); commits && recording.Swap(false) {
				expire(t, db, "job")
				return res, io.ErrUnexpectedEOF
			}
			return res, err
		}), lease.Config{})
		ran, err := locks.Once(t.Context(), "job", hour(1), doNothing)
		if !ran || !errors.Is(err, rowlatch.ErrUnknownOutcome) || !errors.Is(err, rowlatch.ErrLockLost) {
			t.Errorf("Once = %t, %v", ran, err)
		}
		wantLastTick(t, db, hour(1))
	}, bothProtocols)
}

func TestRecordingDoesNotHoldUpAShutdownForEver(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		locks := locker(t, failing(db.DB, writesTick), lease.Config{})
		ctx, shutDown := context.WithCancel(t.Context())
		defer shutDown()
		ran, err := locks.Once(ctx, "job", hour(1), func(context.Context, *lease.Lock) error { shutDown(); return nil })
		if wantText(t, err, "the job succeeded, but"); !ran {
			t.Error("ran is false")
		}
		wantRan(t, instance(t, db), hour(1), true)
	}, testdb.Only(testdb.SQLite))
}

func TestLostLeaseRecordsNothing(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		a, b := instance(t, db), instance(t, db)
		loses := func(tick time.Time, lose func(*lease.Lock)) {
			t.Helper()
			ran, err := a.Once(t.Context(), "job", tick, func(_ context.Context, l *lease.Lock) error { lose(l); return nil })
			if wantIs(t, err, rowlatch.ErrLockLost); !ran || errors.Is(err, rowlatch.ErrUnknownOutcome) {
				t.Fatalf("Once = %t, %v", ran, err)
			}
		}
		loses(hour(1), func(l *lease.Lock) { rowlatchtest.Revoke(t, l) })
		wantLastTick(t, db, time.Time{})

		// The holder knows nothing of these, so the server has to refuse.
		var finish func(error)
		loses(hour(1), func(*lease.Lock) {
			expire(t, db, "job")
			finish = midRun(t, b, hour(1))
		})
		finish(errJob)
		wantLastTick(t, db, time.Time{})
		loses(hour(3), func(*lease.Lock) {
			expire(t, db, "job")
			wantRan(t, b, hour(2), true)
		})
		wantLastTick(t, db, hour(2))
	})
}

func TestLastTickOnlyMovesForward(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		finish := midRun(t, instance(t, db), hour(1))
		db.Exec(t, `INSERT INTO rowlatch_ticks (name, tick, finished_at) VALUES (?, ?, 1)`, []byte("job"), hour(5).UnixMicro())
		finish(nil)
		wantLastTick(t, db, hour(5))
	}, perServer)
}

func TestOnceUnderTheSessionsDefaults(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		opts := []testdb.Option{testdb.Param("autocommit", "0"), testdb.Param("sql_safe_updates", "1"), testdb.Param("time_zone", "'+09:00'")}
		switch db.Server {
		case testdb.MySQL:
			opts = append(opts, testdb.Param("transaction_isolation", "'SERIALIZABLE'"))
		case testdb.MariaDB:
			opts = append(opts, testdb.Param("tx_isolation", "'SERIALIZABLE'"))
		default:
			opts = nil
			db.Exec(t, `ALTER DATABASE `+db.Quote(db.Database)+` SET default_transaction_isolation = serializable`)
			db.Exec(t, `ALTER DATABASE `+db.Quote(db.Database)+` SET synchronous_commit = off`)
			db.Exec(t, `CREATE FUNCTION insist() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN
				ASSERT current_setting(''synchronous_commit'') = ''on'', ''the tick would not be durable''; RETURN NEW; END'`)
			db.Exec(t, `CREATE CONSTRAINT TRIGGER insist AFTER INSERT OR UPDATE ON rowlatch_ticks INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION insist()`)
			if db.Server == testdb.PgBouncer {
				db.KillSessions(t) // the pooler's own connections have the old defaults
			}
		}
		a, b := locker(t, db.Open(t, opts...).DB, lease.Config{}), locker(t, db.Open(t, opts...).DB, lease.Config{})
		for n := range 2 {
			finish := midRun(t, a, hour(n))
			wantRan(t, b, hour(n), false)
			finish(nil)
			wantRan(t, b, hour(n), false)
		}
	}, testdb.NotSQLite)
}

// Running the job again and again would be worse than stopping.
func TestEveryReturnsIfItCannotRecord(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `ALTER TABLE rowlatch_ticks DROP COLUMN finished_at`)
		runs := 0
		err := instance(t, db).Every(t.Context(), "job", decade, func(context.Context, *lease.Lock, time.Time) error { runs++; return nil })
		if runs != 1 || !strings.Contains(err.Error(), "was not recorded") {
			t.Errorf("after %d runs: %v", runs, err)
		}
	}, perServer)
}
