package idempotency_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

var halfway = testdb.NewProgram("halfway", func(ctx context.Context, c *testdb.Child) error {
	_, _, err := idempotency.Do(ctx, c.DB, request, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
		r, err := pay(ctx, tx)
		if err == nil {
			fmt.Println("paid")
			<-ctx.Done()
		}
		return r, err
	})
	return err
})

func TestKilledCallerLeavesTheKeyFree(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		pools := instances(t, db, 4, 2)
		first := db.Spawn(t, halfway)
		first.Expect(t, "paid")

		var arrived <-chan struct{}
		pools[0], arrived = arriving(pools[0])
		done := make(chan error, 1)
		go func() { done <- duplicates(t.Context(), pools, 20, callers()["Repeatable Read"], request) }()
		<-arrived
		first.Kill()
		must(t, <-done)
		wantRows(t, db, "payments", 1)
	})
}

func TestRetryLearnsAnUnknownOutcome(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		pool := db.Open(t, testdb.Addr(proxy.Addr())).DB
		for _, committed := range []bool{true, false} {
			req, runs := keyed(fmt.Sprint(committed)), 0
			cutting := (*conn.Handle)(pool).Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
				if call.Step == conn.StepCommit && committed {
					proxy.CutAfterCommit()
				} else if call.Step == conn.StepCommit {
					proxy.Cut()
				}
				return run()
			})
			var paid receipt
			_, _, err := idempotency.Do(t.Context(), (*rowlatch.DB)(cutting), req, func(ctx context.Context, tx *rowlatch.DB) (_ receipt, err error) {
				runs++
				paid, err = pay(ctx, tx)
				return paid, err
			}, noPrune)
			wantIs(t, err, rowlatch.ErrUnknownOutcome)
			if got := do(t, pool, req, committed, patient, noPrune); runs != 1 || committed && got != paid {
				t.Errorf("the work ran %d times and gave %v; the retry got %v", runs, paid, got)
			}
		}
		wantRows(t, db, "payments", 2)
	}, testdb.NotSQLite)
}

// On a multi-primary cluster, the node that loses the key hears so only at the
// end, as error 1213. Here the loser's first run is undone in the same way.
func TestLoserOfCertificationReplays(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var winner receipt
		lost := false
		loser := (*conn.Handle)(db.Open(t).DB)
		intercepted := loser.Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if call.Step != conn.StepCommit || lost {
				return run()
			}
			lost = true
			_, err := run()
			must(t, err)
			db.Exec(t, `DELETE FROM rowlatch_idempotency`)
			db.Exec(t, `DELETE FROM payments`)
			winner = do(t, db.DB, request, false)
			return conn.Result{}, &mysql.MySQLError{Number: 1213}
		})
		if got := do(t, (*rowlatch.DB)(intercepted), request, true); got != winner {
			t.Errorf("the loser got %v, want %v", got, winner)
		}
		wantRows(t, db, "payments", 1)
	}, testdb.Only(testdb.MariaDB))
}

// On MySQL, DDL commits the transaction that it is in, and with it the key.
func TestKeyCommittedHalfwayIsNotStuck(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		_, _, err := idempotency.Do(t.Context(), db.DB, request, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
			_, err := sqldb.Unwrap(tx).ExecContext(ctx, `TRUNCATE TABLE payments`)
			must(t, err)
			return receipt{}, errWork
		})
		wantIs(t, err, errWork)
		_, _, err = idempotency.Do(t.Context(), db.DB, request, pay, idempotency.Wait(0))
		wantIs(t, err, idempotency.ErrInProgress)
		age(t, db, 25*time.Hour)
		do(t, db.DB, request, false)
	}, testdb.Dialects(rowlatch.MySQL))
}
