package fencedwrite

import (
	"fmt"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// ErrStaleToken means that the row has seen a later token or, for [Once], the
// same one. Trying again with that token cannot succeed. See [StaleTokenError].
var ErrStaleToken = errs.Sentinel(errs.Token, "rowlatch: stale fencing token")

// StaleTokenError is the detail of [ErrStaleToken].
type StaleTokenError struct {
	Row rowlatch.RowID
	// Token is the token that was refused.
	Token int64
	// Found is the row's token just after the refusal. It equals Token if [Once]
	// refused a repeat.
	Found int64
}

func (e *StaleTokenError) Error() string {
	if e.Found == e.Token {
		return fmt.Sprintf("rowlatch: %v: token %d has already been used", e.Row, e.Token)
	}
	return fmt.Sprintf("rowlatch: %v: token %d is stale, the row has seen %d", e.Row, e.Token, e.Found)
}

// Unwrap returns [ErrStaleToken].
func (e *StaleTokenError) Unwrap() error { return ErrStaleToken }
