package rowlatchhttp_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/ratelimit"
	"github.com/rowlatch/rowlatch/rowlatchhttp"
)

func limiterOn(t *testing.T, db *rowlatch.DB) *ratelimit.Limiter {
	limiter, err := ratelimit.New(db, ratelimit.Config{NoPrune: true})
	must(t, err)
	return limiter
}

func (r reply) wantHeaderLike(name, pattern string) reply {
	r.t.Helper()
	if got := strings.Join(r.header.Values(name), ", "); !regexp.MustCompile("^" + pattern + "$").MatchString(got) {
		r.t.Errorf("%s is %q, want %s", name, got, pattern)
	}
	return r
}

func TestLimitAcrossInstances(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		hourly := ratelimit.Bucket(1, time.Hour, 10)
		var sites []site
		for _, pool := range []*rowlatch.DB{db.DB, db.Open(t).DB} {
			sites = append(sites, serve(t, rowlatchhttp.Limit(limiterOn(t, pool), hourly, user, rowlatchhttp.Policy("api"))(answer(200))))
		}
		sites[0].post("").want(200, false).wantHeader("RateLimit-Policy", `"api";q=1;w=3600`).wantHeader("RateLimit", `"api";r=9;t=3600`)
		allowed := 1
		for _, r := range together(30, func(i int) reply { return sites[i%2].do(t.Context(), "GET", "/", nil) }) {
			if r.status == 200 {
				allowed++
				continue
			}
			r.wantProblem(429, "used up").wantHeaderLike("Retry-After", `3[56]\d\d`).wantHeader("RateLimit", `"api";r=0;t=`+r.header.Get("Retry-After"))
			if !strings.Contains(r.body, `"violated-policies":["api"]`) || !strings.Contains(r.body, "http-problem-types#quota-exceeded") {
				t.Errorf("the problem is %s", r.body)
			}
		}
		if allowed != 10 {
			t.Errorf("%d requests were allowed, want 10", allowed)
		}
		sites[0].post("", "User", "u2").want(200, false)
		must(t, limiterOn(t, db.DB).Reset(t.Context(), "api:u1"))
		sites[0].post("").want(200, false)
	})
}

func TestSeveralLimitsHoldOneClient(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		limiter := limiterOn(t, db.DB)
		api, sms := rowlatchhttp.Limit(limiter, ratelimit.Window(100, time.Hour), user), rowlatchhttp.Limit(limiter, ratelimit.Window(1, time.Hour), user)
		s := serve(t, api(rowlatchhttp.Idempotent(db.DB, user)(sms(answer(200)))))
		serve(t, api(answer(200))).post("").want(200, false)
		s.post("a").want(200, false).wantHeaderLike("RateLimit", `"100-per-1h0m0s";r=98;t=\d+, "1-per-1h0m0s";r=0;t=3600`)
		s.post("a").want(200, true).wantHeaderLike("RateLimit", `"100-per-1h0m0s";r=97;t=\d+`)
		s.post("b").wantProblem(429, "used up")
	}, testdb.NotSQLite)
}

func TestLimitInsideATransactionOnSQLite(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var book logbook
		serveOnce(t, db.DB, rowlatchhttp.Limit(limiterOn(t, db.DB), ratelimit.Window(1, time.Hour), user, book.option())(answer(200))).post("k").wantProblem(500, "")
		book.want(t, "decide before that begins")
	}, oneTarget)
}

func TestPolicyHeader(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		limiter := limiterOn(t, db.DB)
		for limit, want := range map[ratelimit.Limit]string{
			ratelimit.Bucket(100, time.Minute, 20):            `"100-per-1m0s-burst-20";q=100;w=60`,
			ratelimit.Window(10, 100*time.Millisecond):        `"10-per-100ms";q=100;w=1`,
			ratelimit.Bucket(3, 1500*time.Millisecond, 1):     `"3-per-1.5s-burst-1";q=4;w=2`,
			ratelimit.Window(1e15, time.Microsecond):          `"1000000000000000-per-1us";q=999999999999999;w=1`,
			ratelimit.Bucket(1, 100*365*24*time.Hour, 10_000): `"1-per-876000h0m0s-burst-10000";q=1;w=3153600000`,
		} {
			serve(t, rowlatchhttp.Limit(limiter, limit, user)(answer(200))).post("").want(200, false).
				wantHeader("RateLimit-Policy", want).wantHeaderLike("RateLimit", `"[^"]+";r=\d{1,15};t=[1-9]\d*`)
		}
		s := serve(t, rowlatchhttp.Limit(limiter, ratelimit.Window(1, time.Hour), user, rowlatchhttp.Policy(`a";q=9,\<b>`))(answer(200)))
		s.post("").wantHeader("RateLimit-Policy", `"a\";q=9,\\<b>";q=1;w=3600`)
		if r := s.post("").wantProblem(429, ""); strings.Contains(r.body, "<b>") {
			t.Errorf("the problem has markup: %s", r.body)
		}
	}, oneTarget)
}

func TestLimitWhenTheDatabaseFails(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var book logbook
		proxy := db.Proxy(t)
		limiter, limit := limiterOn(t, db.Open(t, testdb.Addr(proxy.Addr())).DB), ratelimit.Window(5, time.Hour)
		closed := serve(t, rowlatchhttp.Limit(limiter, limit, user, book.option())(answer(200)))
		open := serve(t, rowlatchhttp.Limit(limiter, limit, user, book.option(), rowlatchhttp.FailOpen(50*time.Millisecond))(answer(200)))
		closed.post("").want(200, false)
		proxy.Freeze()
		open.post("").want(200, false).wantHeader("RateLimit", "")
		book.want(t, "deadline exceeded")
		proxy.Refuse()
		proxy.Cut()
		proxy.Thaw()
		closed.post("").wantProblem(503, "Repeat it")
		book.want(t, "answered 503")
		open.post("").want(200, false)
	}, testdb.NotSQLite)
}

func TestClientCannotMakeALimitFailOpen(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		limited := rowlatchhttp.Limit(limiterOn(t, db.DB), ratelimit.Window(1, time.Hour), user, new(logbook).option(), rowlatchhttp.FailOpen(testdb.Patience))(answer(200))
		s := serve(t, limited)
		for i := range 2 {
			long := fmt.Sprint(strings.Repeat("u", 5000), i)
			s.post("", "User", long).want(200, false)
			s.post("", "User", long).wantProblem(429, "")
		}
		s.post("", "User", "").wantProblem(500, "")
		gone, hangUp := context.WithCancel(t.Context())
		hangUp()
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(gone, "GET", "/", nil)
		r.Header.Set("User", "u1")
		if limited.ServeHTTP(w, r); w.Code != 503 {
			t.Errorf("a client that had gone got %d", w.Code)
		}
	}, oneTarget)
}

func TestLimitWithBadArguments(t *testing.T) {
	each(t, func(t *testing.T, db *testdb.Target) {
		var book logbook
		limiter, limit, open := limiterOn(t, db.DB), ratelimit.Window(1, time.Hour), rowlatchhttp.FailOpen(time.Second)
		for cause, middleware := range map[string]func(http.Handler) http.Handler{
			"zero Limiter":      rowlatchhttp.Limit(nil, limit, user, book.option(), open),
			"the Limit is zero": rowlatchhttp.Limit(limiter, ratelimit.Limit{}, user, book.option(), open),
			"nil key function":  rowlatchhttp.Limit(limiter, limit, nil, book.option(), open),
			"printable ASCII":   rowlatchhttp.Limit(limiter, limit, user, book.option(), rowlatchhttp.Policy("a\r\nb")),
			"must be positive":  rowlatchhttp.Limit(limiter, limit, user, book.option(), rowlatchhttp.FailOpen(0)),
		} {
			serve(t, middleware(answer(200))).post("").wantProblem(500, "")
			book.want(t, cause)
		}
	}, oneTarget)
}
