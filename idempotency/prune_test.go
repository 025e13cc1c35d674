package idempotency_test

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

var noPrune = idempotency.NoPrune()

// insertExpired stores the keys "0" to n-1, long past their retention.
func insertExpired(t *testing.T, db *testdb.Target, n int) {
	t.Helper()
	var args []any
	for i := range n {
		args = append(args, []byte{}, []byte(strconv.Itoa(i)), make([]byte, 32), make([]byte, 16), []byte(`{"Payment":-1}`))
	}
	db.Exec(t, `INSERT INTO rowlatch_idempotency (scope, request_key, fingerprint, claim, result, claimed_until, expires_at) VALUES `+
		strings.Repeat(", (?, ?, ?, ?, ?, 0, 1)", n)[2:], args...)
}

func wantPruned(t *testing.T, db *rowlatch.DB, want int64) {
	t.Helper()
	if n, err := idempotency.Prune(t.Context(), db); n != want || err != nil {
		t.Errorf("pruned %d, %v; want %d", n, err, want)
	}
}

func TestRetention(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		do(t, db.DB, request, false, idempotency.Retention(time.Hour), noPrune)
		age(t, db, 50*time.Minute)
		wantPruned(t, db.DB, 0)
		do(t, db.DB, request, true, noPrune)
		age(t, db, 10*time.Minute)

		reused := idempotency.Request{Scope: request.Scope, Key: request.Key}
		if first, again := do(t, db.DB, reused, false, noPrune), do(t, db.DB, reused, true, noPrune); first != again {
			t.Errorf("replayed %v, want %v", again, first)
		}
		age(t, db, 24*time.Hour)
		wantPruned(t, db.DB, 1)
	})
}

func TestPruneWorksInBatches(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		insertExpired(t, db, 1100)
		do(t, db.DB, request, false, noPrune)
		var batches []int64
		counted := (*conn.Handle)(db.DB).Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			res, err := run()
			if call.Step == conn.StepWrite {
				batches = append(batches, res.Rows)
			}
			return res, err
		})
		wantPruned(t, (*rowlatch.DB)(counted), 1100)
		if got := fmt.Sprint(batches); got != "[500 500 100]" {
			t.Errorf("deleted in batches of %s", got)
		}
		do(t, db.DB, request, true, noPrune)
	})
}

func TestPruneSkipsAKeyBeingReused(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		insertExpired(t, db, 3)
		finish := stall(t, db.DB, keyed("1"), noPrune)
		wantPruned(t, db.DB, 2)
		must(t, finish(nil))
		wantPruned(t, db.DB, 0)
		do(t, db.DB, keyed("1"), true, noPrune)
	}, testdb.NotSQLite)
}

func TestExpiredKeysRacePrune(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		const keys, rounds = 8, 5
		pools, call := instances(t, db, 3, 4), callers()["Repeatable Read"]
		insertExpired(t, db, keys)
		for range rounds {
			must(t, together(keys+2, func(i int) error {
				if i < keys {
					return duplicates(t.Context(), pools, 3, call, keyed(strconv.Itoa(i)))
				}
				_, err := idempotency.Prune(t.Context(), db.DB)
				return err
			}))
			wantRows(t, db, "rowlatch_idempotency", keys)
			age(t, db, 24*time.Hour)
		}
		wantRows(t, db, "payments", keys*rounds)
	})
}

func TestPruneUnderSafeUpdates(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		pool := db.Open(t, testdb.Param("sql_safe_updates", "1"), testdb.Size(1))
		do(t, pool.DB, keyed("old"), false, noPrune)
		age(t, db, 48*time.Hour)
		do(t, pool.DB, keyed("new"), false, noPrune)
		if n, err := idempotency.Prune(t.Context(), pool.DB); n != 1 || err != nil {
			t.Errorf("pruned %d keys, %v; want 1", n, err)
		}
		wantRows(t, db, "rowlatch_idempotency", 1)
		_, err := pool.SQL.ExecContext(t.Context(), `DELETE FROM payments`)
		wantText(t, err, "safe update mode")
	}, testdb.Dialects(rowlatch.MySQL))
}

func TestEveryWayOfCallingPrunes(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx, calls := t.Context(), 0
		next := func() idempotency.Request {
			calls++
			return idempotency.Request{Scope: "new", Key: strconv.Itoa(calls)}
		}
		for name, call := range map[string]func(*testdb.Pool){
			"Do":    func(p *testdb.Pool) { do(t, p.DB, next(), false) },
			"Begin": func(p *testdb.Pool) { begin(t, p.DB, next()) },
			"Apply": func(p *testdb.Pool) {
				_, _, err := idempotency.Apply(ctx, p.DB.Grouped(), next(), 1, []rowlatch.Op{payments.InsertOp(rowlatch.Set("amount", 1))})
				must(t, err)
			},
		} {
			insertExpired(t, db, 3)
			pool := db.Open(t)
			call(pool)
			testdb.Eventually(t, name+" to prune", func() bool { return db.Int(t, `SELECT COUNT(*) FROM rowlatch_idempotency`) == int64(calls) })
			pool.Close()
		}
	})
}

func TestNoPruneLeavesExpiredKeys(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		insertExpired(t, db, 3)
		do(t, db.DB, request, false, noPrune)
		wantPruned(t, db.DB, 3)
	})
}

func TestKeyBeingPrunedIsNotInProgress(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx := t.Context()
		insertExpired(t, db, 1)
		pruner, err := db.SQL.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		must(t, err)
		defer pruner.Rollback() //nolint:errcheck // it is committed below
		_, err = pruner.ExecContext(ctx, `DELETE FROM rowlatch_idempotency`)
		must(t, err)
		refusals := 0
		watched := (*conn.Handle)(db.DB).Intercept(func(_ context.Context, _ conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			res, err := run()
			if err != nil {
				if refusals++; refusals == 2 {
					must(t, pruner.Commit())
				}
			}
			return res, err
		})
		start := time.Now()
		_, _, err = idempotency.Do(ctx, (*rowlatch.DB)(watched), keyed("0"), pay, idempotency.Wait(0), noPrune)
		if err != nil && time.Since(start) < time.Second { // on a slow machine it is right to give up
			t.Error(err)
		}
	}, testdb.NotSQLite)
}

func TestSweepDoesNotFailTheTransactionThatStartedIt(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		insertExpired(t, db, 2)
		tx, err := db.Open(t, testdb.Param("innodb_snapshot_isolation", "ON")).SQL.BeginTx(t.Context(), nil)
		must(t, err)
		defer tx.Rollback() //nolint:errcheck // it is committed below
		must(t, tx.QueryRowContext(t.Context(), `SELECT COUNT(*) FROM payments`).Scan(new(int)))
		do(t, sqldb.Wrap(tx, db.Dialect), request, false)
		time.Sleep(100 * time.Millisecond) // room for a sweep, if it did not wait
		do(t, sqldb.Wrap(tx, db.Dialect), keyed("0"), false)
		must(t, tx.Commit())
		testdb.Eventually(t, "the other key to go", func() bool { return db.Int(t, `SELECT COUNT(*) FROM rowlatch_idempotency`) == 2 })
	}, testdb.Only(testdb.MariaDB))
}
