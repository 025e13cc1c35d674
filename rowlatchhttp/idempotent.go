package rowlatchhttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
)

// Idempotent returns middleware under which a request with an Idempotency-Key header takes effect once. The
// key may be quoted or bare. GET, HEAD, OPTIONS, TRACE and QUERY pass through, and any other request without a key gets 400.
//
// The handler runs in the transaction that stores the key and the response, which it gets from
// rowlatch.Current(r.Context(), db). They commit together, and the client sees nothing before that.
// If the handler answers 400 or above, or panics, or the client goes, its writes are undone and the key stays free.
// After a deadlock it runs again, so it should have no effects outside the database: for those, see [Outside].
//
// A repeat gets the first status, headers and body, without cookies and with Idempotent-Replayed: true.
// While the first is running it waits, and after idempotency.Wait it gets 409. The same key with
// another method, path, query or body gets 422. A commit without an answer gives 503, and a repeat learns what became of it.
//
// scope returns whose request it is, such as the id of the authenticated user, in 1 to 255 bytes. Each scope has keys of
// its own. An empty one gives 500, since a shared scope would replay one user's response to another.
// A replay does not reach the handler, so check permissions before this middleware.
func Idempotent(db *rowlatch.DB, scope func(*http.Request) string, opts ...Option) func(http.Handler) http.Handler {
	o, h := configure(opts), (*conn.Handle)(db)
	switch {
	case h.Err() != nil:
		return o.misconfigured(h.Err())
	case h.Pool() == nil:
		return o.misconfigured(errors.New("rowlatch: rowlatchhttp.Idempotent needs a pool, and not a connection or a transaction"))
	case scope == nil:
		return o.misconfigured(errors.New("rowlatch: rowlatchhttp.Idempotent was given a nil scope function"))
	case o.maxBody < 0:
		return o.misconfigured(fmt.Errorf("rowlatch: rowlatchhttp.MaxBody(%d): it cannot be negative", o.maxBody))
	}
	served := servedKey{conn.SourceOf(h.Pool())}
	return func(next http.Handler) http.Handler { return &idempotent{&o, db, served, scope, next} }
}

type idempotent struct {
	*options // also tells one middleware from another
	db       *rowlatch.DB
	served   servedKey
	scope    func(*http.Request) string
	next     http.Handler
}

func safe(method string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY":
		return true
	}
	return false
}

// servedKey finds in a handler's context the exchange that it runs in on a pool.
type servedKey struct{ pool *conn.State }

var (
	errTwice = errors.New("rowlatch: a handler is under two different rowlatchhttp.Idempotent, and only the outer could have its way: give each route one")
	errInTx  = errors.New("rowlatch: a request reached rowlatchhttp.Idempotent inside a transaction, which could be undone after the client has its response: " +
		"put the middleware that begins it inside Idempotent, and have it call InTx on what Current returns")
	errOutsideInTx = errors.New("rowlatch: a request reached a route with rowlatchhttp.Outside inside a transaction, which could be undone after the response is stored: " +
		"give the route that calls it Outside too, and call it in no transaction")
)

func (m *idempotent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	lines := r.Header.Values(keyHeader)
	key, fault := parseKey(lines)
	// A request can come here again, as on a router and then on its route. So can a handler's own, with a key of its own.
	outer, nested := r.Context().Value(m.served).(*exchange)
	again := nested && slices.Equal(lines, []string{outer.r.key})
	switch {
	case safe(r.Method), len(lines) == 0 && m.keyOptional, again && outer.options == m.options:
		m.next.ServeHTTP(w, r)
	case again:
		m.fail(w, r, broken, errTwice)
	case fault != "":
		problem{Type: m.docs, Status: http.StatusBadRequest, Code: "bad_key", Detail: fault}.send(w)
	default:
		req, err := read(w, r, key, m.maxBody)
		if err != nil {
			m.refuseBody(w, r, err)
			return
		}
		x := &exchange{idempotent: m, w: w, r: req, on: rowlatch.Current(r.Context(), m.db)}
		switch {
		case x.on != m.db && m.outside:
			m.fail(w, r, broken, errOutsideInTx)
		case x.on != m.db && !nested:
			m.fail(w, r, broken, errInTx)
		default:
			x.serve(context.WithValue(r.Context(), m.served, x))
		}
	}
}

func (m *idempotent) refuseBody(w http.ResponseWriter, r *http.Request, err error) {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		problem{Status: http.StatusRequestEntityTooLarge, Code: "body_too_large", Detail: fmt.Sprintf("The body is larger than %d bytes.", tooLarge.Limit)}.send(w)
	} else if errors.Is(err, errConsumed) {
		m.fail(w, r, broken, err)
	} else {
		problem{Status: http.StatusBadRequest, Code: "bad_body", Detail: "The body could not be read to its end."}.send(w)
	}
}
