package applytest_test

import (
	"context"
	"errors"
	"reflect"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/statemachine"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// A call is one use of rowlatch, on the handle that it is given.
type call func(ctx context.Context, db *rowlatch.DB) error

func apply(ops ...rowlatch.Op) call {
	return func(ctx context.Context, db *rowlatch.DB) error { return rowlatch.Apply(ctx, db, ops...) }
}

func update(table rowlatch.Table, key any, clauses ...rowlatch.Clause) call {
	return func(ctx context.Context, db *rowlatch.DB) error { return table.Update(ctx, db, key, clauses...) }
}

func upsert(table rowlatch.Table, key any, clauses ...rowlatch.Clause) call {
	return func(ctx context.Context, db *rowlatch.DB) error { return table.Upsert(ctx, db, key, clauses...) }
}

func insert(table rowlatch.Table, clauses ...rowlatch.Clause) call {
	return func(ctx context.Context, db *rowlatch.DB) error { return table.Insert(ctx, db, clauses...) }
}

func remove(table rowlatch.Table, key any, clauses ...rowlatch.Clause) call {
	return func(ctx context.Context, db *rowlatch.DB) error { return table.Delete(ctx, db, key, clauses...) }
}

// times returns what each makes of the numbers below n.
func times[T any](n int, each func(i int64) T) []T {
	all := make([]T, n)
	for i := range all {
		all[i] = each(int64(i))
	}
	return all
}

func errOf[T any](_ T, err error) error { return err }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

// wantRefusal requires that the op at index refused, for the given reason.
func wantRefusal(t *testing.T, err error, index int, want error) {
	t.Helper()
	if op, ok := errors.AsType[*rowlatch.OpError](err); !ok || op.Index != index || !errors.Is(op.Err, want) || !errors.Is(err, want) {
		t.Errorf("got error %v, want an OpError for op %d with %v", err, index, want)
	}
}

// isFailure reports whether err promises that nothing was written, and is no verdict on a row.
func isFailure(err error) bool {
	for _, other := range []error{
		nil, rowlatch.ErrNotFound, rowlatch.ErrCondition, rowlatch.ErrExists, optimistic.ErrConflict, statemachine.ErrTransition,
		rowlatch.ErrUnknownOutcome, context.Canceled, context.DeadlineExceeded,
	} {
		if errors.Is(err, other) {
			return false
		}
	}
	return !rowlatch.IsRetryable(err)
}

func wantFailure(t *testing.T, err error) {
	t.Helper()
	if !isFailure(err) {
		t.Errorf("got error %v, want a failure that is no verdict on a row", err)
	}
}
