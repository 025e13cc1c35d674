package migrations

import (
	"context"
	"errors"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// The context ends during a change that had to wait for its turn.
func TestGivingUpKeepsAnUnknownOutcome(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	tries := 0
	err := persist(ctx, nil, func() error {
		if tries++; tries == 1 {
			return errAnotherInstance
		}
		cancel()
		return errs.Unknown(ctx.Err())
	})
	for _, want := range []error{rowlatch.ErrUnknownOutcome, context.Canceled, errAnotherInstance} {
		if !errors.Is(err, want) {
			t.Errorf("got %v, want it to match %v", err, want)
		}
	}
}
