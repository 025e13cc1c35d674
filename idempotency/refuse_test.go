package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

var declined = receipt{-1}

// payThenRefuse has done half of its work when it finds that it must refuse.
func payThenRefuse(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
	if r, err := pay(ctx, tx); err != nil {
		return r, err
	}
	return idempotency.Refuse(declined)
}

func wantDeclined(t *testing.T, db *rowlatch.DB, req idempotency.Request, fn work) {
	t.Helper()
	if r, replayed, err := idempotency.Do(t.Context(), db, req, fn); r != declined || replayed || err != nil {
		t.Fatalf("got %v, replayed %t, %v; want the refusal", r, replayed, err)
	}
	if r := do(t, db, req, true); r != declined {
		t.Errorf("replayed %v, want the refusal", r)
	}
}

func TestRefusalUndoesTheWritesAndIsReplayed(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		for i, fn := range []work{
			payThenRefuse,
			func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
				must(t, rowlatch.AfterCommit(tx, func() { t.Error("the hook of a refused call ran") }))
				return payThenRefuse(ctx, rowlatch.Current(ctx, db.DB))
			},
			func(ctx context.Context, tx *rowlatch.DB) (receipt, error) { // wrapped, from a savepoint
				_, err := pay(ctx, tx)
				must(t, err)
				return receipt{}, rowlatch.InTx(ctx, tx, func(ctx context.Context, tx *rowlatch.DB) error {
					_, err := payThenRefuse(ctx, tx)
					return errors.Join(fmt.Errorf("checkout: %w", err), nil)
				})
			},
			func(ctx context.Context, tx *rowlatch.DB) (receipt, error) { // which spoils a PostgreSQL transaction
				if testdb.OwnSQL(ctx, tx, "INSERT INTO payments (amount) VALUES (NULL)") == nil {
					t.Error("the insert did not fail")
				}
				return idempotency.Refuse(declined)
			},
			func(ctx context.Context, tx *rowlatch.DB) (receipt, error) { // a nested call is undone with the rest
				do(t, tx, keyed("inner"), false)
				return payThenRefuse(ctx, tx)
			},
		} {
			wantDeclined(t, db.DB, keyed(fmt.Sprint(i)), fn)
		}
		age(t, db, 48*time.Hour)
		wantDeclined(t, db.DB, keyed("0"), payThenRefuse) // on a row that it takes over
		wantRows(t, db, "payments", 0)
		do(t, db.DB, keyed("inner"), false)
	})
}

func TestLateWriteDoesNotOutliveARefusal(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var late func() (receipt, error)
		wantDeclined(t, db.DB, request, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
			late = func() (receipt, error) { return pay(ctx, rowlatch.Current(ctx, db.DB)) }
			return payThenRefuse(ctx, tx)
		})
		_, err := late()
		wantText(t, err, "undone")
		wantRows(t, db, "payments", 0)
	})
}

func TestRefusalKeepsItsCallersWrites(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		hooks := 0
		r, _, err := idempotency.Do(t.Context(), db.DB, request, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
			r, err := pay(ctx, tx)
			must(t, rowlatch.AfterCommit(tx, func() { hooks++ }))
			wantDeclined(t, tx, keyed("inner"), payThenRefuse)
			return r, err
		})
		if err != nil || r == declined || hooks != 1 {
			t.Errorf("got %v, %v, and %d hooks ran", r, err, hooks)
		}
		wantRows(t, db, "payments", 1)
		do(t, db.DB, keyed("inner"), true)
	})
}

func TestSimultaneousDuplicatesAreRefusedOnce(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		pools := []*rowlatch.DB{db.DB, db.Open(t).DB, db.Open(t).DB}
		var runs atomic.Int64
		must(t, together(30, func(i int) error {
			r, _, err := idempotency.Do(t.Context(), pools[i%3], request, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
				runs.Add(1)
				return payThenRefuse(ctx, tx)
			}, patient)
			if err == nil && r != declined {
				return fmt.Errorf("got %v, want the refusal", r)
			}
			return err
		}))
		if n := runs.Load(); n != 1 {
			t.Errorf("the function ran %d times", n)
		}
		wantRows(t, db, "payments", 0)
	})
}

func TestRefusalBesideAFailureIsNotStored(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		_, _, err := idempotency.Do(t.Context(), db.DB, request, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
			r, err := payThenRefuse(ctx, tx)
			return r, errors.Join(err, errWork)
		})
		wantIs(t, err, errWork)
		_, _, err = idempotency.Do(t.Context(), db.DB, request, func(context.Context, *rowlatch.DB) (receipt, error) {
			_, err := idempotency.Refuse("another type")
			return receipt{}, err
		})
		wantText(t, err, "type of result")
		wantRows(t, db, "payments", 0)
		do(t, db.DB, request, false)
	})
}

// A function that refuses whenever its own SQL fails must not have a deadlock replayed as a refusal.
func TestRefusalAfterALostRaceRunsAgain(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		lose := `DO $$ BEGIN RAISE EXCEPTION USING ERRCODE = '40P01'; END $$`
		if db.Dialect == rowlatch.MySQL {
			lose = `SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213`
		}
		runs := 0
		r, _, err := idempotency.Do(t.Context(), db.DB, request, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
			if runs++; runs > 1 {
				return pay(ctx, tx)
			}
			_ = testdb.OwnSQL(ctx, tx, lose)
			return idempotency.Refuse(declined)
		})
		if err != nil || r == declined || runs != 2 {
			t.Errorf("got %v, %v after %d runs", r, err, runs)
		}
	}, testdb.NotSQLite)
}
