package conn

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// NotSent marks the error of a statement that cannot have taken effect.
func NotSent(err error) error { return notSent{err} }

type notSent struct{ error }

func (e notSent) Unwrap() error { return e.error }

// IsRetryable reports whether err is a deadlock or a serialization failure:
// nothing was written, and the whole transaction can run again.
func IsRetryable(err error) bool {
	return err != nil && !errs.IsUnknown(err) && (dialect.Conflict.Has(err) || errs.Has[outdated](err))
}

// Outdated marks an error that has cost its transaction, and that the next one may not meet
// because the table will have been looked at again. It is retried like a deadlock.
func Outdated(err error) error { return outdated{err} }

// Waited is [Outdated] for a transaction whose snapshot is too old only because it has waited for a lock.
func Waited(err error) error { return outdated{waited{err}} }

type waited struct{ error }

func (e waited) Unwrap() error { return e.error }

type outdated struct{ error }

func (e outdated) Unwrap() error { return e.error }

// unanswered reports whether a statement that failed with err may have taken effect.
func unanswered(err error) bool {
	return !errs.Has[notSent](err) && (!dialect.IsRefusal(err) || dialect.IsTabletLost(err)) && !dialect.IsCrossShard(err) && !dialect.IsUnroutable(err)
}

// cancelledLate reports whether a request to cancel may have reached a statement after its commit.
// The server stops its own timer before it commits, so the error of that one is definite.
func cancelledLate(ctx context.Context, err error) bool {
	return dialect.Cancelled.Has(err) && !errs.Has[notSent](err) &&
		(ctx.Err() != nil || !strings.Contains(dialect.ServerText(err), "statement timeout"))
}

// Cancelled returns the error of a context that has ended, matching both
// ctx.Err and its cause, such as a lost lock. A cause that is the outcome of
// another statement, as in an errgroup, is kept only as text: it would be taken
// for the outcome of this one.
func Cancelled(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	switch {
	case isOutcome(cause):
		return fmt.Errorf("%w: %s", err, cause.Error())
	case errors.Is(cause, err):
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// isOutcome reports whether err says what became of a statement. A lock that
// was lost or not granted says what became of the lock.
func isOutcome(err error) bool {
	kind := errs.KindOf(err)
	return kind != 0 && kind != errs.LockLost && kind != errs.Locked ||
		errs.Has[notSent](err) || dialect.CodeOf(err) != dialect.Code{} || errs.IsUnknown(err)
}

// timerLag bounds the wait for the timer of a context whose deadline has passed.
const timerLag = time.Second

// ended reports whether ctx has ended. A dialler goes by the deadline itself, and can fail
// before the context's timer has fired, so this waits for a timer that is due.
func ended(ctx context.Context) bool {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && ctx.Done() != nil && !time.Now().Before(deadline) {
		_ = Sleep(ctx, timerLag) // its error is ctx's own
	}
	return ctx.Err() != nil
}

// WithEnd returns err, made to match the error and the cause of ctx if that has ended.
func WithEnd(ctx context.Context, err error) error {
	if err == nil || !ended(ctx) || errors.Is(err, ctx.Err()) && errors.Is(err, context.Cause(ctx)) {
		return err
	}
	return fmt.Errorf("%w (%w)", err, Cancelled(ctx))
}

// annotate adds to a driver's error what the driver leaves out.
func annotate(ctx context.Context, err error) error {
	switch {
	case ended(ctx):
		return WithEnd(ctx, err)
	case dialect.Unloggable.Has(err):
		return fmt.Errorf("%w (%w)", err, dialect.Unfit("with binlog_format=STATEMENT, write at REPEATABLE READ or above"))
	case dialect.Unreplicable.Has(err):
		return fmt.Errorf("%w (%w)", err, dialect.Unfit("a replication group needs InnoDB tables with primary keys, "+
			"and with several primaries takes neither SERIALIZABLE nor a foreign key that cascades"))
	case dialect.PreparedElsewhere.Has(err):
		return fmt.Errorf("%w (behind a transaction pooler, add default_query_exec_mode=cache_describe to the DSN)", err)
	}
	return explainGateway(err)
}
