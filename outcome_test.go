package rowlatch_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestUnansweredCommitIsUnknown(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		proxy, runs := db.Proxy(t), 0
		err := rowlatch.InTx(t.Context(), db.Open(t, testdb.Addr(proxy.Addr())).DB, func(ctx context.Context, tx *rowlatch.DB) error {
			runs++
			proxy.CutAfterCommit()
			must(t, rowlatch.AfterCommit(tx, func() { t.Error("ran after an unknown outcome") }))
			return deposit(ctx, tx, 1, 1)
		})
		wantIs(t, err, rowlatch.ErrUnknownOutcome)
		if runs != 1 || rowlatch.IsRetryable(err) {
			t.Errorf("%d runs, retryable %v", runs, rowlatch.IsRetryable(err))
		}
		wantColumn(t, db, "balance", 1, 101)
	}, testdb.NotSQLite)
}

func TestUnansweredWriteIsUnknownAndNotResent(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		h := db.Open(t, testdb.Addr(proxy.Addr())).DB
		proxy.CutAfter("marker")
		wantIs(t, accounts.Update(t.Context(), h, 1, rowlatch.Add("balance", 1), rowlatch.Set("note", "marker")), rowlatch.ErrUnknownOutcome)
		testdb.Eventually(t, "the write", func() bool { return db.Int(t, `SELECT version FROM accounts WHERE id = 1`) > 1 })
		wantColumn(t, db, "balance", 1, 101)
	}, testdb.NotSQLite)
}

func TestCancelledCommitOnAFrozenLinkReturns(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		pool := db.Open(t, testdb.Addr(proxy.Addr()))
		err := rowlatch.InTx(ctx, pool.DB, func(context.Context, *rowlatch.DB) error {
			proxy.Freeze()
			time.AfterFunc(100*time.Millisecond, cancel)
			return nil
		})
		proxy.Thaw()
		wantIs(t, err, context.Canceled)
		testdb.Eventually(t, "the connection's return", func() bool { return pool.InUse() == 0 })
	}, testdb.NotSQLite)
}

func TestWriteCancelledInARowLockWaitIsUnknown(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		holder, _ := begin(t, db)
		must(t, deposit(t.Context(), holder, 1, 1))
		// On a slow machine a short deadline can pass before the statement is sent.
		for wait := 50 * time.Millisecond; ; wait *= 2 {
			ctx, cancel := context.WithTimeout(t.Context(), wait)
			err := deposit(ctx, db.DB, 1, 1)
			cancel()
			wantIs(t, err, context.DeadlineExceeded)
			if errors.Is(err, rowlatch.ErrUnknownOutcome) {
				return
			}
			if wait > 10*time.Second {
				t.Fatalf("got %v", err)
			}
		}
	}, testdb.NotSQLite)
}

func TestUnsentWriteIsNotUnknown(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		h := db.Open(t, testdb.Size(1)).DB
		must(t, deposit(t.Context(), h, 1, 0))
		must(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, _ *rowlatch.DB) error {
			ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			defer cancel()
			wantPlainError(t, deposit(ctx, h, 1, 1), "deadline exceeded") // waits for the pool
			return nil
		}))

		ctx, cancel := context.WithCancelCause(t.Context())
		err := rowlatch.InTx(ctx, h, func(ctx context.Context, tx *rowlatch.DB) error {
			defer cancel(errBoom)
			return deposit(ctx, tx, 1, 1)
		})
		wantPlainError(t, err, "canceled")
		wantIs(t, err, errBoom)
		wantPlainError(t, deposit(ctx, h, 1, 1), "boom")

		wantPlainError(t, accounts.Update(t.Context(), h, 1, rowlatch.Set("balance", make(chan int))), "chan")
		wantColumn(t, db, "balance", 1, 100)
		if db.Dialect != rowlatch.SQLite {
			proxy := db.Proxy(t)
			proxy.Refuse()
			wantPlainError(t, deposit(t.Context(), db.Open(t, testdb.Addr(proxy.Addr())).DB, 1, 1), "accounts id=1")
		}
	})
}

// An errgroup cancels its context with the first error, which is about another statement.
func TestCauseOfACancellationIsNotTheOutcome(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		ended, end := context.WithCancel(t.Context())
		end()
		for _, cause := range []error{
			testdb.OwnSQL(t.Context(), db.DB, `UPDATE accounts SET owner = 'first' WHERE id = 2`),
			accounts.Update(t.Context(), db.DB, 2, rowlatch.Less("balance", 0)),
			deposit(ended, db.DB, 2, 1),
		} {
			ctx, cancel := context.WithCancelCause(t.Context())
			h := (*conn.Handle)(db.DB).Intercept(func(_ context.Context, _ conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
				_, err := run()
				must(t, err)
				cancel(cause)
				return conn.Result{}, ctx.Err()
			})
			err := accounts.Insert(ctx, (*rowlatch.DB)(h), rowlatch.Set("balance", 1))
			if !errors.Is(err, rowlatch.ErrUnknownOutcome) || errors.Is(err, rowlatch.ErrCondition) {
				t.Errorf("a write that committed gave %v", err)
			}
		}
	})
}
