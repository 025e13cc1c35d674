package rowlatchhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/ratelimit"
	"github.com/rowlatch/rowlatch/rowlatchhttp"
	"github.com/rowlatch/rowlatch/sqldb"
)

// instance prints its URL, and then a line for each run of its handler.
var instance = testdb.NewProgram("instance", func(ctx context.Context, c *testdb.Child) error {
	server := httptest.NewServer(rowlatchhttp.Idempotent(c.DB, user, patient)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pay(c.DB)(w, r)
		if fmt.Println("ran"); r.Header.Get("Stall") != "" {
			<-ctx.Done()
		}
	})))
	defer server.Close()
	fmt.Println(server.URL)
	<-ctx.Done()
	return nil
})

func spawn(t *testing.T, db *testdb.Target) (*testdb.Process, site) {
	p := db.Spawn(t, instance)
	return p, site{t, p.Line(t), &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
}

func TestSimultaneousDuplicatesInTwoProcesses(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		a, siteA := spawn(t, db)
		b, siteB := spawn(t, db)
		replies, fresh := together(50, func(i int) reply { return []site{siteA, siteB}[i%2].post("k") }), 0
		for _, r := range replies {
			if r.status != 201 || r.body != replies[0].body {
				t.Errorf("got %d %q, and another client %q", r.status, r.body, replies[0].body)
			}
			if !r.replayed() {
				fresh++
			}
		}
		if runs := len(a.Stop(t)) + len(b.Stop(t)); fresh != 1 || runs != 1 {
			t.Errorf("%d responses were not replays, and the handler ran %d times", fresh, runs)
		}
		wantPayments(t, db, 1)
	})
}

func TestProcessThatIsKilledLeavesTheKeyFree(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		p, doomed := spawn(t, db)
		var client sync.WaitGroup
		client.Go(func() { doomed.post("k", "Stall", "yes").want(0, false) })
		p.Expect(t, "ran")
		p.Kill()
		client.Wait()
		serveOnce(t, db.DB, pay(db.DB), patient).post("k").want(201, false)
		wantPayments(t, db, 1)
	})
}

func TestDuplicateGets409AfterItsWait(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		entered, finish := make(chan struct{}), make(chan struct{})
		handler := then(t, db.DB, func(http.ResponseWriter, *http.Request) { close(entered); <-finish })
		hasty := rowlatchhttp.Keys(idempotency.Wait(0))
		s, other := serveOnce(t, db.DB, handler, hasty), serveOnce(t, db.Open(t).DB, handler, hasty)
		var first sync.WaitGroup
		first.Go(func() { s.post("k").want(200, false) })
		<-entered
		s.post("k").wantProblem(409, "in progress")
		other.post("k").wantProblem(409, "in progress")
		close(finish)
		first.Wait()
		other.post("k").want(200, true)
	}, testdb.NotSQLite)
}

func TestMoreHandlersThanConnections(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		for size := 1; size <= 3; size++ {
			pool := db.Open(t, testdb.Size(size)).DB
			s := serveOnce(t, pool, then(t, pool, func(w http.ResponseWriter, r *http.Request) {
				if size > 1 && testdb.OwnSQL(r.Context(), pool, "SELECT 1") != nil { // beside its transaction
					w.WriteHeader(http.StatusInternalServerError)
				}
			}), patient)
			for _, r := range together(30, func(i int) reply { return s.post(fmt.Sprint(size, "-", i/2)) }) {
				r.want(200, r.replayed())
			}
		}
		wantPayments(t, db, 45)
	})
}

// The pool's one seat is taken, and others wait for it, until the test is over.
func TestLimitsAndClaimsDoNotWaitBehindHandlers(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		pool, finish := db.Open(t, testdb.Size(2)).DB, make(chan struct{})
		var clients sync.WaitGroup
		defer clients.Wait()
		defer close(finish)
		limit := rowlatchhttp.Limit(limiterOn(t, pool), ratelimit.Window(1, time.Hour), user)
		entered := make(chan struct{}, 3)
		slow := serveOnce(t, pool, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { entered <- struct{}{}; <-finish }))
		serveOnce(t, pool, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			for i := range cap(entered) {
				clients.Go(func() { slow.post(fmt.Sprint(i)).want(200, false) })
			}
			<-entered
		}), rowlatchhttp.Outside()).post("charge").want(200, false)
		limited := serve(t, limit(answer(200)))
		limited.post("").want(200, false)
		limited.post("").wantProblem(429, "")
	}, testdb.NotSQLite)
}

// Two handlers lock two rows in opposite orders. The loser can only answer 500, or ignore its error.
func TestHandlerRunsAgainAfterADeadlock(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		db.Exec(t, `INSERT INTO payments (id, amount) VALUES (1, 0), (2, 0)`)
		byRowlatch := func(ctx context.Context, id int) error {
			return payments.Update(ctx, rowlatch.Current(ctx, db.DB), id, rowlatch.Add("amount", 1))
		}
		byHand := func(ctx context.Context, id int) error {
			return testdb.OwnSQL(ctx, rowlatch.Current(ctx, db.DB), fmt.Sprint("UPDATE payments SET amount = amount + 1 WHERE id = ", id))
		}
		afterReading := func(ctx context.Context, id int) (err error) { // MySQL tells of this deadlock only with the rows
			lock, tx := fmt.Sprint("SELECT id FROM payments WHERE id >= ", id, " ORDER BY id LIMIT 1 FOR UPDATE"), rowlatch.Current(ctx, db.DB)
			if q := pgxdb.Unwrap(tx); q != nil {
				err = q.QueryRow(ctx, lock).Scan(&id)
			} else {
				err = sqldb.Unwrap(tx).QueryRowContext(ctx, lock).Scan(&id)
			}
			return errors.Join(err, byHand(ctx, id)) // which must not commit by itself after that
		}
		prepared := func(ctx context.Context, id int) error {
			q := sqldb.Unwrap(rowlatch.Current(ctx, db.DB))
			if q == nil {
				return byHand(ctx, id)
			}
			s, err := q.PrepareContext(ctx, db.Rewrite("SELECT id FROM payments WHERE id >= ? ORDER BY id LIMIT 1 FOR UPDATE"))
			if err != nil {
				return err
			}
			defer s.Close()
			return errors.Join(s.QueryRowContext(ctx, id).Scan(&id), byHand(ctx, id))
		}
		for round, add := range []func(context.Context, int) error{byRowlatch, byHand, afterReading, prepared, byHand} {
			var runs atomic.Int64
			var bothHoldOne sync.WaitGroup
			bothHoldOne.Add(2)
			s := serveOnce(t, db.DB, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				run, err := runs.Add(1), add(r.Context(), len(body))
				w.Header().Add("Run", "one")
				if run <= 2 {
					bothHoldOne.Done()
					bothHoldOne.Wait()
				}
				if err == nil {
					err = add(r.Context(), 3-len(body))
				}
				if err != nil && round < 4 {
					w.WriteHeader(http.StatusInternalServerError)
				}
				_, _ = w.Write(body)
			}))
			for i, r := range together(2, func(i int) reply {
				return s.do(t.Context(), "POST", "/", strings.NewReader("xx"[i:]), "Idempotency-Key", fmt.Sprint(round, "-", i))
			}) {
				if r.want(200, false).wantHeader("Run", "one"); r.body != "xx"[i:] {
					t.Errorf("round %d: the body is %q", round, r.body)
				}
			}
			if sum := db.Int(t, `SELECT SUM(amount) FROM payments`); runs.Load() < 3 || sum != int64(4*round+4) {
				t.Errorf("round %d: the sum is %d after %d runs", round, sum, runs.Load())
			}
		}
	}, testdb.NotSQLite)
}
