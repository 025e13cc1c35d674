package idempotency

import (
	"errors"
	"fmt"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// Limits, in bytes.
const (
	MaxScope  = 255
	MaxKey    = 255
	MaxResult = 1 << 20 // as JSON
)

// Request identifies one piece of work. Scope and Key are compared as exact
// bytes: case, accents and trailing spaces all matter.
type Request struct {
	// Scope keeps apart the keys of different tenants or operations, so that one
	// cannot replay another's result. It may be empty.
	Scope string
	// Key is the same for every repeat of the request, such as the value of an
	// Idempotency-Key header. It must not be empty.
	Key string
	// Fingerprint is what a repeat must have in common with the first request,
	// such as its body. Only its SHA-256 is stored, so it may be of any size.
	// Nil and empty are the same fingerprint.
	Fingerprint []byte
}

// Test for these errors with errors.Is. Each means that the call wrote nothing.
var (
	// ErrInvalidRequest means that a key is empty, or a key or a scope is too
	// long. In HTTP it is a 400.
	ErrInvalidRequest = errors.New("rowlatch: invalid idempotency request")
	// ErrMismatch means that the key was first used with another fingerprint. In
	// HTTP it is a 422.
	ErrMismatch = errs.Sentinel(errs.Mismatch, "rowlatch: the key was used for a different request")
	// ErrInProgress means that another call still had the key when the [Wait] ran
	// out. In HTTP it is a 409, and the client may try again.
	ErrInProgress = errs.Sentinel(errs.InProgress, "rowlatch: another call with the key is in progress")
	// ErrClaimLost means that a [Claim] is no longer held: it lapsed and was taken
	// over, or it has been completed or released.
	ErrClaimLost = errs.Sentinel(errs.Claim, "rowlatch: the claim is no longer held")
)

func (r Request) check() error {
	switch {
	case r.Key == "":
		return fmt.Errorf("%w: the key is empty", ErrInvalidRequest)
	case len(r.Key) > MaxKey:
		return fmt.Errorf("%w: the key has %d bytes, and the limit is %d", ErrInvalidRequest, len(r.Key), MaxKey)
	case len(r.Scope) > MaxScope:
		return fmt.Errorf("%w: the scope has %d bytes, and the limit is %d", ErrInvalidRequest, len(r.Scope), MaxScope)
	}
	return nil
}
