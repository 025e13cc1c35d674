package idempotency_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

type caller func(ctx context.Context, db *rowlatch.DB, req idempotency.Request, fn work) (receipt, bool, error)

// callers returns the ways to call Do: at each level, alone and in a transaction of the caller's.
func callers() map[string]caller {
	all := map[string]caller{}
	for _, level := range append([]sql.IsolationLevel{sql.LevelReadUncommitted}, levels...) {
		all[level.String()] = func(ctx context.Context, db *rowlatch.DB, req idempotency.Request, fn work) (receipt, bool, error) {
			return idempotency.Do(ctx, db, req, fn, patient, idempotency.Isolation(level))
		}
		all[level.String()+" in InTx"] = func(ctx context.Context, db *rowlatch.DB, req idempotency.Request, fn work) (r receipt, replayed bool, err error) {
			err = rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) (err error) {
				r, replayed, err = idempotency.Do(ctx, tx, req, fn, patient)
				return err
			}, rowlatch.Isolation(level))
			return r, replayed, err
		}
	}
	return all
}

func instances(t *testing.T, db *testdb.Target, n, size int, opts ...testdb.Option) []*rowlatch.DB {
	pools := make([]*rowlatch.DB, n)
	for i := range pools {
		pools[i] = db.Open(t, append(opts, testdb.Size(size))...).DB
	}
	return pools
}

// duplicates makes n simultaneous calls, and checks that one did the work and all got its result.
func duplicates(ctx context.Context, pools []*rowlatch.DB, n int, call caller, req idempotency.Request) error {
	var runs, firsts atomic.Int64
	results := make([]receipt, n)
	err := together(n, func(i int) error {
		r, replayed, err := call(ctx, pools[i%len(pools)], req, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
			runs.Add(1)
			return pay(ctx, tx)
		})
		if results[i] = r; !replayed {
			firsts.Add(1)
		}
		return err
	})
	if results = slices.Compact(results); err == nil && (runs.Load() != 1 || firsts.Load() != 1 || len(results) != 1) {
		return fmt.Errorf("the work ran %d times, %d calls were first, and the results were %v", runs.Load(), firsts.Load(), results)
	}
	return err
}

func TestFiftyDuplicatesWorkOnce(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var opts []testdb.Option
		if db.Dialect == rowlatch.MySQL {
			opts = append(opts, testdb.Param("clientFoundRows", "true"))
		}
		pools := append(instances(t, db, 3, 2), instances(t, db, 2, 2, opts...)...)
		for name, call := range callers() {
			if err := duplicates(t.Context(), pools, 50, call, keyed(name)); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		wantRows(t, db, "payments", int64(len(callers())))

		// The same check catches the same load without a key.
		unkeyed := func(ctx context.Context, db *rowlatch.DB, _ idempotency.Request, fn work) (receipt, bool, error) {
			r, err := fn(ctx, db)
			return r, false, err
		}
		wantText(t, duplicates(t.Context(), pools, 50, unkeyed, request), "the work ran 50 times")
	})
}

func TestDistinctKeysDoNotFailEachOther(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		for name, call := range callers() {
			must(t, together(16, func(i int) error {
				_, _, err := call(t.Context(), db.DB, keyed(name+strconv.Itoa(i)), pay)
				return err
			}))
		}
		wantRows(t, db, "payments", int64(16*len(callers())))
	})
}

func TestDuplicatesLeaveThePoolToTheWork(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		pool := db.Open(t, testdb.Size(2)).DB
		var called atomic.Int64
		must(t, together(50, func(int) error {
			called.Add(1)
			_, _, err := idempotency.Do(t.Context(), pool, request, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
				for reads := 0; reads < 10 || called.Load() < 50; reads++ {
					if _, err := (*conn.Handle)(pool).Read(ctx, stmt.Query{SQL: "SELECT 1"}, conn.Into(new(int64))); err != nil {
						return receipt{}, err
					}
				}
				return pay(ctx, tx)
			}, patient)
			return err
		}))
		wantRows(t, db, "payments", 1)
	})
}

// InnoDB deadlocks the inserts that wait for one which rolls back.
func TestWaitersSurviveTheFirstCallsRollback(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		pools := instances(t, db, 6, 1)
		for name, call := range callers() {
			finish := stall(t, db.DB, keyed(name))
			waiters, arrivals := slices.Clone(pools), make([]<-chan struct{}, len(pools))
			for i := range waiters {
				waiters[i], arrivals[i] = arriving(waiters[i])
			}
			done := make(chan error, 1)
			go func() { done <- duplicates(t.Context(), waiters, len(waiters), call, keyed(name)) }()
			for _, arrived := range arrivals {
				<-arrived
			}
			wantIs(t, finish(errWork), errWork)
			if err := <-done; err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		wantRows(t, db, "payments", int64(len(callers())))
	}, testdb.NotSQLite)
}

func TestInProgressAfterTheWait(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		single := db.Open(t, testdb.Size(1)).DB
		for _, first := range []*rowlatch.DB{db.DB, single} {
			finish := stall(t, first, request)
			_, _, err := idempotency.Do(t.Context(), first, request, pay, idempotency.Wait(20*time.Millisecond))
			wantIs(t, err, idempotency.ErrInProgress)
			wantIs(t, finish(errWork), errWork)
		}
		if db.Server == testdb.SQLite {
			return // other pools wait for the whole database
		}

		finish := stall(t, single, request)
		for _, wait := range []time.Duration{0, 20 * time.Millisecond} {
			_, _, err := idempotency.Do(t.Context(), db.DB, request, pay, idempotency.Wait(wait))
			wantIs(t, err, idempotency.ErrInProgress)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, _, err := idempotency.Do(ctx, db.DB, request, pay, patient)
		wantIs(t, err, context.DeadlineExceeded)

		err = rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			_, _, err := idempotency.Do(ctx, tx, request, pay, idempotency.Wait(20*time.Millisecond))
			wantIs(t, err, idempotency.ErrInProgress)
			_, err = pay(ctx, tx)
			return errors.Join(err, errWork)
		})
		if ended := strings.Contains(err.Error(), "rolled back"); ended != (db.Server == testdb.MySQL) {
			t.Errorf("only MySQL should lose the caller's transaction: %v", err)
		}
		do(t, db.DB, keyed("another"), false)
		must(t, finish(nil))
		do(t, db.DB, request, true)
		wantRows(t, db, "payments", 2)
	})
}

func TestUncommittedResultIsNotReplayed(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		variable := map[string]string{testdb.MySQL: "transaction_isolation", testdb.MariaDB: "tx_isolation"}[db.Server]
		dirty := db.Open(t, testdb.Param(variable, "'READ-UNCOMMITTED'")).DB
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			do(t, tx, request, false)
			_, _, err := idempotency.Do(ctx, dirty, request, pay, idempotency.Wait(0))
			wantIs(t, err, idempotency.ErrInProgress)
			return nil
		}))
		// A transaction that only replays holds up nobody's replay.
		must(t, rowlatch.InTx(t.Context(), db.DB, func(_ context.Context, tx *rowlatch.DB) error {
			do(t, tx, request, true)
			do(t, dirty, request, true, idempotency.Wait(0))
			return nil
		}))
	}, testdb.Dialects(rowlatch.MySQL))
}
