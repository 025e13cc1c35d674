package optimistic_test

import (
	"context"
	"errors"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

var coalescing = optimistic.Config{Coalesce: true, QueueWait: time.Hour}

// member is one call in a batch, and what became of it.
type member struct {
	ctx context.Context // the test's, if nil
	fn  func(*Account) error

	row      Account
	err      error
	returned bool
	panicked any
	done     chan struct{}
}

func (m *member) call(store *optimistic.Store[Account], db *rowlatch.DB) {
	defer close(m.done)
	defer func() { m.panicked = recover() }()
	m.row, m.err = store.Update(m.ctx, db, 1, m.fn)
	m.returned = true
}

func (m *member) want(t *testing.T, balance, version int64) {
	t.Helper()
	if m.err != nil || m.row.Balance != balance || m.row.Version != version {
		t.Errorf("got %+v, %v; want balance %d at version %d", m.row, m.err, balance, version)
	}
}

func members(fns ...func(*Account) error) []*member {
	var all []*member
	for _, fn := range fns {
		all = append(all, &member{fn: fn})
	}
	return all
}

// runBatch makes the calls as one batch, in order, by queueing them behind a
// call that changes nothing.
func runBatch(t *testing.T, store *optimistic.Store[Account], db *rowlatch.DB, all []*member) {
	t.Helper()
	must(t, errOf(store.Update(t.Context(), db, 1, func(*Account) error {
		for i, m := range all {
			if m.done = make(chan struct{}); m.ctx == nil {
				m.ctx = t.Context()
			}
			go m.call(store, db)
			testdb.Eventually(t, "the call to queue", func() bool { n, _ := store.Waiting(); return n == i+1 })
		}
		return nil
	}, rowlatch.NotNull("id"))))
	for _, m := range all {
		<-m.done
	}
	wantNothingLeft(t, store, db)
}

func scribble(a *Account) { a.Balance, a.Notes["scribble"] = 999, true }

func TestBatchIsOneWrite(t *testing.T) {
	testdb.Each(t, func(t *testing.T, target *testdb.Target) {
		store := openAccounts(t, target, coalescing)
		db, sent := record(target.DB)
		m := members(
			func(a *Account) error { a.Notes["list"] = []int{1}; return nil },
			func(a *Account) error { scribble(a); return errDeclined },
			deposit(5),
			func(a *Account) error { scribble(a); panic("mine") },
			func(a *Account) error { scribble(a); runtime.Goexit(); return nil },
			func(a *Account) error { scribble(a); a.Notes["bad"] = t.Name; return nil },
			deposit(0),
			deposit(-5),
		)
		runBatch(t, store, db, m)
		m[0].want(t, 100, 2)
		wantIs(t, m[1].err, errDeclined)
		m[2].want(t, 105, 3)
		same(t, "panic", m[3].panicked, "mine")
		same(t, "returned after Goexit", m[4].returned || m[4].panicked != nil, false)
		wantText(t, m[5].err, "field Notes")
		m[6].want(t, 105, 3)
		m[7].want(t, 100, 4)
		wantRow(t, target, 100, 4)
		same(t, "writes", len(sent(conn.StepWrite)), 1)

		// Later functions see JSON as a read would give it, each in its own copy.
		m[2].row.Notes["list"].([]any)[0] = "edited"
		stored, err := store.Get(t.Context(), db, 1)
		must(t, err)
		for _, row := range []Account{m[6].row, m[7].row, stored} {
			same(t, "notes", row.Notes, map[string]any{"list": []any{1.0}})
		}
	})
}

func withdraw(n int64) func(*Account) error {
	return func(a *Account) error {
		if a.Balance -= n; a.Balance < 0 {
			return errDeclined
		}
		return nil
	}
}

func TestBatchRerunsAfterAConflict(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openAccounts(t, db, coalescing)
		// The second is declined in the round that loses, which must not count.
		m := members(withdraw(80), withdraw(80), deposit(0))
		runBatch(t, store, beforeWrites(db.DB, sync.OnceFunc(rival(t, db))), m)
		m[0].want(t, 1020, 3)
		m[1].want(t, 940, 4)
		m[2].want(t, 940, 4)
		wantRow(t, db, 940, 4)
	})
}

func TestRejectedBatchRerunsEachCallAlone(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openAccounts(t, db, coalescing)
		m := members(deposit(1), deposit(-500), withdraw(1))
		runBatch(t, store, db.DB, m)
		wantIs(t, m[0].err, nil)
		wantText(t, m[1].err, "accounts id=1")
		wantIs(t, m[2].err, nil)
		wantRow(t, db, 100, 3)
	})
}

func TestBatchStopsAtAChangeToTheScope(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openAccounts(t, db, coalescing)
		m := members(deposit(1), func(a *Account) error { a.Closed = true; return nil }, deposit(1))
		runBatch(t, store, db.DB, m)
		m[1].want(t, 101, 3)
		wantIs(t, m[2].err, rowlatch.ErrNotFound)
		wantRow(t, db, 101, 3)
	})
}

func TestBatchWithUnknownOutcomeIsNotRerun(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openAccounts(t, db, coalescing)
		cut := intercept(db.DB, func(_ context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if res, err := run(); call.Step != conn.StepWrite {
				return res, err
			}
			return conn.Result{}, errors.New("connection reset")
		})
		m := members(withdraw(500), withdraw(80), withdraw(80), deposit(1))
		runBatch(t, store, cut, m)
		wantIs(t, m[0].err, errDeclined)
		for _, m := range m[1:] {
			wantIs(t, m.err, rowlatch.ErrUnknownOutcome)
		}
		wantRow(t, db, 21, 3)
	})
}

func TestCancellationAffectsNoOtherCall(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openAccounts(t, db, coalescing)
		m := members(deposit(1), nil, deposit(100), deposit(1000))
		var cancel [3]context.CancelFunc
		for i := range cancel {
			m[i].ctx, cancel[i] = context.WithCancel(t.Context())
		}
		// Its own last, since the batch then moves on without waiting for it.
		m[1].fn = func(a *Account) error { cancel[2](); cancel[1](); a.Balance += 10; return nil }
		runBatch(t, store, beforeWrites(db.DB, func() { cancel[0](); <-m[0].done }), m)
		wantIs(t, m[0].err, rowlatch.ErrUnknownOutcome)
		wantText(t, m[1].err, "context canceled")
		wantText(t, m[2].err, "context canceled")
		m[3].want(t, 1101, 3)
		wantRow(t, db, 1101, 3)
	})
}

func TestBatchEndsWithItsLastCaller(t *testing.T) {
	db := testdb.New(t, "sqlite/sql")
	store := openAccounts(t, db, coalescing)
	ctx, cancel := context.WithCancel(t.Context())
	frozen := intercept(db.DB, func(ctx context.Context, _ conn.Call, _ func() (conn.Result, error)) (conn.Result, error) {
		cancel()
		<-ctx.Done()
		return conn.Result{}, ctx.Err()
	})
	wantText(t, errOf(store.Update(ctx, frozen, 1, deposit(1))), "context canceled")
	wantNothingLeft(t, store, db.DB)
}

func TestBatchLeavesAStuckFunctionBehind(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		store := openAccounts(t, db, optimistic.Config{Coalesce: true, QueueWait: 200 * time.Millisecond})
		m := members(nil, deposit(1))
		m[0].fn = func(a *Account) error { <-m[1].done; a.Balance += 10; return nil }
		// Both calls join during the first read.
		var reads atomic.Int64
		gated := intercept(db.DB, func(_ context.Context, _ conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
			if reads.Add(1) == 1 {
				go m[1].call(store, db.DB)
				for n, _ := store.Waiting(); n == 0 && !closed(m[1].done); n, _ = store.Waiting() {
					runtime.Gosched()
				}
			}
			return run()
		})
		for _, m := range m {
			m.ctx, m.done = t.Context(), make(chan struct{})
		}
		m[0].call(store, gated)
		m[1].want(t, 101, 2)
		m[0].want(t, 111, 3)
		wantNothingLeft(t, store, db.DB)
	})
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestLateCallIsNotAnsweredFromAnOlderRead(t *testing.T) {
	db := testdb.New(t, "sqlite/sql")
	store := openAccounts(t, db, coalescing)
	read, resume := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() { close(read); <-resume })
	slow := intercept(db.DB, func(_ context.Context, _ conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		defer pause()
		return run()
	})
	m := members(deposit(0), withdraw(500))
	for _, m := range m {
		m.ctx, m.done = t.Context(), make(chan struct{})
	}
	go m[0].call(store, slow)
	<-read
	rival(t, db)()
	go m[1].call(store, db.DB)
	testdb.Eventually(t, "the call to queue", func() bool { n, _ := store.Waiting(); return n == 1 })
	close(resume)
	<-m[0].done
	<-m[1].done
	m[0].want(t, 100, 1)
	m[1].want(t, 600, 3)
}

func TestPanicWhileReadingReachesTheCaller(t *testing.T) {
	db := testdb.New(t, "sqlite/sql")
	store := openAccounts(t, db, coalescing)
	m := member{ctx: t.Context(), fn: deposit(1), done: make(chan struct{})}
	m.call(store, intercept(db.DB, func(context.Context, conn.Call, func() (conn.Result, error)) (conn.Result, error) { panic("in Scan") }))
	same(t, "panic", m.panicked, "in Scan")
	wantNothingLeft(t, store, db.DB)
}

func TestBatchCarriesNoCallersContextValues(t *testing.T) {
	type tenant struct{}
	db := testdb.New(t, "sqlite/sql")
	store := openAccounts(t, db, coalescing)
	m := members(deposit(1), deposit(2))
	m[0].ctx = context.WithValue(t.Context(), tenant{}, "first")
	runBatch(t, store, intercept(db.DB, func(ctx context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		same(t, "the tenant of "+call.SQL, ctx.Value(tenant{}), nil)
		return run()
	}), m)
	m[1].want(t, 103, 3)
}

func TestBatchKeepsAnAddressKeyWhole(t *testing.T) {
	type host struct {
		ID            netip.Addr
		Hits, Version int64
	}
	db := testdb.New(t, "postgres/pgx")
	db.Exec(t, `CREATE TABLE things (id INET PRIMARY KEY, hits BIGINT, version BIGINT)`)
	db.Exec(t, `INSERT INTO things VALUES ('192.0.2.1', 0, 1), ('::ffff:192.0.2.1', 100, 1)`)
	key := netip.MustParseAddr("192.0.2.1")
	row, err := newStore[host](t, things, coalescing).Update(t.Context(), db.DB, key, func(h *host) error { h.Hits++; return nil })
	must(t, err)
	same(t, "the row", row, host{key, 1, 2})
}

func TestBatchDoesNotUseTheHandleOfACallerThatLeft(t *testing.T) {
	testdb.Each(t, func(t *testing.T, target *testdb.Target) {
		store := openAccounts(t, target, coalescing)
		openers, sent := record(target.DB)
		ctx, cancel := context.WithCancel(t.Context())
		opener, stayer := &member{ctx: ctx, fn: deposit(1), done: make(chan struct{})}, &member{ctx: t.Context(), fn: deposit(5), done: make(chan struct{})}
		queued := func() bool { n, _ := store.Waiting(); return n == 1 }
		must(t, errOf(store.Update(t.Context(), target.DB, 1, func(*Account) error {
			go opener.call(store, openers)
			testdb.Eventually(t, "the first call to queue", queued)
			cancel()
			<-opener.done
			go stayer.call(store, target.DB)
			testdb.Eventually(t, "the second call to queue", queued)
			return nil
		}, rowlatch.NotNull("id"))))
		<-stayer.done
		stayer.want(t, 105, 2)
		same(t, "writes through the handle of the call that left", len(sent(conn.StepWrite)), 0)
	})
}
