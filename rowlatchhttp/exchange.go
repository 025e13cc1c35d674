package rowlatchhttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// exchange is one request with a key.
type exchange struct {
	*idempotent
	w  http.ResponseWriter
	r  request
	on *rowlatch.DB // the pool, or the transaction of an exchange around this one

	ran      bool     // the handler has been called
	worked   bool     // in some run it has used its context or answered, which a run that never reaches it cannot
	answered bool     // in its last run it wrote a status, and did not only return
	answer   response // that run's
	route    route
}

// errRefused says that the handler has answered 400 or above, or has only sent the client elsewhere. It never reaches the client.
var errRefused = errors.New("the handler refused the request")

func (x *exchange) serve(ctx context.Context) {
	req := idempotency.Request{Key: x.r.key, Fingerprint: x.r.fingerprint()}
	x.r.lend(ctx, func(r *http.Request) { req.Scope = x.scope(r) })
	if n := len(req.Scope); n == 0 || n > idempotency.MaxScope {
		x.fail(x.w, x.r.Request, broken, fmt.Errorf("rowlatch: the scope function of rowlatchhttp.Idempotent returned %d bytes, and must return from 1 to %d: "+
			"authenticate the request first, and return the user's id", n, idempotency.MaxScope))
		return
	}
	once := x.inTransaction
	if x.outside {
		once = x.underClaim
	}
	switch stored, replayed, err := once(ctx, req); {
	case err != nil:
		x.explain(err)
	case replayed:
		x.w.Header().Set(replayedHeader, "true")
		stored.send(x.w)
	default:
		x.answer.send(x.w)
	}
}

// handle runs the handler, and returns what to store.
func (x *exchange) handle(ctx context.Context) (_ response, err error) {
	rec := newRecorder(x.w)
	x.route.rewind()
	run := &run{Context: ctx, route: &x.route}
	x.r.lend(run, func(r *http.Request) { x.next.ServeHTTP(rec, r) })
	if run.used.Load() || rec.sent != nil {
		x.worked = true
	} else if x.worked {
		return response{}, errNotRerun
	}
	x.ran, x.answered = true, rec.sent != nil
	x.answer, err = rec.finish()
	sent, untouched := redirectOf(x.r, rec), !x.outside && !conn.Joined(ctx)
	if err == nil && (x.answer.Status >= http.StatusBadRequest || sent == toOtherSlashes || sent == toAnotherURL && untouched) {
		err = errRefused
	}
	return x.answer.lasting(), err
}

func (x *exchange) inTransaction(ctx context.Context, req idempotency.Request) (_ response, replayed bool, _ error) {
	return idempotency.Do(ctx, x.on, req, func(ctx context.Context, _ *rowlatch.DB) (response, error) { return x.handle(ctx) }, x.keys...)
}

// storeWithin is generous, since to give up means that the outside call is made again.
const storeWithin = 30 * time.Second

func (x *exchange) underClaim(ctx context.Context, req idempotency.Request) (_ response, replayed bool, _ error) {
	claim, err := idempotency.Begin[response](ctx, x.db, req, x.keys...)
	if err != nil {
		return response{}, false, err
	}
	if stored, ok := claim.Replayed(); ok {
		return stored, true, nil
	}
	stored, err := x.handle(ctx)
	switch refused := errors.Is(err, errRefused); {
	case ctx.Err() != nil && (refused || !x.answered): // it may have given up a call that is still under way
		return response{}, false, errors.Join(err, conn.Cancelled(ctx))
	case refused && x.answer.Status < http.StatusInternalServerError:
		if err := claim.Release(ctx, x.db); err != nil {
			x.log(x.r.Request, "rowlatchhttp: a key stays claimed until its TTL is over", err)
		}
	case err == nil:
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeWithin) // the work is done, whether or not the client is there to hear of it
		defer cancel()
		if _, err = claim.Complete(ctx, x.db, stored); err != nil && !errors.Is(err, idempotency.ErrClaimLost) {
			err = fmt.Errorf("%w: the handler has run, and its response may not be stored: %w", rowlatch.ErrUnknownOutcome, err)
		}
	}
	return stored, false, err
}

// explain answers a request that has no stored response.
func (x *exchange) explain(err error) {
	switch r := x.r.Request; {
	case errors.Is(err, rowlatch.ErrUnknownOutcome):
		unknown := busy
		unknown.Type, unknown.Code, unknown.Detail = x.docs, "unknown_outcome", "The request may or may not have taken effect. Repeat it with the same Idempotency-Key."
		x.fail(x.w, r, unknown, err)
	case rowlatch.IsRetryable(err):
		x.fail(x.w, r, busy, err)
	case errors.Is(err, errRefused):
		x.answer.send(x.w)
	case errors.Is(err, idempotency.ErrMismatch):
		problem{Type: x.docs, Status: http.StatusUnprocessableEntity, Code: "key_reused", Detail: "The Idempotency-Key was first used with another method, path, query or body."}.send(x.w)
	case errors.Is(err, idempotency.ErrInProgress), x.outside && errors.Is(err, idempotency.ErrClaimLost):
		problem{Type: x.docs, Status: http.StatusConflict, Code: "key_in_progress", Detail: "Another request with this Idempotency-Key is in progress. Repeat it.", retryAfter: 1}.send(x.w)
	case x.ran && r.Context().Err() == nil && handlersFault(err):
		x.fail(x.w, r, broken, err)
	default:
		x.fail(x.w, r, busy, err)
	}
}

// handlersFault tells what would come of the handler's work again, such as a deferred constraint's refusal, from a lost connection.
func handlersFault(err error) bool {
	return errors.Is(err, errTooLarge) || errors.Is(err, idempotency.ErrClaimLost) || errors.Is(err, errors.ErrUnsupported) || dialect.IsRefusal(err)
}
