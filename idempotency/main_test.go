package idempotency_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

func TestMain(m *testing.M) { testdb.Main(m) }

type receipt struct{ Payment int64 }

type work = func(context.Context, *rowlatch.DB) (receipt, error)

var (
	payments = rowlatch.Table{Name: "payments"}
	request  = idempotency.Request{Scope: "acme", Key: "k1", Fingerprint: []byte("amount=30")}
	patient  = idempotency.Wait(testdb.Patience)
	errWork  = errors.New("the work failed")
	levels   = []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable}
)

// each runs test on migrated databases that have a table of payments.
func each(t *testing.T, test func(*testing.T, *testdb.Target), filters ...testdb.Filter) {
	t.Helper()
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		must(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
		db.Exec(t, `CREATE TABLE payments (id {autokey}, amount BIGINT NOT NULL)`)
		test(t, db)
	}, filters...)
}

func pay(ctx context.Context, tx *rowlatch.DB) (r receipt, err error) {
	err = payments.Insert(ctx, tx, rowlatch.Set("amount", 30), rowlatch.Returning("id", &r.Payment))
	return r, err
}

func keyed(key string) idempotency.Request { return idempotency.Request{Key: key} }

// do pays, and checks whether that was a replay.
func do(t *testing.T, db *rowlatch.DB, req idempotency.Request, wantReplay bool, opts ...idempotency.Option) receipt {
	t.Helper()
	r, replayed, err := idempotency.Do(t.Context(), db, req, pay, opts...)
	if err != nil || replayed != wantReplay || r.Payment == 0 {
		t.Fatalf("key %q: got %v, replayed %t, %v; want replayed %t", req.Key, r, replayed, err, wantReplay)
	}
	return r
}

// stall starts a call that pays and then waits, holding its key. finish makes
// its function return the given error, and returns the call's.
func stall(t *testing.T, db *rowlatch.DB, req idempotency.Request, opts ...idempotency.Option) (finish func(error) error) {
	t.Helper()
	paid, verdict, done := make(chan struct{}), make(chan error), make(chan error, 1)
	go func() {
		_, _, err := idempotency.Do(t.Context(), db, req, func(ctx context.Context, tx *rowlatch.DB) (receipt, error) {
			r, err := pay(ctx, tx)
			if err != nil {
				return r, err
			}
			close(paid)
			select {
			case err = <-verdict:
			case <-ctx.Done():
			}
			return r, err
		}, opts...)
		done <- err
	}()
	select {
	case <-paid:
	case err := <-done:
		t.Fatalf("the stalled call ended: %v", err)
	}
	return func(err error) error {
		verdict <- err
		return <-done
	}
}

// arriving returns db with a channel that is closed when it first sends a statement about the keys.
func arriving(db *rowlatch.DB) (*rowlatch.DB, <-chan struct{}) {
	arrived := make(chan struct{})
	once := sync.OnceFunc(func() { close(arrived) })
	return (*rowlatch.DB)((*conn.Handle)(db).Intercept(func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		if strings.Contains(call.SQL, "rowlatch_idempotency") {
			once()
		}
		return run()
	})), arrived
}

// age makes every stored time earlier by d, as if the database's clock had moved on.
func age(t *testing.T, db *testdb.Target, d time.Duration) {
	t.Helper()
	db.Exec(t, `UPDATE rowlatch_idempotency SET expires_at = expires_at - ?, claimed_until = claimed_until - ?`, d.Microseconds(), d.Microseconds())
}

func together(n int, fn func(i int) error) error {
	start, errs := make(chan struct{}), make([]error, n)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() {
			<-start
			errs[i] = fn(i)
		})
	}
	close(start)
	wg.Wait()
	return errors.Join(errs...)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantIs(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func wantRows(t *testing.T, db *testdb.Target, table string, want int64) {
	t.Helper()
	if got := db.Int(t, `SELECT COUNT(*) FROM `+table); got != want {
		t.Errorf("%s has %d rows, want %d", table, got, want)
	}
}
