// Package otelrowlatch reports rowlatch's operations to OpenTelemetry.
//
//	db = db.Observe(otelrowlatch.New())
//
// Transactions and lockers made from that handle report too. [New] uses the
// global providers unless it is given [WithTracerProvider] or [WithMeterProvider].
//
// # Spans
//
// Each operation is a span, such as "rowlatch.update accounts". A lock has two:
// "rowlatch.lease.lock" for the wait, and "rowlatch.lease.hold", which is the
// parent of the work done under it. A guard that refuses a write has done its
// job, so a refusal is an attribute and not an error.
//
// # Metrics
//
//	rowlatch.operations           operations that ended, by outcome
//	rowlatch.operation.duration   how long each took
//	rowlatch.operation.attempts   how many tries each needed
//	rowlatch.conflicts            tries that lost a race
//	rowlatch.group.size           how many calls shared each one's commit
//	rowlatch.wait.duration        time spent queueing or waiting for a lock
//	rowlatch.lock.hold.duration   how long each lock was held
//	rowlatch.locks.held           locks held now
//	rowlatch.locks.lost           locks lost while held
//
// No metric carries a key, a lock's name or the text of an error.
// docs/telemetry.md lists the attributes and suggests alerts.
package otelrowlatch
