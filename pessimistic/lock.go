package pessimistic

import (
	"context"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/rowlock"
	"github.com/rowlatch/rowlatch/internal/write"
)

// Lock locks the rows with the given keys until tx ends, waiting for other
// transactions if it must. K is the key's type, or [rowlatch.Key] for a
// composite key. keys may be in any order, repeat or be empty. The limit is 1,000.
//
// Rows are locked in key order, so calls on one table never deadlock with each
// other. The lock is the weakest that protects an update: on PostgreSQL others
// can still insert rows that refer to a locked one.
//
// clauses are [NoWait], [Timeout], [Shared], a [rowlatch.Scope], and guards,
// which every row must pass once it is locked. A fencing token is tested and
// not stored. A missing row is [rowlatch.ErrNotFound], and refusals rank as in
// [rowlatch.Table.Update]. After a refusal, or [rowlatch.ErrLocked] from NoWait
// or Timeout, tx is still usable, and may hold some of the rows until it ends.
//
// If the transaction's snapshot hides what the last holder wrote, [rowlatch.InTx]
// runs its function again, and in a wrapped transaction Lock returns an error that
// [rowlatch.IsRetryable] reports. To lock before the first read avoids that on MySQL.
func Lock[K any](ctx context.Context, tx *rowlatch.DB, table rowlatch.Table, keys []K, clauses ...rowlatch.Clause) error {
	h := (*conn.Handle)(tx)
	const op = "pessimistic.Lock"
	_, err := rowlock.Lock(ctx, rowlock.Request{Op: op, Event: "pessimistic.lock", Tx: h, Plan: write.Plan(h, table, op, rowlock.LockClauses, clauses)}, keys)
	return err
}
