package migrations

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

var errAnotherInstance = errors.New("another instance is changing the table")

// persist calls try until it no longer meets another session's lock, or ctx ends.
func persist(ctx context.Context, h *conn.Handle, try func() error) error {
	var waited error
	for n := 1; ; n++ {
		err := try()
		switch {
		case gaveUp(err) || conn.IsRetryable(err) || errors.Is(err, errAnotherInstance) || abortedByPeer(ctx, h, err, n):
			waited = err
		case err == nil || waited == nil || ctx.Err() == nil:
			return err
		case errors.Is(err, errs.ErrUnknownOutcome):
			return fmt.Errorf("gave up waiting for a lock: %w (%w)", err, waited)
		}
		if stop := conn.Sleep(ctx, conn.Backoff(n, 10*time.Millisecond, time.Second)); stop != nil {
			return fmt.Errorf("gave up waiting for a lock: %w (%w)", stop, waited)
		}
	}
}

// gaveUp reports whether a statement has run out of time to wait for a lock. A tablet says that by ending it.
func gaveUp(err error) bool {
	return dialect.LockTimeout.Has(err) || dialect.TimeLimit.Has(err) && dialect.IsTabletLost(err)
}

// abortedByPeer reports whether DDL on another node of a cluster may have interrupted a
// statement of try n. Whatever became of it, the next try looks at the database afresh.
//
// While nodes alter one table, an answer can also arrive that the driver cannot parse. That
// error has no code to know it by, so any such error gets a few more tries.
func abortedByPeer(ctx context.Context, h *conn.Handle, err error, n int) bool {
	const tries = 4
	garbled := err != nil && dialect.CodeOf(err) == dialect.Code{} && !dialect.IsUnfit(err) && n < tries && ctx.Err() == nil
	if !dialect.Interrupted.Has(err) && !garbled {
		return false
	}
	server, err := h.Server(ctx)
	return err == nil && server.MultiPrimary
}

func run(ctx context.Context, h *conn.Handle, statements ...string) error {
	for _, s := range statements {
		if _, err := h.Write(ctx, stmt.Text(s), nil); err != nil {
			return err
		}
	}
	return nil
}

// lockKey is the advisory lock that an instance holds while it changes a table.
func lockKey(table string) int64 {
	sum := sha256.Sum256([]byte("rowlatch.migrations\x00" + table))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}
