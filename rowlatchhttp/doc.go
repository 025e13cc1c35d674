// Package rowlatchhttp has middleware for net/http, and for any router that takes
// a func(http.Handler) http.Handler. It needs the tables that migrations.Up creates.
//
//	user := func(r *http.Request) string { return userOf(r.Context()) }
//	once := rowlatchhttp.Idempotent(db, user)
//	limit := rowlatchhttp.Limit(limiter, ratelimit.Bucket(100, time.Minute, 20), user)
//
//	mux.Handle("POST /payments", authenticate(limit(once(pay))))
//
// [Idempotent] makes a request with an Idempotency-Key header take effect once, and
// gives every repeat the first response. [Limit] refuses a client that asks too often.
//
// Their own errors are application/problem+json (RFC 9457), and quote neither the request nor the
// database. The cause of each 500 and 503 goes to the [Logger]. A middleware that was made
// with a bad argument, such as a nil function, answers 500 and logs what is wrong.
package rowlatchhttp
