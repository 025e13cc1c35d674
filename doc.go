// Package rowlatch is concurrency control that needs no lock server: the
// PostgreSQL, MySQL or SQLite database that holds the data decides every race.
//
// A lock only lowers contention. What keeps data right is a condition in the
// write, so every mechanism here ends in one statement,
//
//	UPDATE t SET <changes> WHERE <key> AND <guards>
//
// and a refused write says which guard refused, and why.
//
// # Connecting
//
// Package pgxdb wraps pgx, and package sqldb wraps database/sql. Both return a
// [DB], which every other package takes.
//
//	db := pgxdb.Wrap(pool)
//	db := sqldb.Wrap(sqlDB, rowlatch.MySQL)
//
// # Guarded writes
//
// Describe a table once as a [Table], and write to it with clauses:
//
//	var accounts = rowlatch.Table{Name: "accounts", Version: "version"}
//
//	err := accounts.Update(ctx, db, id,
//		rowlatch.Add("balance", -30), rowlatch.AtLeast("balance", 30))
//	if errors.Is(err, rowlatch.ErrCondition) { /* not enough money */ }
//
// There are no raw SQL fragments. For anything that clauses cannot say, run the
// guarded write and your own SQL in one transaction.
//
// # Several writes
//
// [Apply] stores declared writes together or not at all. On the handle that [DB.Grouped]
// returns, simultaneous callers also share commits, which is what makes a hot row fast:
//
//	err := rowlatch.Apply(ctx, db.Grouped(),
//		products.UpdateOp(sku, rowlatch.Add("stock", -1), rowlatch.AtLeast("stock", 1)),
//		orders.InsertOp(rowlatch.Set("id", id), rowlatch.Set("sku", sku)))
//
// [InTx] runs a function in a transaction, and again after a deadlock or a
// serialization failure. Code that holds only the pool, such as a repository, joins that
// transaction through [Current]. [AfterCommit] defers an effect that may be lost, such as
// waking a worker. An event that must not be lost belongs in a table that the transaction writes.
//
// Every error means that nothing was written, except [ErrUnknownOutcome].
//
// # Choosing a mechanism
//
// Take the first that solves your problem:
//
//   - A client repeats an HTTP request, or asks too often: package rowlatchhttp.
//   - The same message or row arrives twice: package idempotency, or [Table.Insert].
//   - Stock, a balance or a quota must not cross a bound: [Add] with [AtLeast].
//   - Several such writes belong together: [Apply], and [Table.Upsert] for a row that may be missing.
//   - A status may only move along legal edges: package statemachine.
//   - Read, compute in Go, write back: package optimistic.
//   - Your code reads several rows before it changes them, or workers share rows: package pessimistic,
//     or Lock and Next of an optimistic.Store, which also return the rows.
//   - One process at a time, freed the moment it dies: package advisory.
//   - The same with a TTL, through any pooler, and safe when the holder stalls:
//     packages lease and fencedwrite.
//   - A job once for each tick, on any number of instances: Once and Every in package lease.
//   - Only so often, or not again for a while: package ratelimit.
//
// Package migrations adds the columns and tables that these need.
package rowlatch
