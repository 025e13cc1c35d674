package sqldb_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pessimistic"
	"github.com/rowlatch/rowlatch/sqldb"
)

// The module recipes tests what ORMs do on OpenDB: nesting, hooks, deadlocks and snapshots.

var errUndo = errors.New("undo")

// withOpenDB runs test on a pool of one connection, so a statement that misses its transaction cannot succeed.
func withOpenDB(t *testing.T, test func(t *testing.T, db *testdb.Target, h *rowlatch.DB, orm *sql.DB), filters ...testdb.Filter) {
	withCounter(t, func(t *testing.T, db *testdb.Target) {
		h := db.Open(t, testdb.Size(1)).DB
		orm := sqldb.OpenDB(h)
		defer orm.Close()
		test(t, db, h, orm)
	}, func(db *testdb.Target) bool {
		return db.Adapter == testdb.AdapterSQL && (len(filters) == 0 || filters[0](db))
	})
}

func send(ctx context.Context, q sqldb.Tx, query string) error {
	_, err := q.ExecContext(ctx, query)
	return err
}

func counted(t *testing.T, db *testdb.Target, want int64) {
	t.Helper()
	if n := db.Int(t, `SELECT n FROM counters WHERE id = 1`); n != want {
		t.Errorf("the counter is %d, want %d", n, want)
	}
}

func mentions(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error that says %q", err, text)
	}
}

func TestOpenDBStatementFollowsEachCallsContext(t *testing.T) {
	withOpenDB(t, func(t *testing.T, db *testdb.Target, h *rowlatch.DB, orm *sql.DB) {
		s, err := orm.PrepareContext(t.Context(), db.Rewrite(`UPDATE counters SET n = n + ?`)) //nolint:sqlclosecheck // closed below, which the closure hides from it
		must(t, err)
		defer s.Close()
		add := func(ctx context.Context, n int) error {
			_, err := s.ExecContext(ctx, n)
			return err
		}
		must(t, add(t.Context(), 1))
		var failed context.Context
		mentions(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, _ *rowlatch.DB) error {
			failed = ctx
			must(t, orm.PingContext(ctx))
			must(t, add(ctx, 10))
			return errUndo
		}), "undo")
		mentions(t, add(failed, 10), "has ended")
		must(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, tx *rowlatch.DB) error {
			must(t, rowlatch.AfterCommit(tx, func() { must(t, add(ctx, 1000)) }))
			return add(ctx, 100)
		}))
		counted(t, db, 1101)
	})
}

func TestOpenDBRefusesToEndTheTransaction(t *testing.T) {
	withOpenDB(t, func(t *testing.T, db *testdb.Target, h *rowlatch.DB, orm *sql.DB) {
		statements := []string{"COMMIT", "/* ORM */ commit", "/*Monthly*/ COMMIT", "/**/ COMMIT", "BEGIN", "ROLLBACK"}
		if onMySQL(db) {
			statements = append(statements, "CREATE TABLE other (n INT)", "TRUNCATE counters", "LOCK TABLES counters WRITE", "/*!40000 ALTER TABLE counters DISABLE KEYS */")
		}
		for _, statement := range statements {
			mentions(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, _ *rowlatch.DB) error {
				must(t, send(ctx, orm, rawIncrement))
				mentions(t, send(ctx, orm, statement), "would end")
				mentions(t, orm.QueryRowContext(ctx, statement).Scan(), "would end")
				return nil
			}), "would end")
		}
		counted(t, db, 0)
		must(t, send(t.Context(), orm, "CREATE TABLE other (n INT)"))
	})
}

func TestOpenDBTransactionThatIsNotEndedInOrder(t *testing.T) {
	withOpenDB(t, func(t *testing.T, db *testdb.Target, h *rowlatch.DB, orm *sql.DB) {
		begin := func(ctx context.Context) *sql.Tx {
			tx, err := orm.BeginTx(ctx, nil)
			must(t, err)
			t.Cleanup(func() { _ = tx.Rollback() })
			must(t, send(ctx, tx, rawIncrement))
			return tx
		}
		inTx := func(fn func(ctx context.Context)) error {
			return rowlatch.InTx(t.Context(), h, func(ctx context.Context, _ *rowlatch.DB) error { fn(ctx); return nil })
		}
		mentions(t, inTx(func(ctx context.Context) { begin(ctx) }), "still open")
		mentions(t, inTx(func(ctx context.Context) {
			outer, inner := begin(ctx), begin(ctx)
			mentions(t, outer.Commit(), "still open")
			mentions(t, send(ctx, inner, rawIncrement), "has ended")
			mentions(t, inner.Commit(), "has ended")
		}), "has ended")
		for range 10 { // the rollback runs in the background, before or after the function's return
			if inTx(func(ctx context.Context) {
				brief, cancel := context.WithCancel(ctx)
				tx := begin(brief)
				cancel()
				_ = tx.Commit()
				_ = send(ctx, orm, rawIncrement)
			}) == nil {
				t.Error("the transaction outlived the context of a nested one")
			}
		}
		counted(t, db, 0)
	})
}

func TestOpenDBDeferredRollbackOfAReaderLosesNoWrite(t *testing.T) {
	withOpenDB(t, func(t *testing.T, db *testdb.Target, h *rowlatch.DB, orm *sql.DB) {
		store, err := optimistic.NewStore[struct{ ID, N int64 }](rowlatch.Table{Name: "counters", Version: "n"}, optimistic.Config{})
		must(t, err)
		readThenWrite := func(readOnly bool) error {
			return rowlatch.InTx(t.Context(), h, func(ctx context.Context, _ *rowlatch.DB) error {
				reader, err := orm.BeginTx(ctx, &sql.TxOptions{ReadOnly: readOnly})
				must(t, err)
				defer func() { _ = reader.Rollback() }()
				must(t, reader.QueryRowContext(ctx, `SELECT n FROM counters`).Scan(new(int64)))
				must(t, reader.QueryRowContext(ctx, `WITH c AS (SELECT n FROM counters) SELECT n FROM c`).Scan(new(int64)))
				for _, query := range []string{`WITH c AS (SELECT replace('please update me', 'a', 'b')) SELECT * FROM c`, `SAVEPOINT s`, `EXPLAIN SELECT 1`, `RELEASE SAVEPOINT s`} {
					must(t, send(ctx, reader, query))
				}
				if _, err := store.Get(ctx, sqldb.Wrap(reader, db.Dialect), 1); err != nil {
					return err
				}
				return send(ctx, orm, rawIncrement)
			})
		}
		must(t, readThenWrite(true))
		mentions(t, readThenWrite(false), "written beside it")
		counted(t, db, 1)
	})
}

func TestOpenDBDeferredRollbackOfAReaderLosesNothingElse(t *testing.T) {
	withOpenDB(t, func(t *testing.T, db *testdb.Target, h *rowlatch.DB, orm *sql.DB) {
		if onMySQL(db) {
			db.Exec(t, `CREATE FUNCTION bump() RETURNS INT DETERMINISTIC BEGIN `+rawIncrement+`; RETURN 1; END`)
		} else {
			db.Exec(t, `CREATE FUNCTION bump() RETURNS INT LANGUAGE sql AS 'UPDATE counters SET n = n + 1 RETURNING 1'`)
		}
		type work func(context.Context, *rowlatch.DB) error
		query := func(text string) work {
			return func(ctx context.Context, _ *rowlatch.DB) error {
				return orm.QueryRowContext(ctx, text).Scan(new(int64))
			}
		}
		lock := func(ctx context.Context, tx *rowlatch.DB) error {
			return pessimistic.Lock(ctx, tx, rowlatch.Table{Name: "counters"}, []any{1})
		}
		// beside does something while a reader that sends own is open. It reports whether the row is locked after that.
		beside := func(readOnly bool, own string, do work) (locked bool, err error) {
			err = rowlatch.InTx(t.Context(), h, func(ctx context.Context, tx *rowlatch.DB) error {
				reader, err := orm.BeginTx(ctx, &sql.TxOptions{ReadOnly: readOnly})
				must(t, err)
				err = do(ctx, tx)
				_ = reader.QueryRowContext(ctx, own).Scan(new(int64))
				_ = reader.Rollback()
				locked = db.SQL.QueryRowContext(ctx, `SELECT n FROM counters FOR UPDATE NOWAIT`).Scan(new(int64)) != nil
				return err
			})
			return locked, err
		}
		const read = `SELECT ABS(n) FROM counters`
		for _, do := range []work{lock, query(`SELECT n FROM counters FOR UPDATE`), query(`SELECT bump()`)} {
			if locked, err := beside(true, read, do); err != nil || !locked {
				t.Errorf("beside a read-only transaction: locked is %t, and the error is %v", locked, err)
			}
			_, err := beside(false, read, do)
			mentions(t, err, "beside it")
		}
		counted(t, db, 1)

		ran := 0
		hook := func(_ context.Context, tx *rowlatch.DB) error { return rowlatch.AfterCommit(tx, func() { ran++ }) }
		_, err := beside(false, read, hook)
		mentions(t, err, "beside it")
		if _, err = beside(true, read, hook); err != nil || ran != 1 {
			t.Errorf("the hook ran %d times, and the error is %v", ran, err)
		}

		for _, own := range []string{read, `SELECT missing FROM counters`, `SELECT bump()`} {
			_, err := beside(own == `SELECT missing FROM counters`, own, query(`SELECT COUNT(*) FROM counters WHERE id IN (1)`))
			must(t, err)
		}
		counted(t, db, 1)
	}, testdb.NotSQLite)
}

func TestOpenDBRollbackUndoesWhatCameThroughIt(t *testing.T) {
	withOpenDB(t, func(t *testing.T, db *testdb.Target, h *rowlatch.DB, orm *sql.DB) {
		must(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, outer *rowlatch.DB) error {
			for _, readOnly := range []bool{false, true} {
				nested, err := orm.BeginTx(ctx, &sql.TxOptions{ReadOnly: readOnly})
				must(t, err)
				must(t, errors.Join(increment(ctx, sqldb.Wrap(nested, db.Dialect)), nested.Rollback()))
			}
			mentions(t, inTx(ctx, orm, func(nested *sql.Tx) error {
				tx := sqldb.Wrap(nested, db.Dialect)
				must(t, pessimistic.Lock(ctx, tx, rowlatch.Table{Name: "counters"}, []any{1}))
				must(t, rowlatch.AfterCommit(tx, func() { t.Error("the hook ran") }))
				return errUndo
			}), "undo")
			return increment(ctx, outer)
		}))
		counted(t, db, 1)
	})
}

func TestOpenDBIsolation(t *testing.T) {
	withOpenDB(t, func(t *testing.T, _ *testdb.Target, h *rowlatch.DB, orm *sql.DB) {
		opts := &sql.TxOptions{Isolation: sql.LevelSerializable, ReadOnly: true}
		must(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, _ *rowlatch.DB) error {
			_, err := orm.BeginTx(ctx, opts)
			mentions(t, err, "cannot raise the isolation")
			tx, err := orm.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
			must(t, err)
			return tx.Commit()
		}))
		tx, err := orm.BeginTx(t.Context(), opts)
		must(t, err)
		defer func() { _ = tx.Rollback() }()
		mentions(t, send(t.Context(), tx, rawIncrement), "transaction") // is read-only
	}, testdb.NotSQLite)
}

// describe returns all that database/sql tells of a query's results.
func describe(ctx context.Context, q sqldb.Tx, query string, args ...any) (all []any, err error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for more := true; more; more = rows.NextResultSet() {
		types, err := rows.ColumnTypes()
		if err != nil {
			return nil, err
		}
		for _, c := range types {
			all = append(all, *c)
		}
		for rows.Next() {
			row := make([]any, len(types))
			for i := range row {
				row[i] = new(any)
			}
			if err := rows.Scan(row...); err != nil {
				return nil, err
			}
			all = append(all, row)
		}
	}
	return all, rows.Err()
}

func TestOpenDBGivesTheDriversRows(t *testing.T) {
	withOpenDB(t, func(t *testing.T, db *testdb.Target, h *rowlatch.DB, orm *sql.DB) {
		db.Exec(t, `CREATE TABLE things (id BIGINT NOT NULL, name VARCHAR(9), price DECIMAL(8, 2), seen {timestamp})`)
		db.Exec(t, `INSERT INTO things VALUES (1, 'one', 1.5, CURRENT_TIMESTAMP), (2, '', NULL, NULL), (3, 'three', 3, NULL)`)
		queries := map[string][]any{`SELECT * FROM things ORDER BY id`: nil, `SELECT id FROM things WHERE id = 0`: nil}
		switch db.Dialect {
		case rowlatch.MySQL:
			db.Exec(t, `CREATE PROCEDURE two() BEGIN SELECT id FROM things ORDER BY id; SELECT name, price FROM things ORDER BY id; END`)
			queries[`CALL two()`], queries[`SELECT ?`] = nil, []any{uint64(1 << 63)}
		case rowlatch.Postgres:
			queries[`SELECT name FROM things WHERE id = ANY($1) ORDER BY id`] = []any{[]int64{1, 3}}
		case rowlatch.SQLite:
			queries[`SELECT :b, :a`] = []any{sql.Named("a", 1), sql.Named("b", 2)}
		}
		for query, args := range queries {
			want, err := describe(t.Context(), db.Pool.SQL, query, args...)
			must(t, err)
			same := func(ctx context.Context, _ *rowlatch.DB) error {
				got, err := describe(ctx, orm, query, args...)
				if !reflect.DeepEqual(got, want) {
					t.Errorf("%s: got %v, want %v", query, got, want)
				}
				return err
			}
			must(t, same(t.Context(), h))
			must(t, rowlatch.InTx(t.Context(), h, same))
		}
	})
}

func TestOpenDBReportsAnErrorAmongTheRows(t *testing.T) {
	withOpenDB(t, func(t *testing.T, db *testdb.Target, h *rowlatch.DB, orm *sql.DB) {
		db.Exec(t, `INSERT INTO counters VALUES (2, 0)`)
		read := func(ctx context.Context, _ *rowlatch.DB) error {
			_, err := describe(ctx, orm, `SELECT (SELECT b.id FROM counters b WHERE b.id <= a.id) FROM counters a ORDER BY a.id`)
			return err
		}
		mentions(t, read(t.Context(), h), "more than")
		mentions(t, rowlatch.InTx(t.Context(), h, read), "more than")
	}, testdb.NotSQLite)
}

func TestOpenDBTakesStatementsAsAPoolDoes(t *testing.T) {
	withOpenDB(t, func(t *testing.T, db *testdb.Target, h *rowlatch.DB, orm *sql.DB) {
		must(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, _ *rowlatch.DB) error {
			unread, err := orm.QueryContext(ctx, `SELECT n FROM counters`)
			must(t, err)
			defer unread.Close()
			var all sync.WaitGroup
			failures := make([]error, 8)
			for i := range failures {
				all.Go(func() {
					failures[i] = errors.Join(orm.QueryRowContext(ctx, `SELECT n FROM counters`).Scan(new(int64)), send(ctx, orm, rawIncrement))
				})
			}
			all.Wait()
			return errors.Join(append(failures, unread.Err())...)
		}))
		counted(t, db, 8)
	})
}

func TestOpenDBConnKeepsItsSession(t *testing.T) {
	withCounter(t, func(t *testing.T, db *testdb.Target) {
		orm := sqldb.OpenDB(db.DB)
		defer orm.Close()
		must(t, onConn(t.Context(), orm, func(c *sql.Conn) error {
			must(t, send(t.Context(), c, `CREATE TEMPORARY TABLE mine (n INT)`))
			if send(t.Context(), orm, `DELETE FROM mine`) == nil {
				t.Error("another caller was given the session")
			}
			must(t, increment(t.Context(), sqldb.Wrap(c, db.Dialect)))
			return send(t.Context(), c, `DELETE FROM mine`)
		}))
		counted(t, db, 1)
		if n := db.Pool.InUse(); n != 0 {
			t.Errorf("%d connections have not been given back", n)
		}
	}, func(db *testdb.Target) bool { return db.Adapter == testdb.AdapterSQL && testdb.Direct(db) })
}

func TestWrapSeesThroughOpenDB(t *testing.T) {
	withOpenDB(t, func(t *testing.T, db *testdb.Target, h *rowlatch.DB, orm *sql.DB) {
		if sqldb.Unwrap(sqldb.Wrap(orm, db.Dialect)) != sqldb.Unwrap(h) {
			t.Error("Wrap has not found the pool")
		}
		must(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, want *rowlatch.DB) error {
			return inTx(ctx, orm, func(tx *sql.Tx) error {
				if (*conn.Handle)(sqldb.Wrap(tx, db.Dialect)).Tx() != (*conn.Handle)(want).Tx() {
					t.Error("Wrap has not found the transaction")
				}
				return nil
			})
		}))
		mentions(t, inTx(t.Context(), orm, func(tx *sql.Tx) error {
			must(t, rowlatch.InTx(t.Context(), sqldb.Wrap(tx, db.Dialect), func(ctx context.Context, tx *rowlatch.DB) error {
				return errors.Join(increment(ctx, tx), send(ctx, orm, rawIncrement))
			}))
			return errUndo
		}), "undo")
		counted(t, db, 0)
	})
}

func TestOpenDBOnOtherHandles(t *testing.T) {
	withCounter(t, func(t *testing.T, db *testdb.Target) {
		write := func(h *rowlatch.DB) error {
			orm := sqldb.OpenDB(h)
			defer orm.Close()
			return inTx(t.Context(), orm, func(tx *sql.Tx) error { return send(t.Context(), tx, rawIncrement) })
		}
		mentions(t, write(nil), "nil")
		mentions(t, write(db.DB), "needs a handle from sqldb.Wrap")
		must(t, onConn(t.Context(), db.SQL, func(c *sql.Conn) error { return write(sqldb.Wrap(c, db.Dialect)) }))
		mentions(t, inTx(t.Context(), db.SQL, func(tx *sql.Tx) error {
			must(t, write(sqldb.Wrap(tx, db.Dialect)))
			return errUndo
		}), "undo")
		counted(t, db, 1)
	}, testdb.Only("postgres/pgx"))
}

func TestOwnSavepointThroughUnwrapDropsItsHooks(t *testing.T) {
	withOpenDB(t, func(t *testing.T, _ *testdb.Target, h *rowlatch.DB, _ *sql.DB) {
		var ran string
		must(t, rowlatch.InTx(t.Context(), h, func(ctx context.Context, tx *rowlatch.DB) error {
			for i, statement := range []string{"SAVEPOINT a", "SAVEPOINT b", "ROLLBACK TO B", "ROLLBACK TO SAVEPOINT b", "RELEASE SAVEPOINT a"} {
				must(t, send(ctx, sqldb.Unwrap(tx), statement))
				must(t, rowlatch.AfterCommit(tx, func() { ran += fmt.Sprint(i) }))
			}
			return nil
		}))
		if ran != "034" {
			t.Errorf("the hooks %q ran, want 034", ran)
		}
	})
}
