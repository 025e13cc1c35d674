package prune_test

import (
	"context"
	"database/sql"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// openSnapshot keeps the rows that there are now in the indexes until the test ends.
func openSnapshot(t *testing.T, db *testdb.Target) {
	t.Helper()
	tx, err := db.SQL.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	must(t, err)
	must(t, tx.QueryRowContext(t.Context(), "SELECT count(*) FROM "+limits.Name).Scan(new(int64)))
}

func TestLinearUnderAnOldSnapshot(t *testing.T) {
	const n = 40_000
	for name, c := range map[string]struct {
		step                      int64
		sweeps, analyse, wasSmall bool
		most                      int64
	}{
		"Prune":                            {step: 1, most: 5 * n},
		"Prune with statistics":            {step: 1, analyse: true, most: 5 * n},
		"Prune with one expiry":            {step: 0, most: 7 * n},
		"sweeps of a table that was small": {step: 1, sweeps: true, wasSmall: true, most: 5 * n},
		"ten sweeps":                       {step: 1, sweeps: true, most: 5 * n},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, db *testdb.Target) {
				db.Exec(t, "ALTER TABLE rowlatch_limits SET (autovacuum_enabled = off)")
				ctx, h := t.Context(), handle(db.Open(t, testdb.Size(1)).DB)
				if c.wasSmall { // the server then thinks of keeping its plans
					insert(t, db, limits.Name, "live", 1, never, 0)
					db.Exec(t, "VACUUM ANALYZE rowlatch_limits")
					for range 8 {
						insert(t, db, limits.Name, "early", 1, 0, 0)
						must(t, limits.Sweeper(ctx, h)(true))
					}
					db.Exec(t, "DELETE FROM rowlatch_limits")
				}
				insert(t, db, limits.Name, "k", n, 0, c.step)
				if c.analyse {
					db.Exec(t, "ANALYZE rowlatch_limits")
				}
				openSnapshot(t, db)
				if sweep := limits.Sweeper(ctx, h); c.sweeps {
					for range 10 {
						must(t, sweep(false))
					}
				} else if deleted, err := limits.Prune(ctx, h); deleted != n || err != nil {
					t.Fatalf("deleted %d rows: %v", deleted, err)
				}
				must(t, h.Exec(ctx, stmt.Text("SELECT pg_stat_force_next_flush()")))
				must(t, h.Exec(ctx, stmt.Text("SELECT 1")))
				read := db.Int(t, `SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = 'rowlatch_limits')::bigint + seq_tup_read
					FROM pg_stat_user_tables WHERE relname = 'rowlatch_limits'`)
				t.Logf("%d entries read", read)
				// Each key is read three times: to find it, to lock it and to delete it.
				if left := count(t, db); left != 0 || read < n || read > c.most {
					t.Errorf("%d entries were read for %d keys, of which %d are left", read, n, left)
				}
			}, testdb.Only("postgres/pgx"))
		})
	}
}

// InnoDB does not count the dead entries that a session passes, so this adds up the ranges that the reads cover.
func TestReadsDoNotGoBack(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		const n = 3000
		insert(t, db, limits.Name, "k", n, 1, 1)
		openSnapshot(t, db)
		var deleted, passed int64
		from := regexp.MustCompile(`expires_at > (-?\d+)`)
		sweep := limits.Sweeper(t.Context(), handle(db.DB).Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			res, err := run()
			if m := from.FindStringSubmatch(call.SQL); m != nil {
				after, _ := strconv.ParseInt(m[1], 10, 64)
				passed += max(deleted-max(after, 0), 0)
			} else if call.Step == conn.StepWrite {
				deleted += res.Rows
			}
			return res, err
		}))
		for range 5 {
			must(t, sweep(false))
		}
		if deleted != n || passed > n/100 {
			t.Errorf("deleted %d of %d rows, and passed %d dead ones", deleted, n, passed)
		}
	}, testdb.Dialects(rowlatch.MySQL))
}

func TestLockedRowsAreSkippedAndFoundLater(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		ctx := t.Context()
		insert(t, db, limits.Name, "locked", 600, 0, 0) // more than a page, with one expiry
		tx, err := db.SQL.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		must(t, err)
		_, err = tx.ExecContext(ctx, "UPDATE rowlatch_limits SET used = 1")
		must(t, err)
		insert(t, db, limits.Name, "free", 700, 0, 1)
		sweep := limits.Sweeper(ctx, handle(db.DB))
		must(t, sweep(false))
		if n := count(t, db); n != 600 {
			t.Errorf("%d rows are left, want the 600 locked ones", n)
		}
		_, err = tx.ExecContext(ctx, db.Rewrite("UPDATE rowlatch_limits SET expires_at = ? WHERE limit_key = ?"), never, []byte("locked7"))
		must(t, err)
		must(t, tx.Commit())
		must(t, sweep(true))
		if n := count(t, db); n != 1 {
			t.Errorf("%d rows are left, want the one that was renewed", n)
		}
	}, testdb.NotSQLite)
}

func TestRowRenewedAfterTheReadStays(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		insert(t, db, limits.Name, "k", 3, 1, 1)
		h := handle(db.DB).Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if call.Step == conn.StepWrite {
				db.Exec(t, "UPDATE rowlatch_limits SET expires_at = ? WHERE limit_key = ?", never, []byte("k1"))
			}
			return run()
		})
		if n, err := limits.Prune(t.Context(), h); n != 2 || err != nil || count(t, db) != 1 {
			t.Errorf("deleted %d rows, want 2: %v", n, err)
		}
	})
}

func TestIdleSweepIsOneRead(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		insert(t, db, limits.Name, "k", 3, never, 0)
		var steps []conn.Step
		must(t, limits.Sweeper(t.Context(), handle(db.DB).Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if strings.Contains(call.SQL, limits.Name) || call.InTx {
				steps = append(steps, call.Step)
			}
			return run()
		}))(false))
		if len(steps) != 1 || steps[0] != conn.StepRead {
			t.Errorf("the sweep took the steps %v", steps)
		}
	})
}

func TestStepsAreReadCommittedUnderAStricterDefault(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		insert(t, db, limits.Name, "k", 3, 1, 1)
		pool := db.Open(t, testdb.Param("default_transaction_isolation", "serializable"))
		h := handle(pool.DB).Intercept(func(ctx context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if strings.Contains(call.SQL, limits.Name) {
				var level string
				_, err := call.Driver.Run(ctx, conn.Statement{Query: stmt.Text("SHOW transaction_isolation"), Each: conn.Into(&level)})
				if err != nil || level != "read committed" {
					t.Errorf("a step ran at %s: %v", level, err)
				}
			}
			return run()
		})
		if n, err := limits.Prune(t.Context(), h); n != 3 || err != nil {
			t.Errorf("deleted %d rows, want 3: %v", n, err)
		}
	}, testdb.Only(testdb.Postgres))
}
