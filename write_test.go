package rowlatch_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestUpdateIsOneStatement(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		h, calls := counted(db.DB)
		must(t, accounts.Update(t.Context(), h, 1, rowlatch.Add("balance", -30), rowlatch.AtLeast("balance", 30), rowlatch.Set("seen", rowlatch.Now())))
		if calls.Load() != 1 {
			t.Errorf("took %d statements", calls.Load())
		}
		wantColumn(t, db, "balance", 1, 70)
		wantColumn(t, db, "version", 1, 2)
		wantColumn(t, db, "balance", 2, 100)
	})
}

func TestRefusalExplainsItself(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		err := accounts.Update(t.Context(), db.DB, 1, rowlatch.Add("balance", -130), rowlatch.NotNull("owner"), rowlatch.AtLeast("balance", 130))
		detail, ok := errors.AsType[*rowlatch.ConditionError](err)
		if !ok || detail.Column != "balance" || detail.Condition != "AtLeast" || detail.Expected != 130 || detail.Found != int64(100) {
			t.Fatalf("got %#v", err)
		}
		if want := "rowlatch: accounts id=1: balance is 100, expected at least 130"; err.Error() != want {
			t.Errorf("got %q, want %q", err, want)
		}
		err = accounts.Update(t.Context(), db.DB, 1, rowlatch.Equal("owner", "guess"))
		if want := "rowlatch: accounts id=1: owner is set, expected the given value"; err == nil || err.Error() != want {
			t.Errorf("got %q, want %q", err, want)
		}
		if detail, _ := errors.AsType[*rowlatch.ConditionError](err); detail.Found != "first" {
			t.Errorf("found %#v", detail.Found)
		}
		err = accounts.Update(t.Context(), db.DB, 9, rowlatch.AtLeast("balance", 130))
		if missing, ok := errors.AsType[*rowlatch.NotFoundError](err); !ok || missing.Row.String() != "accounts id=9" {
			t.Errorf("got %v", err)
		}
		wantColumn(t, db, "version", 1, 1)
	})
}

func TestScopeHidesRows(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		live := accounts
		live.Scope = []rowlatch.Clause{rowlatch.IsNull("seen")}
		var balance int64
		must(t, live.Update(t.Context(), db.DB, 1, rowlatch.Set("seen", rowlatch.Now()), rowlatch.Returning("balance", &balance)))
		if balance != 100 {
			t.Errorf("a write that left the scope returned %d", balance)
		}
		wantIs(t, live.Update(t.Context(), db.DB, 1, rowlatch.AtLeast("balance", 999)), rowlatch.ErrNotFound)
		wantIs(t, live.Delete(t.Context(), db.DB, 1), rowlatch.ErrNotFound)
		wantIs(t, live.Delete(t.Context(), db.DB, 2, rowlatch.Scope(rowlatch.Equal("owner", "first"))), rowlatch.ErrNotFound)
		must(t, live.Delete(t.Context(), db.DB, 2, rowlatch.Scope(rowlatch.Equal("owner", "second"))))
	})
}

func TestBoundHoldsUnderContention(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		var sold atomic.Int64
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() {
				for range 4 {
					err := accounts.Update(t.Context(), db.DB, 1, rowlatch.Add("balance", -3), rowlatch.AtLeast("balance", 3))
					if err == nil {
						sold.Add(1)
					} else if !errors.Is(err, rowlatch.ErrCondition) {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		if sold.Load() != 33 {
			t.Errorf("%d withdrawals of 3 from 100", sold.Load())
		}
		wantColumn(t, db, "balance", 1, 1)
	})
}

func TestIdenticalWriteSucceeds(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		handles := []*rowlatch.DB{db.DB}
		if db.Dialect == rowlatch.MySQL {
			handles = append(handles, db.Open(t, testdb.Param("clientFoundRows", "true")).DB)
		}
		for _, h := range handles {
			same := func(ctx context.Context, h *rowlatch.DB) error {
				return unversioned.Update(ctx, h, 1, rowlatch.Set("balance", 100), rowlatch.AtMost("balance", 100))
			}
			must(t, same(t.Context(), h))
			must(t, rowlatch.InTx(t.Context(), h, same))
		}
	})
}

// The guard refuses the UPDATE and passes at the second look. To infer success
// from that would lose the write.
func TestWriteIsRedoneWhenTheGuardPassesLater(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		h := after(db.DB, func(n int64) {
			if n == 1 {
				db.Exec(t, `UPDATE accounts SET balance = 500 WHERE id = 1`)
			}
		})
		must(t, unversioned.Update(t.Context(), h, 1, rowlatch.Add("balance", -200), rowlatch.AtLeast("balance", 200)))
		wantColumn(t, db, "balance", 1, 300)
	})
}

func TestRefusalSeesPastTheSnapshot(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		runs := 0
		err := rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, testdb.OwnSQL(ctx, tx, `SELECT * FROM accounts`))
			if runs++; runs == 1 {
				db.Exec(t, `UPDATE accounts SET balance = 5 WHERE id = 1`)
			}
			return accounts.Update(ctx, tx, 1, rowlatch.AtLeast("balance", 50))
		}, rowlatch.Isolation(sql.LevelRepeatableRead))
		if detail, ok := errors.AsType[*rowlatch.ConditionError](err); !ok || detail.Found != int64(5) {
			t.Fatalf("got %v", err)
		}
	}, testdb.NotSQLite)
}

func TestSuppressedWriteIsNotSuccess(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'`)
		db.Exec(t, `CREATE TRIGGER skip BEFORE UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION skip()`)
		wantPlainError(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.Add("balance", 1)), "trigger")
	}, testdb.Dialects(rowlatch.Postgres))
}

func TestReturning(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		var balance, version int64
		var owner string
		must(t, accounts.Update(t.Context(), db.DB, 1, rowlatch.Add("balance", -30),
			rowlatch.Returning("balance", &balance), rowlatch.Returning("version", &version)))
		must(t, accounts.Delete(t.Context(), db.DB, 2, rowlatch.Returning("owner", &owner)))
		if balance != 70 || version != 2 || owner != "second" {
			t.Errorf("got %d, %d, %q", balance, version, owner)
		}
		wantIs(t, accounts.Delete(t.Context(), db.DB, 2, rowlatch.Returning("owner", &owner)), rowlatch.ErrNotFound)
		wantIs(t, accounts.Delete(t.Context(), db.DB, 1, rowlatch.Less("balance", 0), rowlatch.Returning("owner", &owner)), rowlatch.ErrCondition)
	})
}

func TestFailedScanNeverHidesAWrite(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		misfit := []rowlatch.Clause{rowlatch.Add("balance", 1), rowlatch.Returning("owner", new(int64))}
		err := accounts.Update(t.Context(), db.DB, 1, misfit...)
		if err == nil {
			t.Fatal("scanned text into an integer")
		}
		if !errors.Is(err, rowlatch.ErrUnknownOutcome) {
			wantColumn(t, db, "balance", 1, 100)
		}
		_ = rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			wantPlainError(t, accounts.Update(ctx, tx, 2, misfit...), "accounts id=2")
			return nil
		})
		wantColumn(t, db, "balance", 2, 100)
	})
}

func TestKeyThatIsNotUniqueIsReported(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		byFrozen := rowlatch.Table{Name: "accounts", Key: []string{"frozen"}}
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			wantPlainError(t, byFrozen.Update(ctx, tx, 0, rowlatch.Add("balance", 1)), "Table.Key is not unique")
			return nil
		}))
		wantPlainError(t, byFrozen.Update(t.Context(), db.DB, 0, rowlatch.Add("balance", 1)), "Table.Key is not unique")
		wantColumn(t, db, "balance", 1, 100)
	})
}

func TestUpdateAll(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		for i := range 8 {
			db.Exec(t, `INSERT INTO accounts (balance) VALUES (?)`, i)
		}
		wantRows := func(want int64, clauses ...rowlatch.Clause) {
			t.Helper()
			if n, err := accounts.UpdateAll(t.Context(), db.DB, clauses...); n != want || err != nil {
				t.Fatalf("got %d, %v, want %d", n, err, want)
			}
		}
		wantRows(3, rowlatch.Set("frozen", 1), rowlatch.Less("balance", 50), rowlatch.OrderByDesc("balance"), rowlatch.Limit(3))
		wantRows(2, rowlatch.Set("frozen", 1), rowlatch.Equal("frozen", 0), rowlatch.OrderBy("balance"), rowlatch.Limit(2))
		if sum := db.Int(t, `SELECT SUM(balance) FROM accounts WHERE frozen = 1 AND version = 2`); sum != 7+6+5+0+1 {
			t.Errorf("the changed rows sum to %d", sum)
		}
		wantRows(5, rowlatch.Set("frozen", 1), rowlatch.Equal("frozen", 0))
		wantRows(0, rowlatch.Set("frozen", 1), rowlatch.Equal("frozen", 0))
	})
}

func TestUpdateAllTakesEachRowOnce(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		for range 58 {
			db.Exec(t, `INSERT INTO accounts (balance) VALUES (0)`)
		}
		var wg sync.WaitGroup
		for range 6 {
			wg.Go(func() {
				for n := int64(1); n > 0; {
					var err error
					n, err = accounts.UpdateAll(t.Context(), db.DB, rowlatch.Add("frozen", 1), rowlatch.Equal("frozen", 0), rowlatch.OrderBy("id"), rowlatch.Limit(4))
					if err != nil || n > 4 {
						t.Errorf("got %d, %v", n, err)
					}
				}
			})
		}
		wg.Wait()
		if n := db.Int(t, `SELECT COUNT(*) FROM accounts WHERE frozen = 1`); n != 60 {
			t.Errorf("%d of 60 rows were taken exactly once", n)
		}
	})
}

func TestDeleteReturnsOnlyTheRowThatItRemoves(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		var owner string
		err := accounts.Delete(t.Context(), db.DB, 1, rowlatch.Scope(rowlatch.Equal("owner", "second")), rowlatch.Returning("owner", &owner))
		if !errors.Is(err, rowlatch.ErrNotFound) || owner != "" {
			t.Errorf("outside the scope: got %q, %v", owner, err)
		}

		// READ COMMITTED takes no gap lock, so the row can appear after the first statement.
		owner = ""
		err = rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			return accounts.Delete(ctx, after(tx, func(n int64) {
				if n == 2 { // the savepoint, then the read
					db.Exec(t, `INSERT INTO accounts (id, owner) VALUES (3, 'third')`)
				}
			}), 3, rowlatch.Returning("owner", &owner))
		}, rowlatch.Isolation(sql.LevelReadCommitted))
		if !errors.Is(err, rowlatch.ErrNotFound) && owner != "third" {
			t.Errorf("got %q, %v", owner, err)
		}
	}, testdb.Dialects(rowlatch.MySQL))
}
