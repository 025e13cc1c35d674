package rowlatch

import (
	"context"

	"github.com/rowlatch/rowlatch/internal/apply"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// Table describes one of your tables. Declare it once, with field names, and
// share it. Names are taken exactly as written: a dot or a quote is part of the
// name, and on PostgreSQL case matters.
type Table struct {
	// Schema is the PostgreSQL schema or MySQL database. Empty means the
	// connection's default.
	Schema string
	Name   string
	// Key lists the columns of a primary or unique key. The default is "id".
	// A key that finds several rows is an error, and nothing is written.
	Key []string
	// Version is an optional integer column. Every update through rowlatch adds 1,
	// so that mechanisms mix safely. NULL counts as 0. See also [Table.Insert].
	Version string
	// Token is an optional integer column for package fencedwrite. NULL counts as 0.
	Token string
	// Scope holds optional conditions, such as IsNull("deleted_at"). A row that
	// fails one counts as missing.
	Scope []Clause
}

// Key is the value of a composite key, in the order of [Table.Key].
type Key []any

// Update changes the row with the given key, in one statement, if every guard
// passes. The key is one value or a [Key], and no part of it may be nil or empty.
//
// If the write is refused, Update reads the guards' columns to say why. When
// several refuse, it reports the first of [ErrLockLost], [ErrNotFound],
// fencedwrite.ErrStaleToken, statemachine.ErrTransition, optimistic.ErrConflict
// and [ErrCondition]. A change that would repeat a unique key is an [ExistsError].
//
// Outside a transaction, a deadlock or a serialization failure is retried. If
// ctx ends or the connection fails while the statement is under way, the error
// matches [ErrUnknownOutcome].
func (t Table) Update(ctx context.Context, db *DB, key any, clauses ...Clause) error {
	return apply.Do(ctx, db.handle(), t.update(db.handle(), key, clauses), "update")
}

// Upsert is [Table.Update] for a row that is made first if it is missing, such as a counter
// for each user. The guards and the changes then apply to the new row, and a refusal leaves none.
//
// A new row has the key, the [Initial] values, the values that an [Equal] in the scope requires,
// and the table's defaults. A column that has none of those starts at 0 if [Add] changes it,
// and at what [Set] gives it if it cannot be NULL. If the key belongs to a row outside
// the scope, or another unique key is taken, the error is [ErrExists].
//
// With a unique index on the key, simultaneous first uses do not deadlock, except on MySQL when one that others
// are waiting for is rolled back. Outside a transaction that is retried, and in
// one the error is reported by [IsRetryable].
func (t Table) Upsert(ctx context.Context, db *DB, key any, clauses ...Clause) error {
	return apply.Do(ctx, db.handle(), t.upsert(db.handle(), key, clauses), "upsert")
}

// Delete removes the row with the given key if every guard passes. It reports
// errors as [Table.Update] does.
func (t Table) Delete(ctx context.Context, db *DB, key any, clauses ...Clause) error {
	return apply.Do(ctx, db.handle(), t.delete(db.handle(), key, clauses), "delete")
}

// Insert adds a row with the columns that [Set] gives. It also takes
// [Returning], a fencing token and a lease's guard.
//
// The row starts at version 1 if the server generates its key and never reuses
// it. Otherwise it starts at a random version below 2^30, so that a version read
// from a deleted row does not match its successor's. A Set overrides either.
//
// A duplicate in any unique key is an [ExistsError] that names the key, and leaves the
// caller's transaction usable. On MySQL, Returning needs a unique key that the clauses
// set, that is AUTO_INCREMENT, or that has an expression as its default.
func (t Table) Insert(ctx context.Context, db *DB, clauses ...Clause) error {
	return apply.Do(ctx, db.handle(), t.insert(db.handle(), nil, clauses), "insert")
}

// UpdateAll changes, in one statement, the rows that pass every guard, and
// returns how many. It needs a condition besides [Table.Scope], and takes
// [Limit], [OrderBy] and [ReturningKeys]. To match no row is not an error, unless
// a lease's guard is the reason.
//
// On a table without a version column, MySQL does not count a row that already
// had the new values, unless the DSN has clientFoundRows=true.
func (t Table) UpdateAll(ctx context.Context, db *DB, clauses ...Clause) (int64, error) {
	p := write.Plan(db.handle(), t, "UpdateAll", stmt.UpdateAllClauses, clauses)
	return write.UpdateAll(p).Count(ctx, db.handle(), "update_all")
}
