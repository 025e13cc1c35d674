package servertest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pessimistic"
)

// calls returns one call for each way in which rowlatch comes by a connection.
func calls(t *testing.T, db *testdb.Target, pool *testdb.Pool) map[string]func(context.Context) error {
	store, err := optimistic.NewStore[account](accounts, optimistic.Config{})
	must(t, err)
	leases, err := lease.New(pool.DB, lease.Config{NoPrune: true})
	must(t, err)
	t.Cleanup(func() { _ = leases.Close() }) // fails if the link is broken
	all := map[string]func(context.Context) error{
		"Update": func(ctx context.Context) error { return accounts.Update(ctx, pool.DB, 1, rowlatch.Add("balance", 1)) },
		"Store.Update": func(ctx context.Context) error {
			_, err := store.Update(ctx, pool.DB, 1, func(a *account) error { a.Balance++; return nil })
			return err
		},
		"InTx": func(ctx context.Context) error {
			return rowlatch.InTx(ctx, pool.DB, func(ctx context.Context, tx *rowlatch.DB) error {
				return pessimistic.Lock(ctx, tx, accounts, []int{1})
			})
		},
		"idempotency": func(ctx context.Context) error {
			_, _, err := idempotency.Do(ctx, pool.DB, idempotency.Request{Key: testdb.UniqueName()}, func(context.Context, *rowlatch.DB) (int, error) { return 1, nil }, idempotency.NoPrune())
			return err
		},
		"Lead": func(ctx context.Context) error {
			return leases.Lead(ctx, testdb.UniqueName(), func(context.Context, *lease.Lock) error { return nil })
		},
		"Holder": func(ctx context.Context) error { _, _, err := leases.Holder(ctx, "job"); return err },
	}
	if pool.SQL != nil {
		all["Up"] = func(ctx context.Context) error { return migrations.Up(ctx, pool.SQL, db.Dialect) }
		all["Verify"] = func(ctx context.Context) error { return migrations.Verify(ctx, pool.SQL, db.Dialect, accounts) }
		all["AddColumns"] = func(ctx context.Context) error { return migrations.AddColumns(ctx, pool.SQL, db.Dialect, accounts) }
	}
	if db.Dialect != rowlatch.SQLite && !db.Vitess {
		named, err := advisory.New(pool.DB, advisory.Config{})
		must(t, err)
		t.Cleanup(func() { _ = named.Close() }) // likewise
		all["advisory"] = func(ctx context.Context) error {
			return named.Do(ctx, testdb.UniqueName(), func(context.Context, *advisory.Lock) error { return nil })
		}
	}
	return all
}

var errGone = errors.New("the client has gone")

// tardy is a context whose deadline has passed and whose timer has yet to fire, as on a busy
// machine. A dialler goes by the deadline, and fails with an error of its own.
type tardy struct{ context.Context }

func (tardy) Deadline() (time.Time, bool) { return time.Unix(1, 0), true }

func TestDialThatMeetsTheDeadline(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		create(t, db)
		db.Exec(t, "INSERT INTO accounts (id, name) VALUES (1, 'ann')")
		for name := range calls(t, db, db.Pool) {
			call := calls(t, db, db.Open(t))[name] // on a pool with no connection yet
			ctx, cancel := context.WithTimeoutCause(t.Context(), 20*time.Millisecond, errGone)
			if err := call(tardy{ctx}); err != nil && (!errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, errGone)) {
				t.Errorf("%s: got %v, expected the context's error and its cause", name, err)
			}
			cancel()
		}
	}, testdb.Direct, testdb.NotSQLite)
}

func TestDeadlineAtAnyMoment(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		create(t, db)
		db.Exec(t, "INSERT INTO accounts (id, name) VALUES (1, 'ann')")
		for name, call := range calls(t, db, db.Pool) {
			for limit := time.Microsecond; limit < 20*time.Millisecond; limit += limit/4 + 20*time.Microsecond {
				ctx, cancel := context.WithTimeoutCause(t.Context(), limit, errGone)
				if err := call(ctx); err != nil && (!errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, errGone)) {
					t.Errorf("%s within %v: got %v, expected the context's error and its cause", name, limit, err)
				}
				cancel()
			}
		}
	}, testdb.Direct)
}

// A driver may report only the cause, or only what the interruption did to its connection.
func TestDriverThatHidesTheContextsError(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		create(t, db)
		for _, reported := range []error{fmt.Errorf("dial: %w", errGone), errors.New("driver: bad connection")} {
			ctx, cancel := context.WithCancelCause(t.Context())
			h := (*conn.Handle)(db.DB).Intercept(func(context.Context, conn.Call, func() (conn.Result, error)) (conn.Result, error) {
				cancel(errGone)
				return conn.Result{}, reported
			})
			wantIs(t, accounts.Update(ctx, (*rowlatch.DB)(h), 1, rowlatch.Add("balance", 1)), context.Canceled, errGone, reported)
		}
	})
}
