package lease_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
)

// afterGrant returns db with a hook that runs in place of the answer to the first
// grant, and then before each later statement, which it can fail.
func afterGrant(db *rowlatch.DB, hook func(context.Context) error) *rowlatch.DB {
	var taking, taken atomic.Bool
	return intercept(db, func(ctx context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		if taken.Load() && call.Step != conn.StepCommit {
			if err := hook(ctx); err != nil {
				return conn.Result{}, conn.NotSent(err)
			}
			return run()
		}
		res, err := run()
		if strings.Contains(call.SQL, "INSERT") && strings.Contains(call.SQL, "metadata") {
			taking.Store(true)
		}
		stores := call.Step == conn.StepCommit || call.Step == conn.StepWrite && !call.InTx
		if stores && taking.Load() && !taken.Swap(true) {
			err = hook(ctx)
		}
		return res, err
	})
}

// The server grants the lease and is not heard from again, so it cannot be given back yet.
func TestLeaseLeftOnTheServerIsAnUnknownOutcome(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		observer := instance(t, db)
		must(t, lock(t, observer, "job").Unlock(t.Context()))
		for _, cancelled := range []bool{false, true} {
			ctx, cancel := context.WithCancel(t.Context())
			var mended atomic.Bool
			locks := locker(t, afterGrant(db.Open(t).DB, func(context.Context) error {
				if mended.Load() {
					return nil
				}
				if cancelled {
					cancel()
				}
				return io.ErrUnexpectedEOF
			}), lease.Config{})
			_, err := locks.Lock(ctx, "job", lease.MinHold(long))
			cancel()
			wantLocked(t, observer, "job")
			wantIs(t, err, rowlatch.ErrUnknownOutcome)
			mended.Store(true)
			awaitNothingHeld(t, observer)
		}
	}, perServer)
}

// A grant that comes too late to be trusted must not keep the name for its MinHold
// while its caller is told that nothing happened.
func TestLateGrantThatCannotBeGivenBack(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		const ttl = 10 * time.Millisecond
		var answered atomic.Bool
		locks := locker(t, afterGrant(db.DB, func(ctx context.Context) error {
			if answered.Swap(true) {
				return io.ErrUnexpectedEOF
			}
			return conn.Sleep(ctx, ttl)
		}), lease.Config{TTL: ttl})
		_, err := locks.TryLock(t.Context(), "job", lease.MinHold(long))
		wantLocked(t, instance(t, db), "job")
		wantIs(t, err, rowlatch.ErrUnknownOutcome)
	}, testdb.Only(testdb.SQLite))
}

// A caller that takes ErrLocked to mean that another does the job would skip it.
func TestBusyDatabaseIsNotAHeldLease(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx := t.Context()
		impatient, err := testdb.Connect(db.Name, strings.Replace(db.DSN, "busy_timeout(30000)", "busy_timeout(1)", 1))
		must(t, err)
		t.Cleanup(impatient.Close)
		locks := locker(t, impatient.DB, lease.Config{})
		must(t, rowlatch.InTx(ctx, db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, accounts.Update(ctx, tx, 1, rowlatch.Add("balance", 1)))
			_, err := locks.TryLock(ctx, "job")
			if errors.Is(err, rowlatch.ErrLocked) || !rowlatch.IsRetryable(err) {
				t.Errorf("got %v, want the server's own error", err)
			}
			return nil
		}))
		lock(t, locks, "job")
	}, testdb.Only(testdb.SQLite))
}

func TestLeadOutlastsAnOutageOfAlso(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		calls := 0
		also := func(_ context.Context, _ string, lost func(error)) (func(context.Context) error, error) {
			switch calls++; calls {
			case 1:
				return nil, io.ErrUnexpectedEOF
			case 2: // while the caller waits for our lease
				lost(io.ErrUnexpectedEOF)
			}
			return func(context.Context) error { return nil }, nil
		}
		locks := locker(t, db.DB, lease.Config{Also: also})
		must(t, locks.Lead(t.Context(), "leader", func(context.Context, *lease.Lock) error { return nil }))
		if calls != 3 {
			t.Errorf("led after %d campaigns, want 3", calls)
		}
	}, testdb.Only(testdb.SQLite))
}

// InnoDB can deadlock callers that insert a row which Prune has just deleted.
func TestOneDeadlockIsRetriedAfterAnyNumberOfSkips(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var skips atomic.Int64
		locks := locker(t, intercept(db.DB, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if !strings.Contains(call.SQL, "SKIP LOCKED") || skips.Add(-1) < -1 {
				return run()
			}
			if skips.Load() == -1 {
				return conn.Result{}, &mysql.MySQLError{Number: 1213, Message: "Deadlock found"}
			}
			return conn.Result{}, nil // as if another transaction had the row
		}), lease.Config{})
		for n := int64(0); ; n++ {
			skips.Store(n)
			l, err := locks.TryLock(t.Context(), "job")
			if n > 1 && errors.Is(err, rowlatch.ErrLocked) {
				return
			}
			must(t, err)
			must(t, l.Unlock(t.Context()))
		}
	}, testdb.Dialects(rowlatch.MySQL))
}
