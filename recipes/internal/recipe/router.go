package recipe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/pgxdb"
	"github.com/rowlatch/rowlatch/ratelimit"
)

// Service is what a router's recipe serves, at POST /shops/{shop}/payments/{kind}. The header User says whose request it is.
type Service struct {
	DB      *rowlatch.DB
	Limiter *ratelimit.Limiter
	Limit   ratelimit.Limit

	t      *testing.T
	target *testdb.Target
	runs   atomic.Int64 // in the last request
	rival  Rival
	server *httptest.Server
}

const allowance = 8

// Serve starts a real server on the router that build returns.
func Serve(t *testing.T, db *testdb.Target, build func(*Service) http.Handler) *Service {
	Check(t, migrations.Up(t.Context(), db.SQL, db.Dialect))
	db.Exec(t, `CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL, version BIGINT NOT NULL DEFAULT 1)`)
	db.Exec(t, `INSERT INTO accounts (id, balance) VALUES (1, 0)`)
	limiter, err := ratelimit.New(db.DB, ratelimit.Config{})
	Check(t, err)
	s := &Service{DB: db.DB, Limiter: limiter, Limit: ratelimit.Bucket(1, 24*time.Hour, allowance), t: t, target: db}
	if db.Dialect == rowlatch.MySQL {
		s.rival = NewRival(t, db)
	}
	s.server = httptest.NewServer(build(s))
	t.Cleanup(s.server.Close)
	return s
}

// Pay is a handler's work: it adds 1 to account 1, and then does what kind says. The handler writes
// the status and the body. If kind is "flush" it then flushes, and writes [Rest].
func (s *Service) Pay(ctx context.Context, user, shop, kind string, body io.Reader) (status int, answer string) {
	tx, first := rowlatch.Current(ctx, s.DB), s.runs.Add(1) == 1
	sent, err := io.ReadAll(body)
	err = errors.Join(err, Accounts.Update(ctx, tx, 1, rowlatch.Add("balance", 1)))
	switch {
	case err != nil:
	case kind == "panic":
		panic("the handler panics")
	case kind == "refuse":
		return http.StatusPaymentRequired, "refused"
	case kind == "deadlock" && first:
		err = s.deadlock(ctx, tx)
	}
	if err != nil {
		return http.StatusInternalServerError, err.Error()
	}
	return http.StatusCreated, fmt.Sprintf("%s %s %s %s", user, shop, kind, sent)
}

func (s *Service) deadlock(ctx context.Context, tx *rowlatch.DB) error {
	if s.target.Dialect == rowlatch.MySQL {
		return s.rival.Deadlock(ctx, tx, func() error { return Accounts.Update(ctx, tx, 2, rowlatch.Add("balance", 1)) })
	}
	_, err := pgxdb.Unwrap(tx).Exec(ctx, `DO $$ BEGIN RAISE deadlock_detected; END $$`)
	return err
}

// Reply is what a request has come to.
type Reply struct {
	Status   int
	Replayed bool
	Runs     int64 // of the handler
	Balance  int64
}

// Post sends a request, and checks its reply. It returns the response's header and body.
func (s *Service) Post(user, key, kind string, want Reply) (http.Header, string) {
	s.t.Helper()
	s.runs.Store(0)
	r, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.server.URL+"/shops/oslo/payments/"+kind, strings.NewReader("sent"))
	Check(s.t, err)
	r.Header.Set("User", user)
	r.Header.Set("Idempotency-Key", key)
	res, err := s.server.Client().Do(r)
	Check(s.t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	Check(s.t, err)
	got := Reply{res.StatusCode, res.Header.Get("Idempotent-Replayed") == "true", s.runs.Load(), Balance(s.t, s.target)}
	Same(s.t, fmt.Sprintf("%s's %s, answered %q", user, kind, body), got, want)
	return res.Header, string(body)
}

// Routers are the targets that a router is tested on.
var Routers = testdb.Only("postgres/pgx", testdb.MySQL)

// Routes checks a router that has a recovery, an authentication, Limit and Idempotent.
func Routes(t *testing.T, build func(*Service) http.Handler) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		s, balance := Serve(t, db, build), int64(0)
		paid := func(user, kind string, runs int64) {
			t.Helper()
			balance++
			for _, want := range []Reply{{http.StatusCreated, false, runs, balance}, {http.StatusCreated, true, 0, balance}} {
				header, body := s.Post(user, kind, kind, want)
				Same(t, "the answer", body, user+" oslo "+kind+" sent"+map[bool]string{true: Rest}[kind == "flush"])
				Same(t, "its type", header.Get("Content-Type"), Plaintext)
				Same(t, "its limits", len(header.Values("RateLimit")), 1)
			}
		}
		failed := func(user, key, kind string, status int, runs int64) http.Header {
			t.Helper()
			header, _ := s.Post(user, key, kind, Reply{Status: status, Runs: runs, Balance: balance})
			return header
		}
		paid("ann", "plain", 1)
		paid("bob", "plain", 1) // the same key, in another scope
		paid("bob", "flush", 1)
		paid("bob", "deadlock", 2)
		failed("", "k", "plain", http.StatusUnauthorized, 0)
		failed("ann", "", "plain", http.StatusBadRequest, 0)
		failed("ann", "plain", "other", http.StatusUnprocessableEntity, 0)
		failed("cy", "plain", "refuse", http.StatusPaymentRequired, 1)
		failed("cy", "plain", "panic", http.StatusInternalServerError, 1)
		paid("cy", "plain", 1) // the key has stayed free

		for range allowance {
			failed("dee", "k", "refuse", http.StatusPaymentRequired, 1)
		}
		if failed("dee", "k", "plain", http.StatusTooManyRequests, 0).Get("Retry-After") == "" {
			t.Error("429 has no Retry-After")
		}
	}, Routers)
}

// What a handler answers with: its Content-Type, and what it writes after a flush.
const (
	Plaintext = "text/plain; charset=utf-8"
	Rest      = ", and the rest"
)
