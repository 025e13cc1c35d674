package rowlatch

import (
	"fmt"
	"strings"

	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// Test for these errors with errors.Is. Every error but [ErrUnknownOutcome]
// means that the write did not happen.
var (
	// ErrNotFound means that no row within the scope has the key. See [NotFoundError].
	ErrNotFound = errs.Sentinel(errs.Missing, "rowlatch: row not found")
	// ErrExists means that an insert or an update met another row with the same unique key. See [ExistsError].
	ErrExists = errs.Sentinel(errs.Exists, "rowlatch: row already exists")
	// ErrCondition means that a condition such as [AtLeast] did not hold. See [ConditionError].
	ErrCondition = errs.Sentinel(errs.Condition, "rowlatch: condition not met")
	// ErrLocked means that another holder has the lock, and the caller would
	// not wait, or not any longer.
	ErrLocked = errs.Sentinel(errs.Locked, "rowlatch: locked")
	// ErrLockLost means that a lock or a lease can no longer be trusted. See [LockLostError].
	ErrLockLost = errs.Sentinel(errs.LockLost, "rowlatch: lock lost")

	// ErrUnknownOutcome means that a COMMIT, or a write outside a transaction,
	// was sent and not answered, so it may or may not have taken effect. It wraps
	// the cause. Nothing in rowlatch retries it: use package idempotency for
	// writes that you must be able to repeat. Test for it first: if a lost lock
	// ended the context, the error matches [ErrLockLost] too.
	ErrUnknownOutcome = errs.ErrUnknownOutcome
)

func init() {
	write.NotFound = func(row stmt.RowID) error { return &NotFoundError{RowID(row)} }
	write.Exists = func(row stmt.RowID, key shape.Key) error {
		return &ExistsError{Row: RowID(row), Index: key.Name, Columns: key.Columns}
	}
}

// RowID names the row that an error is about.
type RowID struct {
	Table   string   // with its schema, if it has one
	Columns []string // the key's columns
	Values  []any    // the key's values, as the caller gave them
}

// String returns the row as errors show it: accounts id=42.
func (r RowID) String() string { return stmt.RowID(r).String() }

// NotFoundError is the detail of [ErrNotFound].
type NotFoundError struct {
	Row RowID
}

func (e *NotFoundError) Error() string { return fmt.Sprintf("rowlatch: %v: not found", e.Row) }

// Unwrap returns [ErrNotFound].
func (e *NotFoundError) Unwrap() error { return ErrNotFound }

// ExistsError is the detail of [ErrExists]. It names the unique key that was hit, or one of
// them if there were several. What the server leaves in doubt is left empty.
//
// An update's error also has the driver's, for errors.As. On PostgreSQL it has aborted the
// caller's transaction, unless the update was an op of [Apply] or in a nested [InTx].
type ExistsError struct {
	// Row is the row that was not written, with its key if the call gave one.
	Row RowID
	// Index is the server's name for the index or the constraint. Servers name a
	// primary key, and a key that was declared without a name, in different ways.
	Index string
	// Columns lists the key's columns in its order, and is the same on every server.
	// An expression, such as lower(email), stands for the columns that it reads.
	Columns []string
}

// Error leaves out the duplicate value, which may be a secret, unless it is the row's own key.
func (e *ExistsError) Error() string {
	var key []string
	for _, column := range e.Columns {
		key = append(key, errs.ShowName(column))
	}
	text := fmt.Sprintf("rowlatch: %v: a row with the same unique key already exists", e.Row)
	if len(key) > 0 {
		text += ": " + strings.Join(key, ", ")
	}
	if e.Index != "" {
		text += " (index " + errs.ShowName(e.Index) + ")"
	}
	return text
}

// Unwrap returns [ErrExists].
func (e *ExistsError) Unwrap() error { return ErrExists }

// LockLostError is the detail of [ErrLockLost].
type LockLostError struct {
	Name  string // the lock
	Token int64  // the token that its holder had, or 0 for an advisory lock
	Cause error  // how the loss showed, or nil
}

func (e *LockLostError) Error() string {
	text := "rowlatch: lock " + errs.Show(e.Name) + " was lost"
	if e.Cause != nil {
		text += ": " + e.Cause.Error()
	}
	return text
}

// Unwrap returns [ErrLockLost]. It leaves out Cause, so that a failure of the
// lock's own statements is not taken for the outcome of the caller's.
func (e *LockLostError) Unwrap() error { return ErrLockLost }

// ConditionError is the detail of [ErrCondition].
type ConditionError struct {
	Row RowID
	// Condition is the name of the clause that refused, such as "AtLeast".
	Condition string
	// Column is the column that it tests, or empty for [Any].
	Column string
	// Expected is the value that the clause was given: a []any for [In], and nil
	// if it takes none.
	Expected any
	// Found is the column's value just after the refusal: nil, or as a rule an
	// int64, float64, bool, string, []byte or time.Time.
	Found any

	text string
}

// Error leaves out text that was tested for equality, which may be a secret.
func (e *ConditionError) Error() string {
	if e.text == "" {
		return fmt.Sprintf("rowlatch: %v: condition not met", e.Row)
	}
	return fmt.Sprintf("rowlatch: %v: %s", e.Row, e.text)
}

// Unwrap returns [ErrCondition].
func (e *ConditionError) Unwrap() error { return ErrCondition }
