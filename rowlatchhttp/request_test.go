package rowlatchhttp_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/rowlatchhttp"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestRepeatIsReplayedAndAnotherRequestIsNot(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		once, mux := rowlatchhttp.Idempotent(db.DB, user, rowlatchhttp.Docs("https://example.com/keys")), http.NewServeMux()
		mux.Handle("/v1/", http.StripPrefix("/v1", once(pay(db.DB))))
		mux.Handle("/v2/", http.StripPrefix("/v2", once(pay(db.DB))))
		s := serve(t, mux)
		send := func(method, path, body string, headers ...string) reply {
			return s.do(t.Context(), method, path, strings.NewReader(body), append(headers, "Idempotency-Key", "k")...)
		}
		first := send("POST", "/v1/a?x=1", "body").want(201, false)
		if again := send("POST", "/v1/a?x=1", "body").want(201, true).wantHeader("Location", "/payments/"+first.body); again.body != first.body {
			t.Errorf("replayed %q, want %q", again.body, first.body)
		}
		for _, other := range [][3]string{
			{"PUT", "/v1/a?x=1", "body"}, {"POST", "/v1/b?x=1", "body"}, {"POST", "/v2/a?x=1", "body"}, {"POST", "/v1/a?x=2", "body"},
			{"POST", "/v1/a?x=1", "body "}, {"POST", "/v1/a?x=1b", "ody"}, {"POST", "/v1/a?x=1", ""},
		} {
			if r := send(other[0], other[1], other[2]).wantProblem(422, "first used"); !strings.Contains(r.body, `"type":"https://example.com/keys"`) {
				t.Errorf("%v: the problem has no link: %s", other, r.body)
			}
		}
		wantPayments(t, db, 1)
		send("POST", "/v1/a?x=1", "body", "User", "U1").want(201, false)
		wantPayments(t, db, 2)
	})
}

func TestRequestsThatPassThrough(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		bare := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, direct := w.(http.Hijacker); !direct || rowlatch.Current(r.Context(), db.DB) != db.DB {
				w.WriteHeader(http.StatusAccepted)
			}
		})
		strict, lenient := serveOnce(t, db.DB, bare), serveOnce(t, db.DB, bare, rowlatchhttp.KeyOptional())
		for _, method := range []string{"GET", "HEAD", "OPTIONS", "TRACE", "QUERY"} {
			strict.do(t.Context(), method, "/", nil, "Idempotency-Key", `"`, "User", "").want(200, false)
		}
		for _, method := range []string{"POST", "PUT", "PATCH", "DELETE", "REFUND"} {
			strict.do(t.Context(), method, "/", nil).wantProblem(400, "needs an Idempotency-Key")
			lenient.do(t.Context(), method, "/", nil).want(200, false)
			lenient.do(t.Context(), method, "/", nil, "Idempotency-Key", method).want(202, false)
		}
		lenient.post("").wantProblem(400, "from 1 to 255")
	}, oneTarget)
}

func echoKey(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Idempotency-Key")) }

func TestQuotedAndBareKeysAreTheSame(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		s, random := serveOnce(t, db.DB, http.HandlerFunc(echoKey)), rand.New(rand.NewPCG(1, 2))
		pieces := []string{"a", "A", " ", `"`, `\`, ";", ",", "'", "%s", "é", "\xff", "<b>"}
		keys := []string{strings.Repeat(`\`, 255)}
		for i := range 20 {
			key := fmt.Sprint(i)
			for range random.IntN(12) {
				key += pieces[random.IntN(len(pieces))]
			}
			keys = append(keys, key+".")
		}
		for _, key := range keys {
			quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(key) + `"`
			if r := s.post(quoted).want(200, false); r.body != key {
				t.Errorf("the handler got the key %q, want %q", r.body, key)
			}
			s.post(key).want(200, true)
			s.post(quoted+";v=1", "Idempotency-Key", key).want(200, true)
		}
	})
}

func TestBadKeysAreRefusedAndNotEchoed(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		s := serveOnce(t, db.DB, pay(db.DB))
		for key, detail := range map[string]string{
			`""`: "from 1 to 255", strings.Repeat("x", 256): "from 1 to 255", strings.Repeat("<script>", 10000): "from 1 to 255",
			`"<script>`: "quote", `"a", "b"`: "quote", `"a\n"`: "quote", `"a"b`: "quote",
		} {
			if r := s.post(key).wantProblem(400, detail); strings.Contains(r.body, "script") {
				t.Errorf("the problem quotes the key: %.100s", r.body)
			}
		}
		s.post("a", "Idempotency-Key", "b").wantProblem(400, "more than one")
		wantPayments(t, db, 0)
	}, oneTarget)
}

func TestBodyLimit(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		s := serveOnce(t, db.DB, pay(db.DB), rowlatchhttp.MaxBody(9))
		s.do(t.Context(), "POST", "/", strings.NewReader("amount=300"), "Idempotency-Key", "k").wantProblem(413, "9 bytes")
		s.do(t.Context(), "POST", "/", io.MultiReader(strings.NewReader("amount=300")), "Idempotency-Key", "k").wantProblem(413, "9 bytes") // in chunks
		outer := serve(t, http.MaxBytesHandler(rowlatchhttp.Idempotent(db.DB, user)(pay(db.DB)), 5))
		outer.post("k").wantProblem(413, "5 bytes")
		wantPayments(t, db, 0)
		s.post("k").want(201, false)
	}, oneTarget)
}

func TestBodyThatIsCutShortRunsNothing(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		s := serveOnce(t, db.DB, pay(db.DB))
		c, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		must(t, err)
		defer c.Close()
		fmt.Fprint(c, "POST / HTTP/1.1\r\nHost: shop\r\nUser: u1\r\nIdempotency-Key: k\r\nContent-Length: 9\r\n\r\namount=3")
		must(t, c.(*net.TCPConn).CloseWrite())
		if answer, _ := io.ReadAll(c); !bytes.HasPrefix(answer, []byte("HTTP/1.1 400")) {
			t.Errorf("got %q", answer)
		}
		s.post("k").want(201, false)
	}, oneTarget)
}

func TestBodyThatOthersRead(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var book logbook
		amount := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.FormValue("amount")) }
		once := rowlatchhttp.Idempotent(db.DB, func(r *http.Request) string { return r.FormValue("user") }, book.option())(http.HandlerFunc(amount))
		s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/parsed":
				_ = r.ParseForm()
			case "/drained":
				_, _ = io.Copy(io.Discard, r.Body)
			case "/begun":
				_, _ = io.CopyN(io.Discard, r.Body, 5)
			}
			once.ServeHTTP(w, r)
		}))
		send := func(path, body string) reply {
			return s.do(t.Context(), "POST", path, strings.NewReader(body), "Idempotency-Key", path, "Content-Type", "application/x-www-form-urlencoded")
		}
		for _, path := range []string{"/scope", "/parsed"} {
			if r := send(path, "user=u1&amount=30").want(200, false); r.body != "30" {
				t.Errorf("%s: the handler read the amount %q", path, r.body)
			}
			send(path, "user=u1&amount=30").want(200, true)
			send(path, "user=u1&amount=99").wantProblem(422, "first used")
		}
		for _, path := range []string{"/drained", "/begun"} {
			send(path, "user=u1&amount=30").wantProblem(500, "could not complete")
			book.want(t, "has read the request's body")
		}
		s.do(t.Context(), "POST", "/drained?user=u1", io.MultiReader(strings.NewReader("in chunks")), "Idempotency-Key", "k").wantProblem(500, "")
		s.do(t.Context(), "POST", "/empty?user=u1", io.MultiReader(), "Idempotency-Key", "k").want(200, false)
	}, oneTarget)
}

func TestUploadIsRepeatedWithAnotherBoundary(t *testing.T) {
	db, done := testdb.ExampleDB()
	defer done()
	migrate(db)
	spilled := t.TempDir()
	t.Setenv("TMPDIR", spilled)
	s := serveOnce(t, db.DB, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := r.ParseMultipartForm(0); err != nil {
			t.Error(err)
		}
	}))
	upload := func(content string) reply {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		file, err := form.CreateFormFile("invoice", "a.pdf")
		must(t, err)
		fmt.Fprint(file, content)
		must(t, form.Close())
		return s.do(t.Context(), "POST", "/", &body, "Idempotency-Key", "k", "Content-Type", form.FormDataContentType())
	}
	upload("first").want(200, false)
	upload("first").want(200, true)
	upload("other").wantProblem(422, "first used")
	if left, err := os.ReadDir(spilled); err != nil || len(left) > 0 {
		t.Errorf("the upload left %v, %v", left, err)
	}
}

func TestBadScopesAndArguments(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var book logbook
		s := serveOnce(t, db.DB, pay(db.DB), book.option())
		for _, scope := range []string{"", strings.Repeat("u", 256)} {
			s.post("k", "User", scope).wantProblem(500, "could not complete")
			book.want(t, "the scope function")
		}
		serve(t, rowlatchhttp.Idempotent(db.DB, nil, book.option())(pay(db.DB))).post("k").wantProblem(500, "")
		book.want(t, "nil scope function")
		serveOnce(t, nil, pay(db.DB), book.option()).post("k").wantProblem(500, "")
		book.want(t, "the DB is nil")
		serveOnce(t, db.DB, pay(db.DB), book.option(), rowlatchhttp.MaxBody(-1)).post("k").wantProblem(500, "")
		book.want(t, "MaxBody(-1)")
		db.Exec(t, `DROP TABLE rowlatch_idempotency`)
		if r := s.post("k").wantProblem(503, ""); strings.Contains(r.body, "rowlatch") {
			t.Errorf("the client is told about the database: %s", r.body)
		}
		book.want(t, "migrations.Up")
		wantPayments(t, db, 0)
	}, oneTarget)
}

func TestMiddlewareOnARouterAndAgainOnItsRoute(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var book logbook
		once := rowlatchhttp.Idempotent(db.DB, user, book.option())
		s := serve(t, once(once(pay(db.DB))))
		s.post(`"k"`).want(201, false)
		s.post("k").want(201, true)
		serveOnce(t, db.DB, once(pay(db.DB))).post("other").wantProblem(500, "")
		book.want(t, "two different")
		wantPayments(t, db, 1)
	}, oneTarget)
}

func TestHandlerThatServesRequestsOfItsOwn(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		once, mux := rowlatchhttp.Idempotent(db.DB, user), http.NewServeMux()
		mux.Handle("/", once(pay(db.DB)))
		mux.Handle("/batch", once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for _, key := range []string{"first", "second"} {
				item := httptest.NewRequestWithContext(r.Context(), "POST", "/", strings.NewReader("amount=30"))
				item.Header = http.Header{"User": {"u1"}, "Idempotency-Key": {key}}
				mux.ServeHTTP(httptest.NewRecorder(), item)
			}
			if r.URL.RawQuery == "fail" {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})))
		s := serve(t, mux)
		s.post("first").want(201, false)
		s.do(t.Context(), "POST", "/batch?fail", nil, "Idempotency-Key", "a").want(500, false)
		wantPayments(t, db, 1)
		s.do(t.Context(), "POST", "/batch", nil, "Idempotency-Key", "a").want(200, false)
		s.do(t.Context(), "POST", "/batch", nil, "Idempotency-Key", "b").want(200, false)
		s.post("second").want(201, true)
		wantPayments(t, db, 2)
	})
}

func TestResponseIsNotGivenOnATransactionThatMayBeUndone(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var book logbook
		plain := rowlatchhttp.Idempotent(db.DB, user, book.option())(pay(db.DB))
		serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := rowlatch.InTx(r.Context(), db.DB, func(ctx context.Context, _ *rowlatch.DB) error { plain.ServeHTTP(w, r.WithContext(ctx)); return nil }); err != nil {
				t.Error(err)
			}
		})).post("a").wantProblem(500, "")
		book.want(t, "inside a transaction")

		outside := rowlatchhttp.Idempotent(db.DB, user, book.option(), rowlatchhttp.Outside())(pay(db.DB))
		batch := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set("Idempotency-Key", "item")
			outside.ServeHTTP(w, r)
		})
		serveOnce(t, db.DB, batch).post("b").wantProblem(500, "")
		book.want(t, "Outside too")
		wantPayments(t, db, 0)
		serveOnce(t, db.DB, batch, rowlatchhttp.Outside()).post("b").want(201, false)
		wantPayments(t, db, 1)
	})
}

func TestRequestOfAHandlerJoinsItThroughTheOtherAdapter(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		over := stdlib.OpenDBFromPool(db.Pool.Pgx)
		defer over.Close()
		viaSQL := sqldb.Wrap(over, db.Dialect)
		item := rowlatchhttp.Idempotent(viaSQL, user)(pay(viaSQL))
		serveOnce(t, db.DB, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set("Idempotency-Key", "item")
			item.ServeHTTP(w, r)
		})).post("k").want(201, false)
		wantPayments(t, db, 1)
	}, testdb.Only("postgres/pgx"))
}

func TestNestedTransactionThatIsLeftOpenIsTheHandlersFault(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		orm := sqldb.OpenDB(db.DB)
		defer orm.Close()
		serveOnce(t, db.DB, then(t, db.DB, func(_ http.ResponseWriter, r *http.Request) {
			if _, err := orm.BeginTx(r.Context(), nil); err != nil {
				t.Error(err)
			}
		})).post("k").wantProblem(500, "")
		wantPayments(t, db, 0)
	}, oneTarget)
}

func TestTargetWithAHostIsTheSameRequest(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		h := rowlatchhttp.Idempotent(db.DB, user)(pay(db.DB))
		for _, target := range []string{"/a%2Fb?c", "http://shop.test/a%2Fb?c"} {
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), "POST", target, nil)
			r.Header = http.Header{"User": {"u1"}, "Idempotency-Key": {"k"}}
			if h.ServeHTTP(w, r); w.Code != http.StatusCreated {
				t.Errorf("%s got %d", target, w.Code)
			}
		}
		wantPayments(t, db, 1)
	}, oneTarget)
}

func TestRedirectKeepsTheKeyOnlyIfTheWorkMayBeDone(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		mux := http.NewServeMux()
		mux.Handle("POST /orders/", pay(db.DB))
		mux.Handle("POST /moved", http.RedirectHandler("/orders/", http.StatusPermanentRedirect))
		mux.Handle("POST /paid", then(t, db.DB, http.RedirectHandler("/orders/", http.StatusTemporaryRedirect).ServeHTTP))
		mux.Handle("POST /provider", http.RedirectHandler("https://provider.example/pay", http.StatusTemporaryRedirect))
		for i, mode := range []rowlatchhttp.Option{nil, rowlatchhttp.Outside()} {
			s := serveOnce(t, db.DB, mux, mode)
			send := func(path string) reply {
				return s.do(t.Context(), "POST", path, nil, "Idempotency-Key", fmt.Sprint(i, path))
			}
			for _, replayed := range []bool{false, true} {
				send("/orders").want(201, replayed)
				send("//orders/").want(201, replayed)
			}
			if mode == nil {
				send("/moved").want(201, false)
			}
			s.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
			for _, replayed := range []bool{false, true} {
				send("/provider").want(307, replayed)
				send("/paid").want(307, replayed)
			}
		}
		wantPayments(t, db, 7)
	}, oneTarget)
}

// A repeat that crosses a deploy must still be known, and its response read.
func TestStoredFormat(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		serveOnce(t, db.DB, pay(db.DB)).post(`"k"`).want(201, false)
		column := func(name string) []byte {
			return testdb.Scalar[[]byte](t, db, `SELECT `+name+` FROM rowlatch_idempotency`)
		}
		got := fmt.Sprintf("%s %s %s %s", column("scope"), column("request_key"), hex.EncodeToString(column("fingerprint")), column("result"))
		const want = `u1 k 555fa40bf63709681a6cdc90be09bf7646fe2d69796da5271ece93289f1ca0a7 {"status":201,"header":[{"name":"TG9jYXRpb24=","values":["L3BheW1lbnRzLzE="]}],"body":"MQ=="}`
		if got != want {
			t.Errorf("stored %s, want %s", got, want)
		}
	}, oneTarget)
}
