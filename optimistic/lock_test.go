package optimistic_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/fencedwrite"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/sqldb"
)

// openMany is openAccounts with accounts up to n, each of which but the first has its id as its balance.
func openMany(t *testing.T, db *testdb.Target, n int) *optimistic.Store[Account] {
	t.Helper()
	store := openAccounts(t, db, optimistic.Config{})
	var rows []string
	for id := 2; id <= n; id++ {
		rows = append(rows, fmt.Sprintf(`(%d, %[1]d, '{"n": 1}', 1)`, id))
	}
	db.Exec(t, `INSERT INTO accounts (id, balance, notes, version) VALUES `+strings.Join(rows, ", "))
	return store
}

// lock locks keys in a transaction that ends at once.
func lock[T any](t *testing.T, db *rowlatch.DB, store *optimistic.Store[T], keys []any, clauses ...rowlatch.Clause) (rows []T, err error) {
	t.Helper()
	err = rowlatch.InTx(t.Context(), db, func(ctx context.Context, tx *rowlatch.DB) error {
		rows, err = store.Lock(ctx, tx, keys, clauses...)
		return err
	})
	return rows, err
}

// lockedEachWay returns a table's only row as each kind of statement reads it. A second key makes MySQL's a UNION.
func lockedEachWay[T any](t *testing.T, db *testdb.Target, store *optimistic.Store[T], id int) (all []T) {
	t.Helper()
	keys := []any{id}
	if db.Dialect == rowlatch.MySQL {
		keys = append(keys, fmt.Sprint("0", id))
	}
	must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
		next, err1 := store.Next(ctx, tx, 2)
		locked, err2 := store.Lock(ctx, tx, keys)
		shared, err3 := store.Lock(ctx, tx, keys, pessimistic.Shared())
		all = append(append(next, locked...), shared...)
		return errors.Join(err1, err2, err3)
	}))
	same(t, "the number of rows", len(all), 1+2*len(keys))
	return all
}

// begin starts a transaction outside rowlatch and wraps it. It is rolled back when the test ends.
func begin(t *testing.T, db *testdb.Target, level sql.IsolationLevel) *rowlatch.DB {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	if db.Pool.Pgx != nil {
		tx, err := db.Pool.Pgx.Begin(ctx)
		must(t, err)
		t.Cleanup(func() { _ = tx.Rollback(ctx) })
		if level != sql.LevelDefault {
			must(t, errOf(tx.Exec(ctx, "SET TRANSACTION ISOLATION LEVEL "+level.String())))
		}
		return pgxdb.Wrap(tx)
	}
	tx, err := db.Pool.SQL.BeginTx(ctx, &sql.TxOptions{Isolation: level})
	must(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	return sqldb.Wrap(tx, db.Dialect)
}

func idsOf(rows []Account) (ids []any) {
	for _, row := range rows {
		ids = append(ids, int(row.ID))
	}
	return ids
}

func TestLockReturnsTheRowOfEachKey(t *testing.T) {
	const accounts = 250
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store, random := openMany(t, db, accounts), rand.New(rand.NewPCG(3, 4))
		for _, n := range []int{0, 1, 2, 7, 150, 1000} {
			var keys []any
			for range n {
				keys = append(keys, 2+random.IntN(accounts-1))
			}
			rows, err := lock(t, db.DB, store, keys)
			must(t, err)
			same(t, "the ids", idsOf(rows), keys)
			for _, row := range rows {
				same(t, "a row", row, Account{ID: row.ID, Balance: row.ID, Notes: map[string]any{"n": 1.0}, Version: 1})
				row.Notes["n"] = "which no copy of this row shows"
			}
		}
	})
}

func TestLockTakesKeysInAnotherSpelling(t *testing.T) {
	type Audit struct{ Note string }
	type member struct {
		Club int
		Name string
		*Audit
		Version int64
	}
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		text := map[rowlatch.Dialect]string{rowlatch.MySQL: "VARCHAR(9)", rowlatch.SQLite: "TEXT COLLATE NOCASE"}[db.Dialect]
		ann := "ANN"
		if db.Dialect == rowlatch.Postgres { // whose case-blind types need not be installed
			text, ann = "CHAR(3)", "Ann "
		}
		db.Exec(t, `CREATE TABLE members (club INT, name `+text+`, note TEXT, version BIGINT DEFAULT 1, PRIMARY KEY (club, name))`)
		db.Exec(t, `INSERT INTO members (club, name, note) VALUES (1, 'Ann', 'paid'), (1, 'Bob', NULL)`)
		store := newStore[member](t, rowlatch.Table{Name: "members", Key: []string{"club", "name"}, Version: "version"}, optimistic.Config{})
		rows, err := lock(t, db.DB, store, []any{rowlatch.Key{1, "Bob"}, rowlatch.Key{1, ann}, rowlatch.Key{"1", "Ann"}, rowlatch.Key{1, "Ann"}})
		must(t, err)
		paid := member{1, "Ann", &Audit{"paid"}, 1}
		same(t, "the rows", rows, []member{{1, "Bob", nil, 1}, paid, paid, paid})
		if rows[1].Audit == rows[2].Audit || rows[2].Audit == rows[3].Audit {
			t.Error("two rows share an embedded struct")
		}
	})
}

func TestLockAndNextRefuse(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store, ctx := openMany(t, db, 3), t.Context()
		db.Exec(t, `UPDATE accounts SET closed = TRUE WHERE id = 3`)
		refused := func(want error, keys []any, clauses ...rowlatch.Clause) {
			t.Helper()
			rows, err := lock(t, db.DB, store, keys, clauses...)
			wantIs(t, err, want)
			same(t, "the rows", rows, nil)
		}
		refused(rowlatch.ErrNotFound, []any{1, 9})
		refused(rowlatch.ErrNotFound, []any{1, 3})
		refused(rowlatch.ErrNotFound, []any{1, 2}, rowlatch.Scope(rowlatch.Equal("owner", "ann")))
		refused(rowlatch.ErrCondition, []any{1, 2}, rowlatch.AtLeast("balance", 50))
		refused(optimistic.ErrConflict, []any{1}, optimistic.Version(2))
		wantText(t, errOf(lock(t, db.DB, store, []any{nil})), "is nil")
		wantText(t, errOf(lock(t, db.DB, store, make([]any, 1001))), "the limit is 1000")
		wantText(t, errOf(lock(t, db.DB, store, []any{1}, rowlatch.Set("balance", 0))), "Set does not apply to Store.Lock")
		wantText(t, errOf(store.Lock(ctx, db.DB, nil)), "Store.Lock needs a transaction")
		wantText(t, errOf(store.Next(ctx, db.DB, 1)), "Store.Next needs a transaction")
		wantText(t, errOf((*optimistic.Store[Account])(nil).Next(ctx, db.DB, 1)), "nil or zero")

		holder := begin(t, db, sql.LevelDefault)
		wantText(t, errOf(store.Next(ctx, holder, 0)), "not positive")
		wantText(t, errOf(store.Next(ctx, holder, 1, pessimistic.NoWait())), "NoWait does not apply to Store.Next")
		must(t, errOf(store.Lock(ctx, holder, []any{2}, pessimistic.Shared())))
		if db.Dialect == rowlatch.SQLite {
			return
		}
		refused(rowlatch.ErrLocked, []any{1, 2}, pessimistic.NoWait())
		refused(rowlatch.ErrLocked, []any{1, 2}, pessimistic.Timeout(time.Millisecond))
		must(t, errOf(lock(t, db.DB, store, []any{2}, pessimistic.Shared(), pessimistic.NoWait())))
		rows, err := store.Next(ctx, begin(t, db, sql.LevelDefault), 5)
		must(t, err)
		same(t, "the rows that are free and in the scope", idsOf(rows), []any{1})
	})
}

func TestTransfersBetweenLockedRows(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openMany(t, db, 2)
		db.Exec(t, `UPDATE accounts SET balance = 100`)
		var wg sync.WaitGroup
		for i := range 4 {
			wg.Go(func() {
				for range 5 {
					wantIs(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
						rows, err := store.Lock(ctx, tx, []any{1 + i%2, 2 - i%2})
						if err != nil {
							return err
						}
						rows[0].Balance -= int64(i)
						return errors.Join(store.Save(ctx, tx, &rows[0]), errOf(store.Update(ctx, tx, rows[1].ID, deposit(int64(i)), optimistic.Version(rows[1].Version))))
					}, rowlatch.Attempts(1)), nil)
				}
			})
		}
		wg.Wait()
		same(t, "the balances", testdb.Column[int](t, db, `SELECT balance FROM accounts ORDER BY id`), []int{110, 90})
	})
}

// eachWayToLock calls test with Lock and with Next, as ways to take account 1.
func eachWayToLock(t *testing.T, store *optimistic.Store[Account], test func(*testing.T, func(context.Context, *rowlatch.DB) ([]Account, error))) {
	t.Run("Lock", func(t *testing.T) {
		test(t, func(ctx context.Context, tx *rowlatch.DB) ([]Account, error) { return store.Lock(ctx, tx, []any{1}) })
	})
	t.Run("Next", func(t *testing.T) {
		test(t, func(ctx context.Context, tx *rowlatch.DB) ([]Account, error) {
			return store.Next(ctx, tx, 1, rowlatch.OrderBy("id"))
		})
	})
}

func TestLockedRowsAreCurrentAfterAPlainRead(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openMany(t, db, 2)
		for _, level := range []sql.IsolationLevel{sql.LevelDefault, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
			eachWayToLock(t, store, func(t *testing.T, take func(context.Context, *rowlatch.DB) ([]Account, error)) {
				db.Exec(t, `UPDATE accounts SET balance = 100, version = 1`)
				overtake := sync.OnceFunc(rival(t, db))
				must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
					must(t, errOf(store.Get(ctx, tx, 2)))
					overtake()
					rows, err := take(ctx, tx)
					if err != nil {
						return err
					}
					same(t, "the balance at "+level.String(), rows[0].Balance, 1100)
					rows[0].Balance++
					return store.Save(ctx, tx, &rows[0])
				}, rowlatch.Isolation(level)))
				wantRow(t, db, 1101, 3)
			})
		}
	}, testdb.NotSQLite)
}

func TestLockedRowsInAWrappedTransaction(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openMany(t, db, 2)
		for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead} {
			for _, readFirst := range []bool{false, true} {
				eachWayToLock(t, store, func(t *testing.T, take func(context.Context, *rowlatch.DB) ([]Account, error)) {
					db.Exec(t, `UPDATE accounts SET balance = 100`)
					tx := begin(t, db, level)
					if readFirst {
						must(t, errOf(store.Get(t.Context(), tx, 2)))
					}
					rival(t, db)()
					rows, err := take(t.Context(), tx)
					if readFirst && level == sql.LevelRepeatableRead { // its own reads would go on to show the old row
						same(t, "retryable, with no rows", rowlatch.IsRetryable(err) && rows == nil, true)
						return
					}
					must(t, err)
					same(t, "the balance", rows[0].Balance, 1100)
					must(t, store.Save(t.Context(), tx, &rows[0]))
				})
			}
		}
	}, testdb.NotSQLite)
}

func TestOwnReadAfterALateLockMissesNothing(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openMany(t, db, 2)
		eachWayToLock(t, store, func(t *testing.T, take func(context.Context, *rowlatch.DB) ([]Account, error)) {
			db.Exec(t, `UPDATE accounts SET balance = 100`)
			overtake := sync.OnceFunc(rival(t, db))
			var rows []Account
			var balance int64
			must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) (err error) {
				must(t, errOf(store.Get(ctx, tx, 2)))
				overtake()
				if rows, err = take(ctx, tx); err != nil {
					return err
				}
				return sqldb.Unwrap(tx).QueryRowContext(ctx, `SELECT balance FROM accounts WHERE id = 1`).Scan(&balance)
			}))
			same(t, "the balances", [2]int64{rows[0].Balance, balance}, [2]int64{1100, 1100})
		})
	}, testdb.Dialects(rowlatch.MySQL))
}

func TestFencedWriteRestsOnALockedRow(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openMany(t, db, 2)
		must(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, errOf(store.Get(ctx, tx, 2)))
			rival(t, db)()
			rows, err := store.Lock(ctx, tx, []any{1})
			must(t, err)
			return accounts.Update(ctx, tx, 1, rowlatch.Set("balance", rows[0].Balance+1), fencedwrite.Token(1))
		}, rowlatch.Attempts(1)))
		wantRow(t, db, 1101, 3)
	}, testdb.Only(testdb.MySQL))
}

func TestLockedRowsOfAViewWithASubquery(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		openMany(t, db, 2)
		db.Exec(t, `CREATE TABLE entries (account BIGINT, amount BIGINT)`)
		db.Exec(t, `CREATE VIEW totals AS SELECT id, owner, (SELECT COUNT(*) FROM entries WHERE account = id) AS balance, notes, closed, version, last_token FROM accounts`)
		store := newStore[Account](t, rowlatch.Table{Name: "totals", Version: "version"}, optimistic.Config{})
		must(t, errOf(store.Get(t.Context(), db.DB, 1)))
		eachWayToLock(t, store, func(t *testing.T, take func(context.Context, *rowlatch.DB) ([]Account, error)) {
			db.Exec(t, `DELETE FROM entries`)
			enter := sync.OnceFunc(func() { db.Exec(t, `INSERT INTO entries VALUES (1, 5)`) })
			h := intercept(db.DB, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
				if strings.Contains(call.SQL, " FOR NO KEY UPDATE") { // to PostgreSQL, this is like the commit of a holder that it has waited for
					defer enter()
				}
				return run()
			})
			overtake := sync.OnceFunc(func() { enter(); rival(t, db)() })
			must(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, tx *rowlatch.DB) error {
				if db.Dialect == rowlatch.MySQL {
					must(t, errOf(store.Get(ctx, tx, 2)))
					overtake()
				}
				rows, err := take(ctx, tx)
				if err == nil {
					same(t, "the number of entries", rows[0].Balance, 1)
				}
				return err
			}))
		})
	}, testdb.NotSQLite)
}

func TestLockAndNextSendWhatPessimisticSends(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store, ctx := openMany(t, db, 3), t.Context()
		must(t, errOf(store.Get(ctx, db.DB, 1)))
		statements := func(call func(*rowlatch.DB) error) int {
			h, sent := record(db.DB)
			must(t, rowlatch.InTx(ctx, h, func(_ context.Context, tx *rowlatch.DB) error { return call(tx) }))
			return len(sent(conn.StepRead)) + len(sent(conn.StepExec)) + len(sent(conn.StepWrite))
		}
		keys := []any{3, 1, 2}
		same(t, "the statements of Lock", statements(func(tx *rowlatch.DB) error { return errOf(store.Lock(ctx, tx, keys)) }),
			statements(func(tx *rowlatch.DB) error { return pessimistic.Lock(ctx, tx, accounts, keys) }))
		for _, n := range []int{2, 5} {
			same(t, "the statements of Next", statements(func(tx *rowlatch.DB) error { return errOf(store.Next(ctx, tx, n)) }),
				statements(func(tx *rowlatch.DB) error { return errOf(pessimistic.Next[int](ctx, tx, accounts, n)) }))
		}
	})
}

// lockedLikeGet requires that Lock and Next read a stored value as Get does.
func lockedLikeGet[V any](t *testing.T, db *testdb.Target, sqlType, value string) {
	t.Run(fmt.Sprintf("%T in %s", *new(V), sqlType), func(t *testing.T) {
		table := rowlatch.Table{Name: testdb.UniqueName(), Version: "version"}
		db.Exec(t, `CREATE TABLE `+table.Name+` (id INT PRIMARY KEY, "value" `+sqlType+`, version INT)`)
		db.Exec(t, `INSERT INTO `+table.Name+` (id, "value", version) VALUES (1, `+value+`, 1)`)
		store := newStore[thing[V]](t, table, optimistic.Config{})
		want, err := store.Get(t.Context(), db.DB, 1)
		must(t, err)
		for i, row := range lockedEachWay(t, db, store, 1) {
			same(t, fmt.Sprint("read ", i), row, want)
		}
	})
}

// A UNION and a derived table give their columns types of their own.
func TestLockedColumnTypesOfMySQL(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		lockedLikeGet[uint64](t, db, "BIT(64)", "18446744073709551615")
		lockedLikeGet[int](t, db, "BIT(8)", "49")
		lockedLikeGet[bool](t, db, "BIT(1)", "1")
		lockedLikeGet[[]byte](t, db, "BIT(12)", "300")
		lockedLikeGet[any](t, db, "BIT(8)", "5")
		lockedLikeGet[float32](t, db, "FLOAT", "1.2345678")
		lockedLikeGet[float64](t, db, "FLOAT", "1.2345678")
		lockedLikeGet[uint64](t, db, "BIGINT UNSIGNED", "18446744073709551615")
		lockedLikeGet[string](t, db, "INT(5) ZEROFILL", "7")
		lockedLikeGet[string](t, db, "DECIMAL(30,10)", "1.5")
		lockedLikeGet[string](t, db, "ENUM('b', 'a')", "'a'")
		lockedLikeGet[string](t, db, "SET('b', 'a')", "'a,b'")
		lockedLikeGet[string](t, db, "CHAR(5) CHARACTER SET latin1", "'é'")
		lockedLikeGet[int](t, db, "YEAR", "2030")
		lockedLikeGet[time.Duration](t, db, "TIME(6)", "'-100:00:00.5'")
		lockedLikeGet[time.Time](t, db, "TIMESTAMP(3)", "'2030-01-02 03:04:05.5'")
		lockedLikeGet[[]byte](t, db, "BINARY(4)", "x'01'")
		lockedLikeGet[[]byte](t, db, "POINT", "POINT(1, 2)")
		lockedLikeGet[string](t, db, "MEDIUMTEXT", "REPEAT('x', 70000)")
		lockedLikeGet[int](t, db, "INT INVISIBLE", "3")
	}, testdb.Dialects(rowlatch.MySQL))
}

// The server is not to sort by a column as it is selected, which may be as text.
func TestNextSortsByTheColumnsOwnType(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE things (id INT PRIMARY KEY, "value" INTERVAL, version INT)`)
		db.Exec(t, `INSERT INTO things VALUES (1, '10 days', 1), (2, '9 days', 1)`)
		rows, err := newStore[thing[string]](t, things, optimistic.Config{}).Next(t.Context(), begin(t, db, sql.LevelDefault), 1, rowlatch.OrderBy("value"))
		must(t, err)
		same(t, "the rows", rows, []thing[string]{{2, "9 days", 1}})
	}, testdb.Dialects(rowlatch.Postgres))
}

// Such a key, once it has been read, does not find its row.
func TestNextOnAViewWhoseKeyIsRounded(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `CREATE TABLE readings (id FLOAT PRIMARY KEY, version INT)`)
		db.Exec(t, `INSERT INTO readings VALUES (0.1, 1), (1234567, 1)`)
		db.Exec(t, `CREATE VIEW things AS SELECT * FROM readings`)
		type reading struct {
			ID      float64
			Version int64
		}
		store := newStore[reading](t, things, optimistic.Config{})
		must(t, rowlatch.InTx(t.Context(), db.Open(t, testdb.Param("interpolateParams", "true")).DB, func(ctx context.Context, tx *rowlatch.DB) error {
			rows, err := store.Next(ctx, tx, 9)
			same(t, "the number of rows", len(rows), 2)
			return err
		}))
	}, testdb.Dialects(rowlatch.MySQL))
}
