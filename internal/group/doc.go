// Package group is the batching engine. The requests that are waiting at one
// moment share a statement, as in a group commit. Nothing waits to fill a batch.
//
// A caller submits a request under a key, and it joins that key's open batch. The
// caller that opens a batch sees to it that somebody runs it. That runner first
// gets what it needs, such as a connection, and only then takes the batch. So
// batches grow with the load.
//
// # Phases
//
//	Queued ──Take──▶ Taken ──Send──▶ Sent ──Finish──▶ Done
//	                   ▲               │
//	                   └────Recall─────┘
//
// A request can also be finished, or left by its caller, in any earlier phase.
//
// # Cancellation
//
//  1. A request whose context ends before it is sent did not happen. Its caller
//     gets the context's error, and Send refuses it.
//  2. A request whose context ends after that is abandoned. Its caller gets an
//     unknown outcome at once, and the real one goes to [Group.Undo].
//  3. No caller's context reaches the driver. A statement runs under
//     [Batch.Context], which ends when its callers have all gone.
//  4. A request that keeps its batch from succeeding is ejected. It did not
//     happen, and its caller runs it alone.
package group
