package pessimistic_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/sqldb"
)

// lostLease is a guard from outside the row that does not pass.
type lostLease struct{}

func (lostLease) Ready() error              { return nil }
func (lostLease) Condition(b *stmt.Builder) { b.SQL("1 = 0") }
func (lostLease) Refuse() error             { return &rowlatch.LockLostError{Name: "job"} }

var lost = rowlatch.Clause(stmt.Make(stmt.Spec{Name: "Guard", Kind: stmt.KindExternal, External: lostLease{}}))

func TestGuardsRankAcrossRows(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, 4)
		db.Exec(t, `UPDATE accounts SET balance = 5 WHERE id = 2`)
		db.Exec(t, `UPDATE accounts SET version = 9 WHERE id = 3`)
		db.Exec(t, `UPDATE accounts SET last_token = 8 WHERE id = 4`)
		guards := []rowlatch.Clause{rowlatch.AtLeast("balance", 30), optimistic.Version(1), fencedwrite.Token(7)}
		ids := []int{1, 2, 3, 4, 5}
		want(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			for i, expected := range []error{rowlatch.ErrCondition, optimistic.ErrConflict, fencedwrite.ErrStaleToken, rowlatch.ErrNotFound} {
				err := pessimistic.Lock(ctx, tx, accounts, ids[:i+2], guards...)
				want(t, err, expected)
				wantText(t, err, fmt.Sprintf("rowlatch: accounts id=%d: ", ids[i+1]))
			}
			want(t, pessimistic.Lock(ctx, tx, accounts, ids, append(guards, lost)...), rowlatch.ErrLockLost)
			want(t, pessimistic.Lock(ctx, tx, accounts, ids[:1], rowlatch.Scope(rowlatch.Equal("tenant", 2))), rowlatch.ErrNotFound)
			want(t, pessimistic.Lock(ctx, tx, accounts, ids[:0], guards...), nil)
			return pessimistic.Lock(ctx, tx, accounts, []int{1, 1}, guards...)
		}), nil)

		err := lock(t, db.DB, accounts, ids[:2], rowlatch.AtLeast("no_such_column", 1), pessimistic.NoWait())
		if wantText(t, err, "no_such_column"); errors.Is(err, rowlatch.ErrLocked) {
			t.Errorf("a misspelt column is %v", err)
		}
	})
}

func TestKeyTypes(t *testing.T) {
	a, b := uuid.MustParse("0190a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b"), uuid.MustParse("ff90a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b")
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		binary := "{blob}"
		if db.Dialect == rowlatch.MySQL {
			binary = "VARBINARY(16)"
		}
		lockKeys(t, db, "{uuid}", a, b, uuid.Max)
		lockKeys(t, db, "VARCHAR(9)", "jöb", "锁,1", "10")
		lockKeys(t, db, binary, []byte{0xff, 0}, []byte{0xfe}, []byte{0xff})
		lockKeys(t, db, "{timestamp}", at, at.Add(time.Hour), at.Add(time.Second))
		if db.Dialect == rowlatch.Postgres {
			lockKeys(t, db, "uuid", strings.ToUpper(a.String()), b.String(), uuid.Max.String())
		}
	})
}

// lockKeys locks a and b, alone and within a composite key.
func lockKeys[K any](t *testing.T, db *testdb.Target, columnType string, a, b, missing K) {
	t.Helper()
	single := rowlatch.Table{Name: testdb.UniqueName(), Key: []string{"Group"}}
	composite := rowlatch.Table{Name: single.Name, Key: []string{"order", "Group"}}
	db.Exec(t, `CREATE TABLE `+single.Name+` ("order" INT, "Group" `+columnType+` NOT NULL UNIQUE, PRIMARY KEY ("order", "Group"))`)
	for _, key := range []K{a, b} {
		want(t, single.Insert(t.Context(), db.DB, rowlatch.Set("order", 1), rowlatch.Set("Group", key)), nil)
	}
	want(t, lock(t, db.DB, single, []K{b, a, b}), nil)
	want(t, lock(t, db.DB, single, []K{b, missing, a}), rowlatch.ErrNotFound)
	want(t, lock(t, db.DB, composite, []rowlatch.Key{{1, a}, {2, b}}), rowlatch.ErrNotFound)
	want(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
		if keys, err := pessimistic.Next[K](ctx, tx, single, 5); len(keys) != 2 || pessimistic.Lock(ctx, tx, single, keys) != nil {
			t.Errorf("%s: Next = %v, %v", columnType, keys, err)
		}
		keys, err := pessimistic.Next[rowlatch.Key](ctx, tx, composite, 5)
		if len(keys) != 2 {
			t.Errorf("%s: Next = %v, %v", columnType, keys, err)
		}
		return pessimistic.Lock(ctx, tx, composite, keys)
	}), nil)
}

func TestMostKeys(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		createAccounts(t, db, 1001)
		var keys []rowlatch.Key
		for id := 1; id <= 1000; id++ {
			keys = append(keys, rowlatch.Key{fmt.Sprintf("%04d", id), 1})
		}
		holdRows(t, db, rowlatch.Table{Name: "accounts", Key: []string{"id", "tenant"}}, keys)
		if db.Dialect != rowlatch.SQLite {
			want(t, lock(t, db.DB, accounts, []int{1000}, pessimistic.NoWait()), rowlatch.ErrLocked)
			want(t, lock(t, db.DB, accounts, []int{1001}, pessimistic.NoWait()), nil)
		}
	})
}

func TestDeferredSQLiteTransactionTakesTheWriteLock(t *testing.T) {
	for _, name := range []string{"accounts", "viewed", "computed"} {
		t.Run(name, func(t *testing.T) {
			db, table := testdb.New(t, "sqlite/sql"), rowlatch.Table{Name: name}
			createAccounts(t, db, 1)
			db.Exec(t, `CREATE VIEW viewed AS SELECT * FROM accounts`)
			db.Exec(t, `CREATE TABLE computed (n INT, id INT AS (n + 1) STORED UNIQUE)`)
			db.Exec(t, `INSERT INTO computed (n) VALUES (0)`)
			want(t, lock(t, db.DB, table, []int{1}), nil)

			var txs []*sql.Tx
			for _, verdict := range []error{nil, rowlatch.ErrLocked} {
				tx, err := db.Open(t, testdb.Param("_txlock", "deferred")).SQL.BeginTx(t.Context(), nil)
				want(t, err, nil)
				t.Cleanup(func() { _ = tx.Rollback() })
				_, err = tx.ExecContext(t.Context(), "PRAGMA busy_timeout = 0")
				want(t, err, nil)
				want(t, pessimistic.Lock(t.Context(), sqldb.Wrap(tx, rowlatch.SQLite), table, []int{1}), verdict)
				txs = append(txs, tx)
			}
			want(t, txs[0].Commit(), nil)
		})
	}
}

func TestBadCallsSendNothing(t *testing.T) {
	db := intercept(testdb.New(t, "sqlite/sql").DB, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		if call.Step != conn.StepCommit {
			t.Errorf("sent %s", call.SQL)
		}
		return run()
	})
	want(t, rowlatch.InTx(t.Context(), db, func(ctx context.Context, tx *rowlatch.DB) error {
		next := func(h *rowlatch.DB, table rowlatch.Table, n int, clauses ...rowlatch.Clause) error {
			_, err := pessimistic.Next[int](ctx, h, table, n, clauses...)
			return err
		}
		one, second, pair := []int{1}, pessimistic.Timeout(time.Second), rowlatch.Table{Name: "pairs", Key: []string{"a", "b"}}
		for text, err := range map[string]error{
			"Lock needs a transaction":            pessimistic.Lock(ctx, db, accounts, one),
			"Next needs a transaction":            next(db, accounts, 1),
			"the DB is nil":                       pessimistic.Lock(ctx, nil, accounts, one),
			"1001 keys, and the limit is 1000":    pessimistic.Lock(ctx, tx, accounts, slices.Repeat(one, 1001)),
			"key id is empty":                     pessimistic.Lock(ctx, tx, accounts, []string{"a", ""}),
			"Table.Key has 2 columns":             pessimistic.Lock(ctx, tx, pair, one),
			"Set does not apply":                  pessimistic.Lock(ctx, tx, accounts, one, rowlatch.Set("balance", 1)),
			"not both":                            pessimistic.Lock(ctx, tx, accounts, one, second, pessimistic.NoWait()),
			"Timeout is given twice":              pessimistic.Lock(ctx, tx, accounts, one, second, second),
			"0s is not positive":                  pessimistic.Lock(ctx, tx, accounts, one, pessimistic.Timeout(0)),
			"longer than the limit":               pessimistic.Lock(ctx, tx, accounts, one, pessimistic.Timeout(25*time.Hour)),
			"Shared does not apply to pessimisti": next(tx, accounts, 1, pessimistic.Shared()),
			"NoWait does not apply to Update":     accounts.Update(ctx, tx, 1, pessimistic.NoWait()),
			"the count 0 is not positive":         next(tx, accounts, 0),
			"Next[rowlatch.Key]":                  next(tx, pair, 1),
		} {
			wantText(t, err, text)
		}
		return nil
	}), nil)
}
