package rowlatchhttp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"

	"github.com/rowlatch/rowlatch/internal/meter"
	"github.com/rowlatch/rowlatch/ratelimit"
)

// Limit returns middleware that takes one unit of limit for each request, whatever its method. If there is
// none it answers 429, with Retry-After rounded up to a second. Every response gets the IETF draft's RateLimit and
// RateLimit-Policy headers. If the database fails it answers 503, unless it has [FailOpen].
//
// key returns whose allowance the request uses, such as the id of the authenticated user. An empty one gives 500.
// The limiter's key is the [Policy]'s name, a colon and that, so several limits can hold one client.
func Limit(limiter *ratelimit.Limiter, limit ratelimit.Limit, key func(*http.Request) string, opts ...Option) func(http.Handler) http.Handler {
	o := configure(opts)
	p, err := newPolicy(meter.Declared(limit), o.policy)
	switch {
	case err != nil:
		return o.misconfigured(err)
	case limiter == nil || *limiter == ratelimit.Limiter{}:
		return o.misconfigured(errors.New("rowlatch: rowlatchhttp.Limit was given a nil or zero Limiter: get one from ratelimit.New"))
	case key == nil:
		return o.misconfigured(errors.New("rowlatch: rowlatchhttp.Limit was given a nil key function"))
	case o.patience <= 0:
		return o.misconfigured(fmt.Errorf("rowlatch: rowlatchhttp.FailOpen(%v): the wait must be positive", o.patience))
	}
	return func(next http.Handler) http.Handler { return &limited{o, limiter, limit, p, key, next} }
}

type limited struct {
	options
	limiter *ratelimit.Limiter
	limit   ratelimit.Limit
	shown   policy
	key     func(*http.Request) string
	next    http.Handler
}

var errNoKey = errors.New("rowlatch: the key function of rowlatchhttp.Limit returned an empty key: " +
	"authenticate the request first, or return the client's address for one that has no user")

func (m *limited) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	client := m.key(r)
	if client == "" {
		m.fail(w, r, broken, errNoKey)
		return
	}
	result, err := m.allow(r.Context(), client)
	switch {
	case err == nil:
		m.shown.describe(w.Header(), result)
		if !result.Allowed {
			m.shown.exceeded(result).send(w)
			return
		}
	case errors.Is(err, errors.ErrUnsupported) && !m.failOpen: // which no repeat would mend
		m.fail(w, r, broken, err)
		return
	case m.failOpen && r.Context().Err() == nil: // or else to hang up would be a way past the limit
		m.log(r, "rowlatchhttp: let a request through without a decision", err)
	default:
		m.fail(w, r, busy, err)
		return
	}
	m.next.ServeHTTP(w, r)
}

// allow hashes a key that the limiter would refuse as too long, since a client may have chosen it.
func (m *limited) allow(ctx context.Context, client string) (ratelimit.Result, error) {
	key := m.shown.name + ":" + client
	if len(key) > meter.MaxKey {
		key = fmt.Sprintf(":%x", sha256.Sum256([]byte(key)))
	}
	ctx, cancel := context.WithTimeout(ctx, m.patience)
	defer cancel()
	return m.limiter.Allow(ctx, key, m.limit)
}
