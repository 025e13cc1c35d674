package idempotency

import (
	"errors"
	"slices"
)

// Refuse is for the function of [Do] to return when its answer is no, and repeats are to get that answer too:
//
//	return idempotency.Refuse(Receipt{Declined: "sold out"})
//
// Do then undoes the function's writes, drops what it gave to [rowlatch.AfterCommit], and stores
// result. It returns result with a nil error, as it does to every repeat. The error from Refuse may
// be wrapped on its way out. If it is joined with another, the call fails and nothing is stored.
func Refuse[T any](result T) (T, error) { return result, &refusal[T]{result} }

type refusal[T any] struct{ result T }

func (*refusal[T]) Error() string {
	return "rowlatch: idempotency.Refuse takes effect only as the one error of Do's function, and with Do's type of result"
}

// refused returns the refusal that err is, or nil if err has any other cause.
func refused[T any](err error) *refusal[T] {
	switch e := err.(type) { //nolint:errorlint // errors.As would overlook the other causes
	case nil:
		return nil
	case *refusal[T]:
		return e
	case interface{ Unwrap() []error }:
		causes := e.Unwrap()
		if len(causes) == 0 || slices.ContainsFunc(causes[1:], func(err error) bool { return refused[T](err) == nil }) {
			return nil
		}
		return refused[T](causes[0])
	}
	return refused[T](errors.Unwrap(err))
}
