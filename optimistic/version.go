package optimistic

import (
	"fmt"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// ErrConflict means that the row was not at the expected version, and nothing
// was written. See [ConflictError].
var ErrConflict = errs.Sentinel(errs.Version, "rowlatch: version conflict")

// ConflictError is the detail of [ErrConflict].
type ConflictError struct {
	Row      rowlatch.RowID
	Expected int64
	Found    int64 // the row's version just after the refusal
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("rowlatch: %v: version is %d, expected %d", e.Row, e.Found, e.Expected)
}

// Unwrap returns [ErrConflict].
func (e *ConflictError) Unwrap() error { return ErrConflict }

// Version requires the row to be at version v, and refuses with [ErrConflict].
// The table needs a Version column, in which NULL counts as 0. Zero is a
// version like any other: it never skips the check.
func Version(v int64) rowlatch.Clause {
	return rowlatch.Clause(stmt.Make(stmt.Spec{
		Name: "optimistic.Version", Kind: stmt.KindGuard, Op: stmt.Equal,
		Role: stmt.RoleVersion, Rank: errs.Version, Value: v, Refuse: refuseVersion,
	}))
}

func refuseVersion(r stmt.Refusal) error {
	return &ConflictError{Row: rowlatch.RowID(r.Row), Expected: r.Guard.Value.(int64), Found: r.Found.(int64)}
}
