package idempotency_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pgxdb"
)

var onPgx = testdb.Only("postgres/pgx", "pgbouncer/pgx")

func TestStatementsOfNewKeysAndReplays(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var sent atomic.Int64
		counted := (*rowlatch.DB)((*conn.Handle)(db.Open(t).DB).Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if strings.Contains(call.SQL, "rowlatch_idempotency") {
				sent.Add(1)
			}
			return run()
		}))
		want := func(key string, replay bool, postgres, mysql int64) {
			t.Helper()
			if do(t, counted, keyed(key), replay); db.Dialect == rowlatch.MySQL {
				postgres = mysql
			}
			if n := sent.Swap(0); n != postgres {
				t.Errorf("key %q took %d statements, want %d", key, n, postgres)
			}
		}
		want("first", false, 2, 3)
		want("first", true, 2, 1)
		want("first", true, 1, 1)
		for i := range 8 {
			want(strconv.Itoa(i), false, 3, 3)
		}
		want("last", false, 2, 3)
	}, testdb.NotSQLite)
}

// The pool has one seat, and a call that holds it does not end until the replay has.
func TestReplayDoesNotWaitForSlowWork(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		first := do(t, db.DB, request, false)
		pool := db.Open(t, testdb.Size(2)).DB
		finish := stall(t, pool, keyed("slow"))
		if again := do(t, pool, request, true); again != first {
			t.Errorf("replayed %v, want %v", again, first)
		}
		must(t, finish(nil))
		do(t, pool, keyed("next"), false)
	}, testdb.NotSQLite)
}

func TestReadOnlySessionReplays(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		do(t, db.DB, request, false)
		do(t, db.Open(t, testdb.Param("default_transaction_read_only", "on")).DB, request, true)
	}, testdb.Only(testdb.Postgres))
}

func TestWorkThatDeletesItsKeyRollsBack(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		_, _, err := idempotency.Do(t.Context(), db.DB, request, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
			must(t, (*conn.Handle)(tx).Exec(ctx, stmt.Text("DELETE FROM rowlatch_idempotency")))
			return pay(ctx, tx)
		})
		wantIs(t, err, idempotency.ErrClaimLost)
		wantRows(t, db, "payments", 0)
		do(t, db.DB, request, false)
	})
}

// The result travels with the COMMIT, whose own failures must not pass for a lost claim.
func TestFailureAtCommit(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		atCommit := func(action string) {
			db.Exec(t, `CREATE OR REPLACE FUNCTION at_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM `+action+`; RETURN NULL; END $$`)
		}
		atCommit("1 / (NEW.amount - 30)")
		db.Exec(t, `CREATE CONSTRAINT TRIGGER late AFTER INSERT ON payments INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION at_commit()`)
		_, _, err := idempotency.Do(t.Context(), db.DB, request, pay)
		if err == nil || !strings.Contains(err.Error(), "division by zero") || errors.Is(err, rowlatch.ErrUnknownOutcome) {
			t.Errorf("got %v, want the trigger's error", err)
		}
		atCommit("pg_terminate_backend(pg_backend_pid()), pg_sleep(60)")
		_, _, err = idempotency.Do(t.Context(), db.DB, request, pay)
		wantIs(t, err, rowlatch.ErrUnknownOutcome)
		atCommit("1")
		do(t, db.DB, request, false)
		wantRows(t, db, "payments", 1)
	}, onPgx)
}

func TestUnwrappedTransactionEndsWithTheCall(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		const insert = "INSERT INTO payments (amount) VALUES (30)"
		pool := db.Open(t, testdb.Size(1)).DB
		var kept []pgxdb.Querier
		for i, verdict := range []error{errWork, nil} {
			_, _, err := idempotency.Do(t.Context(), pool, request, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
				own := pgxdb.Unwrap(tx).(pgx.Tx)
				_, err := own.Exec(ctx, insert)
				must(t, err)
				inner, err := own.Begin(ctx)
				must(t, err)
				_, err = inner.Exec(ctx, insert)
				must(t, errors.Join(err, inner.Rollback(ctx)))
				open, err := own.Begin(ctx)
				must(t, err)
				kept = append(kept, own, open)
				return receipt{1}, verdict
			})
			wantIs(t, err, verdict)
			wantRows(t, db, "payments", int64(i))
		}
		var late *rowlatch.DB
		_, _, err := idempotency.Do(t.Context(), pool, keyed("late"), func(_ context.Context, tx *rowlatch.DB) (receipt, error) {
			late = tx
			return receipt{1}, nil
		})
		must(t, err)
		for _, q := range append(kept, pgxdb.Unwrap(late)) {
			_, err := q.Exec(t.Context(), insert)
			wantIs(t, err, pgx.ErrTxClosed)
		}
		wantRows(t, db, "payments", 1)
	}, onPgx)
}

func TestWorkThatSwallowsAFailedStatementCommitsNothing(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		do(t, db.DB, keyed("warm"), false)
		_, _, err := idempotency.Do(t.Context(), db.DB, request, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
			r, err := pay(ctx, tx)
			if _, err := pgxdb.Unwrap(tx).Exec(ctx, "SELECT 1 / 0"); err == nil {
				t.Error("the statement did not fail")
			}
			return r, err
		})
		if err == nil || errors.Is(err, rowlatch.ErrUnknownOutcome) || errors.Is(err, idempotency.ErrClaimLost) {
			t.Errorf("got %v, want a plain failure", err)
		}
		wantRows(t, db, "payments", 1)
		do(t, db.DB, request, false)
	}, onPgx)
}

func TestWorkThatCommitsByItselfIsReplayed(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		_, _, err := idempotency.Do(t.Context(), db.DB, keyed("k"), func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
			r, err := pay(ctx, tx)
			must(t, err)
			_, err = pgxdb.Unwrap(tx).Exec(ctx, "COMMIT")
			return r, err
		})
		must(t, err)
		do(t, db.DB, keyed("k"), true)
	}, onPgx)
}
