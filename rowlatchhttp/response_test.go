package rowlatchhttp_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/rowlatchhttp"
)

// scripted returns a handler that uses its writer at random, in the same way for the same key.
func scripted(w http.ResponseWriter, r *http.Request) {
	var seed uint64
	_, _ = fmt.Sscan(r.Header.Get("Idempotency-Key"), &seed)
	random, h := rand.New(rand.NewPCG(seed, 1)), w.Header()
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	h.Set("Content-Type", pick("image/png", "text/plain"))
	trailers := random.IntN(3) == 0
	if trailers {
		h.Set("Trailer", "Checksum")
	}
	for range random.IntN(8) {
		switch name := pick("Etag", "Vary", "X-Outer", "Content-Disposition"); random.IntN(7) {
		case 0:
			h.Set(name, pick("a", "caf\xe9", "<b>", "two\r\nX-Injected: lines", ""))
		case 1:
			h.Add(name, pick("b", `"c"`))
		case 2:
			h.Del(name)
		case 3:
			w.WriteHeader([]int{103, 200, 201, 202, 300}[random.IntN(5)])
		case 4:
			w.(http.Flusher).Flush()
		default:
			chunk := make([]byte, random.IntN(3000))
			for i := range chunk {
				chunk[i] = byte(random.Uint32())
			}
			_, _ = w.Write(chunk)
		}
	}
	if trailers {
		w.WriteHeader(http.StatusOK)
		h.Set("Checksum", "abc")
		h.Set(http.TrailerPrefix+"Undeclared", "def")
	}
}

func TestResponsesAreThoseOfTheBareHandler(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		for _, http2 := range []bool{false, true} {
			start := func(next http.Handler) site {
				server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					w.Header().Set("X-Outer", "outer")
					next.ServeHTTP(w, r)
				}))
				server.Config.ErrorLog, server.EnableHTTP2 = silent, http2
				server.StartTLS()
				t.Cleanup(server.Close)
				return site{t, server.URL, server.Client()}
			}
			bare, once := start(http.HandlerFunc(scripted)), start(rowlatchhttp.Idempotent(db.DB, user)(http.HandlerFunc(scripted)))
			for seed := range 100 {
				key := fmt.Sprint(seed, http2)
				want := bare.post(key)
				replies := []reply{want, once.post(key).want(want.status, false), once.post(key).want(want.status, true)}
				for _, r := range replies {
					for _, name := range []string{"Date", "Content-Length", "Idempotent-Replayed"} {
						r.header.Del(name)
					}
					if !reflect.DeepEqual(r, want) {
						t.Errorf("key %s: got %v and %v with %d bytes, want %v and %v with %d", key, r.header, r.trailer, len(r.body), want.header, want.trailer, len(want.body))
					}
				}
			}
		}
	}, oneTarget)
}

func TestBinaryAndEmptyBodies(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		s := serveOnce(t, db.DB, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodDelete {
				w.WriteHeader(http.StatusNoContent)
			}
			_, _ = io.Copy(w, r.Body)
		}))
		largest := make([]byte, rowlatchhttp.MaxResponse)
		_, _ = rand.NewChaCha8([32]byte{}).Read(largest)
		for i, body := range []string{"", "\x00\xff\xc3(\r\n'\\", "<html>", string(largest)} {
			for _, replayed := range []bool{false, true} {
				r := s.do(t.Context(), "POST", "/", strings.NewReader(body), "Idempotency-Key", fmt.Sprint(i)).want(200, replayed)
				if r.body != body || body == "<html>" && !strings.HasPrefix(r.header.Get("Content-Type"), "text/html") {
					t.Errorf("body %d came back as %.20q, of type %q", i, r.body, r.header.Get("Content-Type"))
				}
			}
		}
		for _, replayed := range []bool{false, true} {
			s.do(t.Context(), "DELETE", "/", strings.NewReader("x"), "Idempotency-Key", "none").want(204, replayed)
		}
	})
}

func TestReplayHasNoCookiesAndFreshOuterHeaders(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		once := rowlatchhttp.Idempotent(db.DB, user)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.SetCookie(w, &http.Cookie{Name: "session", Value: "secret"})
			w.Header().Add("Server-Timing", "handler")
		}))
		var n atomic.Int64
		s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			id := fmt.Sprint(n.Add(1))
			w.Header().Set("Request-Id", id)
			w.Header().Set("Server-Timing", "request"+id)
			w.Header().Set("Set-Cookie", "visit="+id)
			once.ServeHTTP(w, r)
		}))
		s.post("k").want(200, false).wantHeader("Request-Id", "1").wantHeader("Set-Cookie", "visit=1, session=secret")
		s.post("k").want(200, true).wantHeader("Request-Id", "2").wantHeader("Set-Cookie", "visit=2").wantHeader("Server-Timing", "request2, handler")
		if stored := testdb.Scalar[[]byte](t, db, `SELECT result FROM rowlatch_idempotency`); strings.Count(string(stored), `"name"`) != 1 {
			t.Errorf("stored %s", stored)
		}
	}, oneTarget)
}

// The handler flushes a success, and then fails. Had the client seen any of it, it would not see the failure.
func TestNothingIsSentBeforeTheCommit(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var book logbook
		s := serveOnce(t, db.DB, then(t, db.DB, func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			w.Header().Set("Location", "/payments/1")
			fmt.Fprint(w, "paid")
			if err := errors.Join(control.Flush(), control.SetWriteDeadline(time.Now().Add(time.Hour))); err != nil {
				t.Error(err)
			}
			if _, _, err := control.Hijack(); !errors.Is(err, http.ErrNotSupported) {
				t.Errorf("Hijack gave %v", err)
			}
			switch r.Header.Get("Then") {
			case "body":
				_, _ = w.Write(make([]byte, rowlatchhttp.MaxResponse))
			case "header":
				w.Header().Set(http.TrailerPrefix+"Large", strings.Repeat("x", rowlatchhttp.MaxResponse))
			}
		}), book.option())
		for _, large := range []string{"body", "header"} {
			s.post("k", "Then", large).wantProblem(500, "could not complete").wantHeader("Location", "")
			book.want(t, "MaxResponse")
		}
		wantPayments(t, db, 0)
		s.post("k").want(200, false)
		wantPayments(t, db, 1)
	})
}

func TestFailuresAreUndoneAndFreeTheKey(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		s := serveOnce(t, db.DB, then(t, db.DB, func(w http.ResponseWriter, r *http.Request) {
			var status int
			if _, err := fmt.Sscan(r.Header.Get("Status"), &status); err != nil {
				panic("the handler has a bug")
			}
			w.Header().Set("Reason", "its own")
			w.WriteHeader(status)
		}))
		for _, status := range []int{400, 409, 500, 503} {
			s.post("k", "Status", fmt.Sprint(status)).want(status, false).wantHeader("Reason", "its own")
		}
		for _, panics := range []string{"none", "0", "1000"} {
			s.post("k", "Status", panics).want(0, false)
		}
		late := serveOnce(t, db.DB, then(t, db.DB, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "the first item is paid")
			http.Error(w, "the second is not", http.StatusInternalServerError)
		}))
		if r := late.post("k").want(500, false); r.body != "the second is not\n" {
			t.Errorf("a failure after a success was sent as %q", r.body)
		}
		wantPayments(t, db, 0)
		s.do(t.Context(), "PUT", "/other", nil, "Idempotency-Key", "k", "Status", "300").want(300, false)
		wantPayments(t, db, 1)
	})
}
