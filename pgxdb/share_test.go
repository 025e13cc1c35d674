package pgxdb_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/pgxdb"
)

type item struct {
	ID, Version int64
	Label       label
}

// label does as its text says.
type label struct{ text string }

func (l label) Value() (driver.Value, error) { return l.text, nil }

func (l *label) Scan(src any) error {
	switch l.text, _ = src.(string); l.text {
	case "fail":
		return errors.New("unreadable label")
	case "panic":
		panic("explosive label")
	}
	return nil
}

// readers queue for the only connection of a pool.
type readers struct {
	t     *testing.T
	pool  *pgxpool.Pool
	store *optimistic.Store[item]
	busy  *pgxpool.Conn
	wg    sync.WaitGroup
	ended atomic.Int32
}

func newReaders(t *testing.T, db *testdb.Target, pool *pgxpool.Pool) *readers {
	t.Helper()
	db.Exec(t, `CREATE TABLE IF NOT EXISTS items AS SELECT n AS id, 1::bigint AS version, 'item ' || n AS label FROM generate_series(1, 20) n`)
	store, err := optimistic.NewStore[item](rowlatch.Table{Name: "items", Version: "version"}, optimistic.Config{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := store.Get(t.Context(), pgxdb.Wrap(pool), 1); err != nil { // prepares the statement
		t.Fatal(err)
	}
	busy, err := pool.Acquire(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return &readers{t: t, pool: pool, store: store, busy: busy}
}

// start reads an item in the background. Its label, error or panic must contain want.
func (r *readers) start(ctx context.Context, id int, want string) {
	r.wg.Go(func() {
		defer r.ended.Add(1)
		var got string
		defer func() {
			if got += fmt.Sprint(";", recover()); !strings.Contains(got, want) {
				r.t.Errorf("item %d: got %q, want %q", id, got, want)
			}
		}()
		row, err := r.store.Get(ctx, pgxdb.Wrap(r.pool), id)
		got = fmt.Sprint(row.Label.text, ";", err)
	})
}

// join is start, and returns once the read is in a group.
func (r *readers) join(ctx context.Context, id int, want string) {
	before := pgxdb.Sharing(r.pool)
	r.start(ctx, id, want)
	testdb.Eventually(r.t, "the read to queue", func() bool { return pgxdb.Sharing(r.pool) > before })
}

func (r *readers) joinGood(ids ...int) {
	for _, id := range ids {
		r.join(r.t.Context(), id, fmt.Sprintf("item %d;<nil>", id))
	}
}

func (r *readers) finish() {
	r.busy.Release()
	r.wg.Wait()
	if n := pgxdb.Sharing(r.pool); n != 0 {
		r.t.Errorf("%d reads are still remembered", n)
	}
}

var pgxOnly = testdb.Only("postgres/pgx", "pgbouncer/pgx")

func TestWaitingReadsShareAConnection(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		r := newReaders(t, db, db.Open(t, testdb.Size(1)).Pgx)
		r.joinGood(1, 2, 3, 3, 4)
		db.Exec(t, `UPDATE items SET label = 'newer' WHERE id = 5`)
		r.join(t.Context(), 5, "newer;<nil>")
		r.join(t.Context(), 99, "not found")
		before := r.pool.Stat().AcquireCount()
		r.finish()
		if n := r.pool.Stat().AcquireCount() - before; n != 1 {
			t.Errorf("7 reads took a connection %d times", n)
		}
	}, pgxOnly)
}

func TestSharedReadFailsAlone(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		pool := db.Open(t, testdb.Size(1)).Pgx
		for text, want := range map[string]string{"fail": "unreadable label", "panic": "explosive label", "cancel": "context canceled"} {
			for place := range 3 {
				r := newReaders(t, db, pool)
				db.Exec(t, `UPDATE items SET label = ? WHERE id = 20`, text)
				good := []int{1, 2}
				ctx, cancel := context.WithCancel(t.Context())
				r.joinGood(good[:place]...)
				r.join(ctx, 20, want)
				r.joinGood(good[place:]...)
				if text == "cancel" {
					cancel()
					testdb.Eventually(t, "the cancelled read to return", func() bool { return r.ended.Load() == 1 })
				}
				r.finish()
				cancel()
			}
		}
	}, pgxOnly)
}

func TestReadsStayTogetherAfterOneIsEjected(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		r := newReaders(t, db, db.Open(t, testdb.Size(1)).Pgx)
		r.joinGood(1, 2)
		r.join(t.Context(), 1<<40, "items id=1099511627776")
		r.joinGood(3, 4, 5)
		before := r.pool.Stat().AcquireCount()
		r.finish()
		if n := r.pool.Stat().AcquireCount() - before; n != 2 {
			t.Errorf("took a connection %d times, want once for the batch and once for the read that failed", n)
		}
	}, pgxOnly)
}

func TestTimeoutIsNotMetByEachSharedReadInTurn(t *testing.T) {
	db := testdb.New(t, "postgres/pgx")
	proxy := db.Proxy(t)
	r := newReaders(t, db, db.Open(t, testdb.Size(1), testdb.Addr(proxy.Addr()), testdb.Param("lock_timeout", "1")).Pgx)
	tx, err := db.Pool.Pgx.Begin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer tx.Rollback(t.Context()) //nolint:errcheck // it only frees the table
	if _, err := tx.Exec(t.Context(), "LOCK TABLE items"); err != nil {
		t.Fatal(err)
	}
	const reads = 8
	for id := range reads {
		r.join(t.Context(), id, "lock timeout")
	}
	before := proxy.RoundTrips()
	r.finish()
	// After a failed batch, pgx also closes and prepares its statement.
	if n := proxy.RoundTrips() - before; n > reads+3 {
		t.Errorf("%d round trips, want one for the batch and one for each of %d reads", n, reads)
	}
}

func TestWrapLeavesThePoolAlone(t *testing.T) {
	if db := pgxdb.Wrap(new(pgxpool.Pool)); db.Dialect() != rowlatch.Postgres {
		t.Errorf("got the dialect %v", db.Dialect())
	}
}

func TestKeyOutOfRangeSparesTheConnection(t *testing.T) {
	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			db := testdb.New(t, "postgres/pgx")
			r := newReaders(t, db, db.Open(t, testdb.Size(1), testdb.Param("default_query_exec_mode", mode)).Pgx)
			r.joinGood(1, 2)
			r.join(t.Context(), 1<<40, "items id=1099511627776")
			r.joinGood(3)
			r.finish()
			if n := r.pool.Stat().NewConnsCount(); n != 1 {
				t.Errorf("the pool opened %d connections", n)
			}
		})
	}
}

func TestSharedReadsOutliveTheirConnection(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		r := newReaders(t, db, db.Open(t, testdb.Size(1), testdb.Addr(proxy.Addr())).Pgx)
		r.joinGood(1, 2, 3)
		proxy.Cut()
		r.finish()
	}, pgxOnly)
}

type callerKey struct{}

// callers records which caller's context a pool's hook saw.
type callers struct{ sync.Map }

func (c *callers) saw(ctx context.Context) { c.Store(ctx.Value(callerKey{}), true) }

func (c *callers) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	c.saw(ctx)
	return ctx
}

func (*callers) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestPoolThatReadsTheContextSharesNothing(t *testing.T) {
	for name, hook := range map[string]func(*pgxpool.Config, *callers){
		"Tracer": func(config *pgxpool.Config, c *callers) { config.ConnConfig.Tracer = c },
		"PrepareConn": func(config *pgxpool.Config, c *callers) {
			config.PrepareConn = func(ctx context.Context, _ *pgx.Conn) (bool, error) { c.saw(ctx); return true, nil }
		},
		"BeforeAcquire": func(config *pgxpool.Config, c *callers) {
			config.BeforeAcquire = func(ctx context.Context, _ *pgx.Conn) bool { c.saw(ctx); return true } //nolint:staticcheck // users still set it
		},
	} {
		t.Run(name, func(t *testing.T) {
			db, seen := testdb.New(t, "postgres/pgx"), new(callers)
			config := db.Open(t, testdb.Size(1)).Pgx.Config()
			hook(config, seen)
			pool, err := pgxpool.NewWithConfig(t.Context(), config)
			if err != nil {
				t.Fatal(err)
			}
			defer pool.Close()
			r := newReaders(t, db, pool)
			for id := 1; id <= 20; id++ {
				r.start(context.WithValue(t.Context(), callerKey{}, id), id, ";<nil>;")
			}
			r.finish()
			for id := 1; id <= 20; id++ {
				if _, ok := seen.Load(id); !ok {
					t.Errorf("the hook did not see caller %d", id)
				}
			}
		})
	}
}
