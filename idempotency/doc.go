// Package idempotency makes a repeated request take effect once, and gives
// every repeat the first result. It needs the table that migrations.Up creates.
//
// # Work in the database
//
// [Do] runs your function in a transaction that also stores the request's key
// and the function's result. They commit together or not at all, so a failure
// or a crash leaves the key free for a retry. After [rowlatch.ErrUnknownOutcome],
// call Do again with the same [Request]: it replays the result if the first call
// committed, and does the work if not. To undo the function's writes and have its answer
// replayed all the same, return [Refuse].
//
// # Work outside it
//
// A slow call to another system cannot sit in a transaction. [Begin] takes a
// [Claim] on the key, which lapses after its [TTL] if you crash. Make the call,
// then [Claim.Complete] with the result or [Claim.Release] on failure.
//
// # Duplicates
//
// A duplicate that arrives during the work waits for the result, and after the
// [Wait] fails with [ErrInProgress]. A key that comes back with another
// fingerprint is [ErrMismatch].
//
// # Housekeeping
//
// A result is kept for its [Retention], after which the key counts as new. Such
// keys are deleted in the background, unless calls have [NoPrune].
package idempotency
