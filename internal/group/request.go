package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// Phase is how far a request has come.
type Phase uint8

// The phases.
const (
	Queued Phase = iota // in a batch that no runner has taken
	Taken               // with a runner, and unknown to the server
	Sent                // it may take effect
	Done                // nothing more happens to it
)

// ErrEjected tells a caller that its request did not happen, and is to run alone.
var ErrEjected = errors.New("rowlatch: the request was ejected from its batch")

// Request is one caller's part in a batch. Send, Recall and Finish are for the runner
// that has taken it, and its other methods for the caller.
type Request[K comparable, T any] struct {
	Value T

	group    *Group[K, T]
	ctx      context.Context
	weight   int
	answered chan struct{}

	batch *Batch[K, T]
	phase Phase
	// These are final once answered is closed.
	abandoned bool
	err       error
}

// move changes the phase. Any other phase than from is a bug in a runner.
func (r *Request[K, T]) move(from, to Phase) {
	if r.phase != from {
		panic(fmt.Sprintf("rowlatch: a request in phase %d cannot go from phase %d to phase %d", r.phase, from, to))
	}
	r.phase = to
}

// Wait returns r's result, or leaves r when its context ends.
func (r *Request[K, T]) Wait() error {
	select {
	case <-r.answered:
	case <-r.ctx.Done():
		r.Leave()
	}
	return r.err
}

// Answered is closed once [Request.Wait] has its result.
func (r *Request[K, T]) Answered() <-chan struct{} { return r.answered }

// Abandoned reports, after Wait, whether r's real result goes to [Group.Undo].
func (r *Request[K, T]) Abandoned() bool { return r.abandoned }

// Leave gives r up, as the end of its context does. It does nothing once r is answered.
func (r *Request[K, T]) Leave() {
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	r.leave()
}

// WithdrawAfter waits up to d for r's answer. It then gives r up if that has not been sent, and reports whether it did.
func (r *Request[K, T]) WithdrawAfter(d time.Duration) bool {
	select {
	case <-r.answered:
		return false
	case <-r.ctx.Done():
		return false
	case <-time.After(d):
	}
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	unsent := r.phase == Queued || r.phase == Taken
	if unsent {
		r.leave()
	}
	return unsent
}

func (r *Request[K, T]) leave() {
	if r.phase == Done || r.abandoned {
		return
	}
	b, err := r.batch, cmp.Or(conn.Cancelled(r.ctx), context.Canceled)
	switch r.phase {
	case Queued:
		b.queued = slices.DeleteFunc(b.queued, func(other *Request[K, T]) bool { return other == r })
		b.weight -= r.weight
		r.phase, r.err = Done, err
		close(r.answered)
		return
	case Taken:
		r.phase = Done
	case Sent:
		r.abandoned, err = true, errs.Unknown(err)
	}
	b.left = true
	r.answer(err)
}

func (r *Request[K, T]) answer(err error) {
	r.err = err
	close(r.answered)
	r.batch.waiting--
	r.batch.cancelIfDeserted()
}

// Send notes that r may take effect from now on. If it reports false, r is done and must not be sent.
func (r *Request[K, T]) Send() bool {
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	return r.send()
}

func (r *Request[K, T]) send() bool {
	if r.phase == Taken && r.ctx.Err() != nil { // its caller has yet to notice
		r.leave()
	}
	if r.phase == Done {
		return false
	}
	r.move(Taken, Sent)
	return true
}

// Recall notes that r has had no effect after all, so that its caller can again
// leave with a definite answer. If the caller has left already, r is done.
func (r *Request[K, T]) Recall() {
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	if r.abandoned {
		r.phase = Done
	} else if r.phase == Sent {
		r.phase = Taken
	}
}

// Finish gives r its result, unless it is done already.
func (r *Request[K, T]) Finish(err error) { r.finish(err, err) }

func (r *Request[K, T]) finish(unsent, sent error) {
	r.group.mu.Lock()
	late := r.phase == Sent && r.abandoned
	switch {
	case r.phase == Done || late:
	case r.phase == Sent:
		r.answer(sent)
	default:
		r.move(Taken, Done)
		r.answer(unsent)
	}
	r.phase = Done
	r.group.mu.Unlock()
	if late && r.group.Undo != nil {
		r.group.Undo(r.Value, sent)
	}
}
