package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/examples/shop/store"
	"github.com/rowlatch/rowlatch/idempotency"
)

// problem is the body of an error response, after RFC 9457.
type problem struct {
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
}

func (p *problem) Error() string { return p.Detail }

func badRequest(format string, args ...any) error {
	return &problem{http.StatusBadRequest, "bad_request", fmt.Sprintf(format, args...)}
}

// explain says what a client may know of err. The database's own words go only to the log.
func explain(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if r, ok := errors.AsType[*store.Refusal](err); ok && r.Code == store.Invalid {
		return &problem{http.StatusUnprocessableEntity, string(r.Code), r.Detail}
	} else if ok {
		return &problem{http.StatusConflict, string(r.Code), r.Detail}
	}
	if missing, ok := errors.AsType[*rowlatch.NotFoundError](err); ok {
		return &problem{http.StatusNotFound, "not_found", fmt.Sprintf("%v is not among the %s", missing.Row.Values[0], missing.Row.Table)}
	}
	if taken, ok := errors.AsType[*rowlatch.ExistsError](err); ok {
		return &problem{http.StatusConflict, "exists", fmt.Sprintf("this %s is taken", strings.Join(taken.Columns, " and "))}
	}
	switch {
	case errors.Is(err, rowlatch.ErrUnknownOutcome): // first, since it may wrap a timeout
		return &problem{http.StatusServiceUnavailable, "unknown_outcome",
			"the request may or may not have taken effect: repeat it with the same headers, but before repeating POST /products, look for the product"}
	case errors.Is(err, idempotency.ErrInvalidRequest):
		return &problem{http.StatusBadRequest, "bad_idempotency_key", "a payment's id must have 1 to 255 bytes"}
	case errors.Is(err, idempotency.ErrMismatch):
		return &problem{http.StatusUnprocessableEntity, "idempotency_key_reused", "this id was used for a different request"}
	case errors.Is(err, idempotency.ErrInProgress):
		return &problem{http.StatusServiceUnavailable, "in_progress", "a request with this id is in progress: repeat the request"}
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return &problem{http.StatusServiceUnavailable, "timeout", "the request took too long, and changed nothing"}
	}
	return &problem{http.StatusInternalServerError, "internal", "the request failed, and changed nothing"}
}

// A handler writes a successful response itself, and returns any failure.
type handler func(w http.ResponseWriter, r *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), Timeout)
	defer cancel()
	err := h(w, r.WithContext(ctx))
	if err == nil {
		return
	}
	p := explain(err)
	if p.Status >= http.StatusInternalServerError {
		slog.Error("request failed", "route", r.Pattern, "err", err)
	}
	if p.Status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	_ = reply(w, p.Status, p)
}
