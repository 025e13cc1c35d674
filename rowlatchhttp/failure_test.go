package rowlatchhttp_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/rowlatchhttp"
)

// abandon has a client hang up once the handler has paid, and returns when the middleware has. The handler goes on with rest.
func abandon(t *testing.T, db *rowlatch.DB, key string, rest http.HandlerFunc, opts ...rowlatchhttp.Option) {
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	once := rowlatchhttp.Idempotent(db, user, opts...)(then(t, db, func(w http.ResponseWriter, r *http.Request) {
		hangUp()
		<-r.Context().Done()
		rest(w, r)
	}))
	done := make(chan struct{})
	serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(done)
		once.ServeHTTP(w, r)
	})).do(ctx, "POST", "/", strings.NewReader("amount=30"), "Idempotency-Key", key)
	<-done
}

func answer(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func noAnswer(http.ResponseWriter, *http.Request) {}

func TestClientThatDisconnectsIsUndone(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		abandon(t, db.DB, "k", answer(201))
		abandon(t, db.DB, "k", noAnswer)
		wantPayments(t, db, 0)
		serveOnce(t, db.DB, pay(db.DB), patient).post("k").want(201, false)
		wantPayments(t, db, 1)
	})
}

func TestCommitWithoutAnAnswer(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var book logbook
		proxy, lastStatement := db.Proxy(t), "commit"
		if db.Name == "postgres/pgx" {
			lastStatement = `"status":200` // which travels with a COMMIT that has been prepared
		}
		pool := db.Open(t, testdb.Addr(proxy.Addr()), testdb.Size(1)).DB
		s := serveOnce(t, pool, then(t, pool, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Idempotency-Key") == "k" {
				proxy.CutAfter(lastStatement)
			}
			w.Header().Set("Location", "/payments/1")
		}), book.option(), rowlatchhttp.Keys(idempotency.NoPrune()), patient)
		s.post("prepares the statements").want(200, false)
		s.post("k").wantProblem(503, "may or may not").wantHeader("Location", "")
		book.want(t, "outcome unknown")
		s.post("k").want(200, true).wantHeader("Location", "/payments/1")
		wantPayments(t, db, 2)

		proxy.Refuse()
		proxy.Cut()
		s.post("other").wantProblem(503, "Repeat it")
	}, testdb.NotSQLite)
}

func TestOutsideHoldsNoConnection(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		pool, opts := db.Open(t, testdb.Size(1)).DB, []rowlatchhttp.Option{rowlatchhttp.Outside(), rowlatchhttp.Keys(idempotency.Wait(0))}
		duplicate := serveOnce(t, pool, pay(pool), opts...)
		serveOnce(t, pool, then(t, pool, func(w http.ResponseWriter, _ *http.Request) {
			duplicate.post("k").wantProblem(409, "in progress")
			w.WriteHeader(http.StatusAccepted)
		}), opts...).post("k").want(202, false)
		duplicate.post("k").want(202, true)
		duplicate.do(t.Context(), "POST", "/other", nil, "Idempotency-Key", "k").wantProblem(422, "first used")
		wantPayments(t, db, 1)
	})
}

func TestOutsideFreesTheKeyOnlyIfNothingWasDone(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		opts := []rowlatchhttp.Option{rowlatchhttp.Outside(), rowlatchhttp.Keys(idempotency.Wait(0), idempotency.TTL(testdb.Patience*100))}
		repeat := serveOnce(t, db.DB, answer(201), opts...)
		serveOnce(t, db.DB, answer(402), opts...).post("declined").want(402, false)
		repeat.post("declined").want(201, false)
		abandon(t, db.DB, "done", answer(202), opts...)
		repeat.post("done").want(202, true)

		serveOnce(t, db.DB, answer(502), opts...).post("0").want(502, false)
		serveOnce(t, db.DB, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("a bug") }), opts...).post("1").want(0, false)
		abandon(t, db.DB, "2", noAnswer, opts...)
		abandon(t, db.DB, "3", answer(499), opts...)
		for key := range 4 {
			repeat.post(fmt.Sprint(key)).wantProblem(409, "in progress")
		}
		db.Exec(t, `UPDATE rowlatch_idempotency SET claimed_until = 0`)
		for key := range 4 {
			repeat.post(fmt.Sprint(key)).want(201, false)
		}
	})
}

func TestOutsideHandlerThatIsOvertaken(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		repeat := serveOnce(t, db.DB, answer(201), rowlatchhttp.Outside())
		serveOnce(t, db.DB, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			if err := testdb.OwnSQL(t.Context(), db.DB, `UPDATE rowlatch_idempotency SET claimed_until = 0`); err != nil {
				t.Error(err)
			}
			repeat.post("k").want(201, false)
		}), rowlatchhttp.Outside()).post("k").wantProblem(409, "in progress")
		repeat.post("k").want(201, true)
	})
}
