package advisory_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func tryTx(t *testing.T, db *rowlatch.DB, name string, opts ...advisory.Option) error {
	return rowlatch.InTx(t.Context(), db, func(ctx context.Context, tx *rowlatch.DB) error {
		return advisory.TryLockTx(ctx, tx, name, opts...)
	})
}

func text(t *testing.T, db *rowlatch.DB, query string) (value string) {
	t.Helper()
	_, err := (*conn.Handle)(db).Read(t.Context(), stmt.Query{SQL: query}, conn.Into(&value))
	is(t, err, nil)
	return value
}

func TestLockTxLastsAsLongAsTheTransaction(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		for _, end := range []error{nil, errors.New("roll back")} {
			is(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				is(t, advisory.LockTx(ctx, tx, "job"), nil)
				is(t, advisory.LockTx(ctx, tx, "job"), nil)
				is(t, advisory.LockTx(ctx, tx, "doc", advisory.Shared()), nil)
				is(t, tryTx(t, db.DB, "job"), rowlatch.ErrLocked)
				is(t, tryTx(t, db.DB, "doc"), rowlatch.ErrLocked)
				is(t, tryTx(t, db.DB, "doc", advisory.Shared()), nil)
				return end
			}), end)
			is(t, tryTx(t, db.DB, "job"), nil)
		}
	}, testdb.Dialects(rowlatch.Postgres))
}

func TestLockTxWaits(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		var wg sync.WaitGroup
		defer wg.Wait()
		is(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			is(t, advisory.LockTx(ctx, tx, "job"), nil)
			gaveUp := make(chan struct{})
			wg.Go(func() {
				is(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
					text(t, tx, `SELECT set_config('lock_timeout', '7min', true)`)
					is(t, advisory.LockTx(ctx, tx, "job", advisory.Wait(20*time.Millisecond)), rowlatch.ErrLocked)
					close(gaveUp)
					is(t, advisory.LockTx(ctx, tx, "job", advisory.Wait(1000*time.Hour)), nil)
					if got := text(t, tx, `SELECT current_setting('lock_timeout')`); got != "7min" {
						t.Errorf("lock_timeout is %s afterwards", got)
					}
					is(t, tryTx(t, db.DB, "job"), rowlatch.ErrLocked)
					return nil
				}), nil)
			})
			<-gaveUp
			awaitBlocked(t, db, 1)
			return nil
		}), nil)
	}, testdb.Dialects(rowlatch.Postgres))
}

func TestLockTxGuardsInsertIfAbsent(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelSerializable} {
			table := testdb.UniqueName()
			db.Exec(t, `CREATE TABLE `+table+` (id BIGINT)`)
			var wg sync.WaitGroup
			is(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				is(t, advisory.LockTx(ctx, tx, "job"), nil)
				for range 3 {
					wg.Go(func() {
						is(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
							if err := advisory.LockTx(ctx, tx, "job"); err != nil {
								return err
							}
							insert := `INSERT INTO ` + table + ` SELECT 1 WHERE NOT EXISTS (SELECT FROM ` + table + `)`
							_, err := (*conn.Handle)(tx).Write(ctx, stmt.Query{SQL: insert}, nil)
							return err
						}, rowlatch.Isolation(level)), nil)
					})
				}
				awaitBlocked(t, db, 3)
				return nil
			}), nil)
			wg.Wait()
			if n := db.Int(t, `SELECT count(*) FROM `+table); n != 1 {
				t.Errorf("%v: %d rows", level, n)
			}
		}
	}, testdb.Dialects(rowlatch.Postgres))
}

func TestLockTxAndLockerExcludeEachOther(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		locks := instance(t, db, advisory.Config{})
		is(t, locks.Do(t.Context(), "job", func(ctx context.Context, _ *advisory.Lock) error {
			is(t, tryTx(t, db.DB, "job"), rowlatch.ErrLocked)
			mentions(t, rowlatch.InTx(ctx, db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				return advisory.LockTx(ctx, tx, "job")
			}), "not re-entrant")
			return nil
		}), nil)
		is(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, tx *rowlatch.DB) error {
			is(t, advisory.LockTx(ctx, tx, "job"), nil)
			return try(t, locks, "job")
		}), rowlatch.ErrLocked)
	}, postgresOnly)
}
