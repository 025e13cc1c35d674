package rowlatchhttp_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/rowlatchhttp"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var (
	payments = rowlatch.Table{Name: "payments"}
	patient  = rowlatchhttp.Keys(idempotency.Wait(testdb.Patience))
	silent   = log.New(io.Discard, "", 0)
	// oneTarget is for what the database has no part in.
	oneTarget = testdb.Only(testdb.SQLite)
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

func user(r *http.Request) string { return r.Header.Get("User") }

// pay is a handler that stores a payment, and answers with its id.
func pay(db *rowlatch.DB) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id, err := store(r, db)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Location", fmt.Sprint("/payments/", id))
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, id)
	}
}

func store(r *http.Request, db *rowlatch.DB) (id int64, err error) {
	err = payments.Insert(r.Context(), rowlatch.Current(r.Context(), db), rowlatch.Set("amount", 30), rowlatch.Returning("id", &id))
	return id, err
}

// then returns a handler that stores a payment, and goes on with rest.
func then(t *testing.T, db *rowlatch.DB, rest http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := store(r, db); err != nil {
			t.Error(err)
		}
		rest(w, r)
	}
}

// site is a real server, and its client.
type site struct {
	t      *testing.T
	url    string
	client *http.Client
}

// serve hands out a new connection for each request, since on an old one Go's client would repeat a request that has a key.
func serve(t *testing.T, h http.Handler) site {
	server := httptest.NewUnstartedServer(h)
	server.Config.ErrorLog = silent
	server.Config.SetKeepAlivesEnabled(false)
	server.Start()
	t.Cleanup(server.Close)
	return site{t, server.URL, server.Client()}
}

func serveOnce(t *testing.T, db *rowlatch.DB, h http.Handler, opts ...rowlatchhttp.Option) site {
	return serve(t, rowlatchhttp.Idempotent(db, user, append([]rowlatchhttp.Option{new(logbook).option()}, opts...)...)(h))
}

type reply struct {
	t               *testing.T
	status          int // 0 if there was no answer
	header, trailer http.Header
	body            string
}

// do sends a request as the user "u1", with headers as names and values in turn.
func (s site) do(ctx context.Context, method, path string, body io.Reader, headers ...string) reply {
	r, err := http.NewRequestWithContext(ctx, method, s.url+path, body)
	if err != nil {
		return reply{t: s.t, body: err.Error()}
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	if r.Header["User"] == nil {
		r.Header.Set("User", "u1")
	}
	res, err := s.client.Do(r)
	if err != nil {
		return reply{t: s.t, body: err.Error()}
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	if err != nil {
		return reply{t: s.t, body: err.Error()}
	}
	return reply{s.t, res.StatusCode, res.Header, res.Trailer, string(text)}
}

func (s site) post(key string, headers ...string) reply {
	return s.do(s.t.Context(), http.MethodPost, "/", strings.NewReader("amount=30"), append(headers, "Idempotency-Key", key)...)
}

func (r reply) replayed() bool { return r.header.Get("Idempotent-Replayed") == "true" }

func (r reply) want(status int, replayed bool) reply {
	r.t.Helper()
	if r.status != status || r.replayed() != replayed {
		r.t.Errorf("got %d %.200q, replayed %t; want %d, replayed %t", r.status, r.body, r.replayed(), status, replayed)
	}
	return r
}

func (r reply) wantHeader(name, value string) reply {
	r.t.Helper()
	if got := strings.Join(r.header.Values(name), ", "); got != value {
		r.t.Errorf("%s is %q, want %q", name, got, value)
	}
	return r
}

// wantProblem requires an answer of the middleware's own, with Retry-After where a repeat can help.
func (r reply) wantProblem(status int, detail string) reply {
	r.t.Helper()
	var p struct {
		Type, Title, Detail, Code string
		Status                    int
	}
	r.want(status, false).wantHeader("Content-Type", "application/problem+json")
	if err := json.Unmarshal([]byte(r.body), &p); err != nil || p.Status != status || p.Type == "" || p.Code == "" || p.Title != http.StatusText(status) || !strings.Contains(p.Detail, detail) {
		r.t.Errorf("the problem is %.300q (%v), want one about %q", r.body, err, detail)
	}
	if again := status == 409 || status == 429 || status == 503; again != (r.header.Get("Retry-After") != "") {
		r.t.Errorf("status %d has Retry-After %q", status, r.header.Get("Retry-After"))
	}
	return r
}

// logbook keeps what is logged.
type logbook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logbook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logbook) option() rowlatchhttp.Option {
	return rowlatchhttp.Logger(slog.New(slog.NewTextHandler(l, nil)))
}

// want also empties the book.
func (l *logbook) want(t *testing.T, text string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !strings.Contains(l.text.String(), text) {
		t.Errorf("the log has %q, want %q", l.text.String(), text)
	}
	l.text.Reset()
}

func together(n int, fn func(i int) reply) []reply {
	replies := make([]reply, n)
	var wg sync.WaitGroup
	for i := range replies {
		wg.Go(func() { replies[i] = fn(i) })
	}
	wg.Wait()
	return replies
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantPayments(t *testing.T, db *testdb.Target, want int64) {
	t.Helper()
	if got := db.Int(t, `SELECT COUNT(*) FROM payments`); got != want {
		t.Errorf("there are %d payments, want %d", got, want)
	}
}
