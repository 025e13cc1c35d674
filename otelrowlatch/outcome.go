package otelrowlatch

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// Attributes of spans and metrics. Each has a small set of values.
const (
	operationKey = attribute.Key("rowlatch.operation")
	tableKey     = attribute.Key("db.collection.name")
	outcomeKey   = attribute.Key("rowlatch.outcome")
	guardKey     = attribute.Key("rowlatch.guard")
	errorTypeKey = attribute.Key("error.type")
)

// Attributes of spans alone.
const (
	lockKey      = attribute.Key("rowlatch.lock")
	attemptsKey  = attribute.Key("rowlatch.attempts")
	conflictsKey = attribute.Key("rowlatch.conflicts")
	groupKey     = attribute.Key("rowlatch.group.size")
	waitKey      = attribute.Key("rowlatch.wait")
)

// outcome is a value of [outcomeKey].
type outcome string

const (
	succeeded outcome = "ok"
	refused   outcome = "refused"
	canceled  outcome = "canceled"
	lost      outcome = "lost"
	unknown   outcome = "unknown"
	failed    outcome = "error"
)

func isHold(op rowlatch.Operation) bool { return strings.HasSuffix(op.Name, ".hold") }

func isWait(op rowlatch.Operation) bool { return strings.Contains(op.Name, ".lock") }

// classify returns how an operation ended, and its error.type if that is a failure.
func classify(op rowlatch.Operation, out rowlatch.Outcome) (_ outcome, errorType string) {
	loss, isLoss := errors.AsType[*rowlatch.LockLostError](out.Err)
	switch {
	case out.Err == nil && out.Guard == "":
		return succeeded, ""
	case errors.Is(out.Err, rowlatch.ErrUnknownOutcome):
		return unknown, "unknown_outcome"
	case errors.Is(out.Err, errs.ErrClosed), isHold(op) && isLoss && errors.Is(loss.Cause, errs.ErrClosed):
		return canceled, "" // a shutdown should wake nobody
	case isHold(op) && errors.Is(out.Err, rowlatch.ErrLockLost):
		return lost, "lock_lost"
	case out.Guard != "":
		return refused, ""
	case errors.Is(out.Err, context.Canceled):
		return canceled, ""
	}
	return failed, typeOf(out.Err)
}

// typeOf never uses err's text, which may hold a key.
func typeOf(err error) string {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	case errors.Is(err, errs.ErrPanicked):
		return "panic"
	case errors.Is(err, errors.ErrUnsupported):
		return "unsupported"
	}
	return cmp.Or(dialect.CodeOf(err).String(), "_OTHER")
}
