package store_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/lease/store"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
)

var onMySQL = testdb.Only(testdb.MySQL, testdb.MariaDB)

// watched is a store whose statements on the leases are counted, and none of which may fail on the server.
type watched struct {
	*store.Store
	statements atomic.Int64
	// answer, if set, stands in for the answer to the next write.
	answer atomic.Pointer[func() error]
}

func watch(t *testing.T, db *testdb.Target) *watched {
	t.Helper()
	is(t, migrations.Up(t.Context(), db.SQL, db.Dialect), nil)
	w := new(watched)
	h := (*conn.Handle)(db.Open(t).DB).Intercept(func(ctx context.Context, call conn.Call, run func() (conn.Result, error)) (conn.Result, error) {
		res, err := run()
		if !strings.Contains(call.SQL, "rowlatch_lease") {
			return res, err
		}
		if w.statements.Add(1); err != nil && ctx.Err() == nil { // Close ends the context
			t.Errorf("%s: %v", call.SQL, err)
		}
		if call.Step == conn.StepWrite {
			if answer := w.answer.Swap(nil); answer != nil {
				err = (*answer)()
			}
		}
		return res, err
	})
	var err error
	w.Store, err = store.New(h, store.Config{NoPrune: true})
	is(t, err, nil)
	t.Cleanup(w.Close)
	return w
}

func (w *watched) take(t *testing.T, r store.Request) *store.Grant {
	t.Helper()
	g, err := w.Acquire(t.Context(), r)
	is(t, err, nil)
	return g
}

// pass hands g to a successor, whose attempt is answered by answer. The holder comes only then, so it never tires of waiting.
func (w *watched) pass(ctx context.Context, g *store.Grant, answer func() error) (next *store.Grant, acquired, released error) {
	r := request("next")
	r.SkipLine, r.Handover, r.TTL = true, w.Offer(g), 2*time.Hour
	var holder sync.WaitGroup
	w.answer.Store(new(func() error {
		holder.Go(func() { released = w.HandOver(context.WithoutCancel(ctx), r.Handover) })
		return answer()
	}))
	next, acquired = w.Acquire(ctx, r)
	holder.Wait()
	return next, acquired, released
}

func answered() error { return nil }

// share locks the row that a guard on name would, until the test ends or the returned function is called.
func share(t *testing.T, db *testdb.Target, table, name string) (end func()) {
	t.Helper()
	tx, err := db.SQL.BeginTx(t.Context(), nil)
	is(t, err, nil)
	end = func() { _ = tx.Rollback() } // it may have ended
	t.Cleanup(end)
	is(t, tx.QueryRowContext(t.Context(), "SELECT 1 FROM "+table+" WHERE name = ? AND slot = 0 LOCK IN SHARE MODE", name).Scan(new(int)), nil)
	return end
}

func TestHandover(t *testing.T) {
	t.Parallel()
	free := func(t *testing.T, db *testdb.Target) bool {
		return db.Int(t, "SELECT state FROM rowlatch_leases") == int64(store.Released)
	}
	for name, test := range map[string]func(*testing.T, *testdb.Target, *watched){
		"is one statement": func(t *testing.T, db *testdb.Target, w *watched) {
			first := w.take(t, request("first"))
			w.statements.Store(0)
			next, acquired, released := w.pass(t.Context(), first, answered)
			is(t, errors.Join(acquired, released), nil)
			if n := w.statements.Load(); n != 1 {
				t.Errorf("it took %d statements", n)
			}
			found, row, err := w.Find(t.Context(), "job", []byte("next"))
			is(t, err, nil)
			if found.Token != next.Token || next.Token <= first.Token || row.ExpiresAt-row.AcquiredAt != (2*time.Hour).Microseconds() {
				t.Errorf("token %d after %d, with the row %+v", next.Token, first.Token, row)
			}
			if db.Int(t, "SELECT count(*) FROM rowlatch_lease_guards WHERE holder = ?", next.Holder) != 1 {
				t.Error("guards do not see the new holder")
			}
			is(t, w.Release(t.Context(), first, false), store.ErrTaken)
		},
		"keeps a minimum hold": func(t *testing.T, db *testdb.Target, w *watched) {
			r := request("first")
			r.MinHold = time.Hour
			_, acquired, released := w.pass(t.Context(), w.take(t, r), answered)
			is(t, acquired, rowlatch.ErrLocked)
			if is(t, released, nil); !free(t, db) {
				t.Error("it was not released")
			}
		},
		"does not pass an open guard": func(t *testing.T, db *testdb.Target, w *watched) {
			first := w.take(t, request("first"))
			end := share(t, db, "rowlatch_lease_guards", "job")
			_, acquired, released := w.pass(t.Context(), first, answered)
			is(t, acquired, rowlatch.ErrLocked)
			is(t, released, nil)
			end()
			w.take(t, request("next"))
		},
		"reports a lease that had expired": func(t *testing.T, db *testdb.Target, w *watched) {
			first := w.take(t, request("first"))
			db.Exec(t, "UPDATE rowlatch_leases SET expires_at = 1")
			_, acquired, released := w.pass(t.Context(), first, answered)
			is(t, acquired, nil)
			is(t, released, store.ErrExpired)
		},
		"leaves another holder alone": func(t *testing.T, db *testdb.Target, w *watched) {
			first := w.take(t, request("first"))
			db.Exec(t, "UPDATE rowlatch_leases SET expires_at = 1")
			other := w.take(t, request("other"))
			_, acquired, released := w.pass(t.Context(), first, answered)
			is(t, acquired, rowlatch.ErrLocked)
			is(t, released, store.ErrTaken)
			is(t, w.Release(t.Context(), other, false), nil)
		},
		"loses its answer": func(t *testing.T, db *testdb.Target, w *watched) {
			next, acquired, released := w.pass(t.Context(), w.take(t, request("first")), func() error { return io.ErrUnexpectedEOF })
			if is(t, released, nil); acquired == nil { // or else the unanswered attempt was still being undone
				is(t, w.Release(t.Context(), next, false), nil)
			}
			testdb.Eventually(t, "the name to be free", func() bool { return free(t, db) })
		},
		"is abandoned by the successor": func(t *testing.T, db *testdb.Target, w *watched) {
			ctx, cancel := context.WithCancel(t.Context())
			returned := make(chan struct{})
			_, acquired, released := w.pass(ctx, w.take(t, request("first")), func() error { cancel(); <-returned; return nil })
			close(returned)
			is(t, acquired, context.Canceled)
			is(t, released, nil)
			testdb.Eventually(t, "the name to be free", func() bool { return free(t, db) })
		},
		"finds no successor in time": func(t *testing.T, db *testdb.Target, w *watched) {
			r := request("next")
			r.SkipLine, r.Handover = true, w.Offer(w.take(t, request("first")))
			if is(t, w.HandOver(t.Context(), r.Handover), nil); !free(t, db) {
				t.Error("it was not released")
			}
			w.take(t, r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.Target) { test(t, db, watch(t, db)) }, onMySQL)
		})
	}
}
