//go:build linux

package servertest_test

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/optimistic"
)

// lonely is a primary whose synchronous standby is absent.
type lonely struct {
	dsn   string
	admin *sql.DB // its commits do not wait
	keys  atomic.Int64
}

func startLonely(t *testing.T) *lonely {
	servers.Need(t, servers.Postgres)
	server, err := servers.Start(t.Context(), servers.Config{Kind: servers.Postgres, Settings: map[string]string{"synchronous_standby_names": "absent"}})
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	admin, err := sql.Open("pgx", server.DSN()+"&synchronous_commit=local")
	must(t, err)
	t.Cleanup(func() { must(t, admin.Close()) })
	must(t, migrations.Up(t.Context(), admin, rowlatch.Postgres))
	_, err = admin.Exec(`CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL DEFAULT 0, version BIGINT NOT NULL DEFAULT 1);
		INSERT INTO accounts (id) SELECT generate_series(1, 100)`)
	must(t, err)
	return &lonely{dsn: server.DSN(), admin: admin}
}

const waiting = " FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

func (l *lonely) count(t *testing.T, query string, args ...any) (n int) {
	must(t, l.admin.QueryRow(query, args...).Scan(&n))
	return n
}

// interrupt runs call, and stops it once it waits for the standby: by ending its context, or else as an operator would.
func (l *lonely) interrupt(t *testing.T, byContext bool, call func(context.Context) error) error {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- call(ctx) }()
	testdb.Eventually(t, "a wait for the standby", func() bool { return len(done) > 0 || l.count(t, "SELECT count(*)"+waiting) > 0 })
	if byContext {
		cancel()
	}
	testdb.Eventually(t, "the call and its wait to end", func() bool {
		return (len(done) > 0 || !byContext) && l.count(t, "SELECT count(pg_cancel_backend(pid))"+waiting) == 0 && len(done) > 0
	})
	return <-done
}

func TestAbsentStandby(t *testing.T) {
	t.Parallel()
	l := startLonely(t)
	for _, adapter := range []string{testdb.AdapterPgx, testdb.AdapterSQL} {
		var notices atomic.Int64
		t.Run(adapter+"/cancelled by the driver, with the warning kept back", func(t *testing.T) {
			db := openPgx(t, adapter, l.dsn+"&client_min_messages=error", sendCancels)
			l.checkWrites(t, db, true)
			l.checkLease(t, db, true)
		})
		t.Run(adapter+"/cancelled by an operator", func(t *testing.T) {
			db := openPgx(t, adapter, l.dsn, func(c *pgx.ConnConfig) { c.OnNotice = func(*pgconn.PgConn, *pgconn.Notice) { notices.Add(1) } })
			l.checkWrites(t, db, false)
			if notices.Load() == 0 {
				t.Error("the user's own handler heard no notice")
			}
			l.checkLease(t, db, false)
		})
		t.Run(adapter+"/replay", func(t *testing.T) { l.checkReplay(t, openPgx(t, adapter, l.dsn, func(*pgx.ConnConfig) {}), adapter) })
	}
}

func (l *lonely) checkWrites(t *testing.T, db *rowlatch.DB, byContext bool) {
	type row struct{ ID, Balance, Version int64 }
	store, err := optimistic.NewStore[row](accounts, optimistic.Config{})
	must(t, err)
	for name, write := range map[string]func(context.Context, int64) error{
		"Update": func(ctx context.Context, key int64) error {
			return accounts.Update(ctx, db, key, rowlatch.Add("balance", 1))
		},
		"InTx": func(ctx context.Context, key int64) error {
			return rowlatch.InTx(ctx, db, func(ctx context.Context, tx *rowlatch.DB) error {
				return accounts.Update(ctx, tx, key, rowlatch.Add("balance", 1))
			})
		},
		"Store.Update, under the row's lock": func(ctx context.Context, key int64) error {
			_, err := store.Update(ctx, db, key, func(r *row) (err error) {
				if r.Balance++; r.Version == 1 {
					_, err = l.admin.Exec("UPDATE accounts SET version = 2 WHERE id = $1", key)
				}
				return err
			})
			return err
		},
	} {
		key := l.keys.Add(1)
		err := l.interrupt(t, byContext, func(ctx context.Context) error { return write(ctx, key) })
		if !errors.Is(err, rowlatch.ErrUnknownOutcome) || byContext && !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v, expected an unknown outcome", name, err)
		}
		must(t, same(name+": the primary's balance", l.count(t, "SELECT balance FROM accounts WHERE id = $1", key), 1))
	}
}

func (l *lonely) checkLease(t *testing.T, db *rowlatch.DB, byContext bool) {
	locker, err := lease.New(db, lease.Config{NoPrune: true})
	must(t, err)
	err = l.interrupt(t, byContext, func(ctx context.Context) error {
		defer locker.Close()
		_, err := locker.TryLock(ctx, testdb.UniqueName())
		return err
	})
	if err == nil {
		t.Error("a lease was granted that no standby has")
	} else if byContext {
		wantIs(t, err, context.Canceled)
	}
}

func (l *lonely) checkReplay(t *testing.T, db *rowlatch.DB, key string) {
	request, runs := idempotency.Request{Key: key}, 0
	do := func(ctx context.Context, db *rowlatch.DB) error {
		_, _, err := idempotency.Do(ctx, db, request, func(context.Context, *rowlatch.DB) (int, error) { runs++; return 7, nil }, idempotency.NoPrune())
		return err
	}
	for i, call := range []func(context.Context) error{
		func(ctx context.Context) error { return do(ctx, db) },
		func(ctx context.Context) error { return do(ctx, db) },
		func(ctx context.Context) error {
			_, err := idempotency.Begin[int](ctx, db, request, idempotency.NoPrune())
			return err
		},
		func(ctx context.Context) error { return rowlatch.InTx(ctx, db, do) },
	} {
		if err := l.interrupt(t, true, call); !errors.Is(err, rowlatch.ErrUnknownOutcome) {
			t.Errorf("call %d: got %v, expected an unknown outcome", i+1, err)
		}
	}
	// A session that does not wait for the standby stands in for its return.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, do(ctx, openPgx(t, testdb.AdapterPgx, l.dsn+"&synchronous_commit=local", func(*pgx.ConnConfig) {})))
	must(t, same("runs", runs, 1))
}
