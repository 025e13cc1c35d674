package rowlatchhttp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
)

// problem is a response of the middleware's own, as RFC 9457 has it.
type problem struct {
	Type     string   `json:"type"`
	Title    string   `json:"title"`
	Status   int      `json:"status"`
	Detail   string   `json:"detail"`
	Code     string   `json:"code"` // tells a client these from the handler's own answers with the same status
	Violated []string `json:"violated-policies,omitempty"`

	retryAfter int64 // in seconds, or 0 if a repeat would fail in the same way
}

var (
	broken = problem{Status: http.StatusInternalServerError, Code: "internal", Detail: "The server could not complete the request."}
	busy   = problem{Status: http.StatusServiceUnavailable, Code: "unavailable", Detail: "The server cannot serve the request for now. Repeat it.", retryAfter: 1}
)

func (p problem) send(w http.ResponseWriter) {
	p.Type, p.Title = cmp.Or(p.Type, "about:blank"), http.StatusText(p.Status)
	h := w.Header()
	h.Set("Content-Type", "application/problem+json")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	if p.retryAfter > 0 {
		h.Set("Retry-After", strconv.FormatInt(p.retryAfter, 10))
	}
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // it fails only if the client has gone
}

// fail answers with p, and logs the cause.
func (o options) fail(w http.ResponseWriter, r *http.Request, p problem, cause error) {
	o.log(r, "rowlatchhttp: answered "+strconv.Itoa(p.Status), cause)
	p.send(w)
}

// log leaves out a failure that only shows that the client has gone.
func (o options) log(r *http.Request, what string, cause error) {
	if ctx := r.Context(); ctx.Err() == nil || !errors.Is(cause, context.Canceled) {
		cmp.Or(o.logger, slog.Default()).ErrorContext(ctx, what, slog.String("method", r.Method), slog.String("path", r.URL.Path), slog.Any("error", cause))
	}
}

// misconfigured returns the middleware that stands for one which could not be made.
func (o options) misconfigured(cause error) func(http.Handler) http.Handler {
	return func(http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { o.fail(w, r, broken, cause) })
	}
}
