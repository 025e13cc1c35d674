package ratelimit_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/ratelimit"
)

func TestAnErrorIsNoAdmission(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, direct *ratelimit.Limiter) {
		ctx, limit, proxy := t.Context(), ratelimit.Window(5, day), db.Proxy(t)
		l := open(t, db.Open(t, testdb.Addr(proxy.Addr())).DB)
		take(ctx, t, l, "lost", limit, 1, true, 4)

		if db.Dialect == rowlatch.Postgres {
			proxy.CutAfter(fmt.Sprintf("%x", "lost"))
		} else {
			proxy.CutAfterCommit()
		}
		if r, err := l.Allow(ctx, "lost", limit); r != (ratelimit.Result{}) || !errors.Is(err, rowlatch.ErrUnknownOutcome) {
			t.Errorf("with its answer lost: %+v, %v", r, err)
		}
		take(ctx, t, direct, "lost", limit, 1, true, 2)

		proxy.Refuse()
		proxy.Cut()
		if r, err := l.Allow(ctx, "lost", limit); r != (ratelimit.Result{}) || err == nil {
			t.Errorf("with no server: %+v, %v", r, err)
		}
		proxy.Accept()
		ended, cancel := context.WithCancel(ctx)
		cancel()
		if _, err := l.Allow(ended, "lost", limit); !errors.Is(err, context.Canceled) || errors.Is(err, rowlatch.ErrUnknownOutcome) {
			t.Errorf("with a context that has ended: %v", err)
		}
		take(ctx, t, l, "lost", limit, 1, true, 1)
	}, testdb.NotSQLite, testdb.Direct)
}

func TestRowsThatAreHeldStopOnlyTheirKeys(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, _ *ratelimit.Limiter) {
		const keys = 60 // to wait a second for each in turn would outlast the test's patience
		ctx, limit, l := t.Context(), ratelimit.Window(10, day), open(t, db.Open(t, testdb.Size(4)).DB)
		for i := range keys {
			db.Exec(t, `INSERT INTO rowlatch_limits (limit_key, expires_at) VALUES (?, 0)`, fmt.Append(nil, "held", i))
		}
		tx, err := db.SQL.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		must(t, err)
		defer func() { _ = tx.Rollback() }()
		must(t, second(tx.ExecContext(ctx, `UPDATE rowlatch_limits SET taken = 7`)))

		var all sync.WaitGroup
		var served atomic.Int64
		for i := range 2 * keys {
			all.Go(func() {
				key := fmt.Sprint([]string{"held", "other"}[i%2], i/2)
				if r, err := l.Allow(ctx, key, limit); r.Remaining != 9 || err != nil {
					t.Errorf("%s: %+v, %v", key, r, err)
				}
				served.Add(1)
			})
		}
		testdb.Eventually(t, "the other keys to be served", func() bool { return served.Load() == keys })
		if r, err := l.Peek(ctx, "held0", limit); r.Remaining != 10 || err != nil {
			t.Errorf("Peek: %+v, %v", r, err)
		}
		must(t, tx.Commit())
		all.Wait()
	}, testdb.Only("postgres/pgx", "pgbouncer/sql", testdb.MySQL, testdb.MariaDB))
}

func TestACallThatGetsNoConnectionDidNotHappen(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, _ *ratelimit.Limiter) {
		ctx, limit, pool := t.Context(), ratelimit.Window(3, day), db.Open(t, testdb.Size(1)).DB
		l := open(t, pool)
		take(ctx, t, l, "k", limit, 1, true, 2)
		stays := make(chan error)
		must(t, rowlatch.InTx(ctx, pool, func(context.Context, *rowlatch.DB) error {
			go func() { stays <- second(l.Allow(ctx, "k", limit)) }()
			soon, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			if _, err := l.Allow(soon, "k", limit); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, rowlatch.ErrUnknownOutcome) {
				t.Errorf("got %v", err)
			}
			return nil
		}))
		must(t, <-stays)
		take(ctx, t, l, "k", limit, 1, true, 0)
	})
}

func TestAFrozenProcessLosesItsRows(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, l *ratelimit.Limiter) {
		ctx, limit := t.Context(), ratelimit.Window(3, day)
		take(ctx, t, l, "k", limit, 2, true, 1)
		frozen, thaw, done := make(chan struct{}), make(chan struct{}), make(chan error)
		h := (*conn.Handle)(db.Open(t).DB).Intercept(func(_ context.Context, c conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if c.Step == conn.StepCommit {
				close(frozen)
				<-thaw
			}
			return run()
		})
		other := open(t, (*rowlatch.DB)(h))
		go func() { done <- other.Reset(ctx, "k") }()
		<-frozen
		r, err := l.Allow(ctx, "k", limit)
		close(thaw)
		if late := <-done; !r.Allowed || r.Remaining != 0 || err != nil || late == nil {
			t.Errorf("got %+v and %v, and the frozen process %v", r, err, late)
		}
	}, testdb.Only("postgres/pgx", "pgbouncer/sql", testdb.MySQL, testdb.MariaDB))
}

func TestSessionSettings(t *testing.T) {
	settings := map[string][][2]string{
		testdb.Postgres: {{"default_transaction_isolation", "serializable"}, {"synchronous_commit", "off"}, {"lock_timeout", "12345"}},
		testdb.MySQL: {
			{"transaction_isolation", "'SERIALIZABLE'"}, {"autocommit", "0"}, {"sql_safe_updates", "1"}, {"sql_select_limit", "32"},
			{"clientFoundRows", "true"}, {"wait_timeout", "12345"}, {"innodb_lock_wait_timeout", "77"}, {"charset", "latin1"},
		},
		testdb.MariaDB: {
			{"tx_isolation", "'READ-UNCOMMITTED'"}, {"sql_mode", "'ORACLE'"}, {"completion_type", "1"}, {"wait_timeout", "12345"}, {"innodb_lock_wait_timeout", "77"},
		},
	}
	each(t, func(t *testing.T, db *testdb.Target, l *ratelimit.Limiter) {
		opts := []testdb.Option{testdb.Size(1)}
		for _, s := range settings[db.Server] {
			opts = append(opts, testdb.Param(s[0], s[1]))
		}
		pool := db.Open(t, opts...)
		odd := open(t, pool.DB)
		race(t, []*ratelimit.Limiter{odd, open(t, db.Open(t, opts...).DB), l}, 1)

		var all sync.WaitGroup
		for i := range 100 { // more than sql_select_limit
			all.Go(func() {
				if err := odd.Reset(t.Context(), fmt.Sprint(i)); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()

		query, want := `SELECT CONCAT(@@wait_timeout, ' ', @@innodb_lock_wait_timeout)`, "12345 77"
		if db.Server == testdb.Postgres {
			query, want = `SELECT current_setting('lock_timeout') || ' ' || current_setting('synchronous_commit')`, "12345ms off"
		}
		var got string
		if pool.Pgx != nil {
			must(t, pool.Pgx.QueryRow(t.Context(), query).Scan(&got))
		} else {
			must(t, pool.SQL.QueryRowContext(t.Context(), query).Scan(&got))
		}
		if got != want {
			t.Errorf("the pool's settings are %q, want %q", got, want)
		}
	}, testdb.NotSQLite, testdb.Direct)
}

// A trigger notes the setting with which each write is going to commit.
func TestDurability(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, _ *ratelimit.Limiter) {
		db.Exec(t, `CREATE TABLE commits (id serial, setting text)`)
		db.Exec(t, `CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN INSERT INTO commits (setting) VALUES (current_setting(''synchronous_commit'')); RETURN NULL; END'`)
		db.Exec(t, `CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE ON rowlatch_limits INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`)
		for _, c := range []struct {
			session  string
			volatile bool
		}{{"off", false}, {"on", true}, {"remote_apply", false}} {
			l, err := ratelimit.New(db.Open(t, testdb.Param("synchronous_commit", c.session)).DB, ratelimit.Config{Volatile: c.volatile, NoPrune: true})
			must(t, err)
			take(t.Context(), t, l, "k", ratelimit.Window(1, day), 1, true, 0)
			must(t, l.Reset(t.Context(), "k"))
		}
		if got := strings.Join(testdb.Column[string](t, db, `SELECT setting FROM commits ORDER BY id`), " "); got != "on on off off remote_apply remote_apply" {
			t.Errorf("the commits had %s", got)
		}
	}, testdb.Only(testdb.Postgres))
}

func TestADecisionOutlivesItsCallersTransaction(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, _ *ratelimit.Limiter) {
		pool, failed := db.Open(t, testdb.Size(3)).DB, errors.New("failed")
		l, limit := open(t, pool), ratelimit.Window(12, day)
		var all sync.WaitGroup
		for i := range 12 { // more than the pool has connections
			all.Go(func() {
				_, _, err := idempotency.Do(t.Context(), pool, idempotency.Request{Key: fmt.Sprint(i)}, func(ctx context.Context, _ *rowlatch.DB) (int, error) {
					return 0, errors.Join(second(l.Allow(ctx, "k", limit)), failed)
				}, idempotency.Wait(time.Minute))
				if !errors.Is(err, failed) {
					t.Error(err)
				}
			})
		}
		all.Wait()
		take(t.Context(), t, l, "k", limit, 1, false, 0)
	}, testdb.NotSQLite)
}

// On a cluster only a write is certified, and so only a write finds out that the node's copy of the row was old.
func TestARefundIsWrittenEvenIfTheKeyLooksFull(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, l *ratelimit.Limiter) {
		limit := ratelimit.Window(1, day)
		take(t.Context(), t, l, "k", limit, 0, true, 1)
		db.Exec(t, `UPDATE rowlatch_limits SET decided_at = 1`)
		must(t, l.Refund(t.Context(), "k", limit, 1))
		if db.Int(t, `SELECT decided_at FROM rowlatch_limits`) == 1 {
			t.Error("the row was left alone")
		}
	})
}

func TestALockedTableDoesNotFillThePool(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target, _ *ratelimit.Limiter) {
		ctx, limit, pool := t.Context(), ratelimit.Window(1, day), db.Open(t, testdb.Size(4))
		l := open(t, pool.DB)
		take(ctx, t, l, "first", limit, 1, true, 0)
		tx, err := db.SQL.BeginTx(ctx, nil)
		must(t, err)
		must(t, second(tx.ExecContext(ctx, `LOCK TABLE rowlatch_limits`)))
		var all sync.WaitGroup
		for i := range 12 {
			all.Go(func() {
				if r, err := l.Allow(ctx, fmt.Sprint(i), limit); !r.Allowed || err != nil {
					t.Errorf("got %+v and %v", r, err)
				}
			})
			time.Sleep(500 * time.Millisecond)
		}
		if n := pool.InUse(); n > 3 {
			t.Errorf("the limiter has %d connections", n)
		}
		must(t, tx.Commit())
		all.Wait()
	}, testdb.Only("postgres/pgx"))
}
