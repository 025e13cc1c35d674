package dialect_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/rowlatch/rowlatch/internal/dialect"
)

// pqError has the fields and methods of lib/pq's.
type pqError struct{ Schema, Table, Constraint, Detail string }

func (*pqError) Error() string    { return "pq: duplicate key" }
func (*pqError) SQLState() string { return "23505" }

func TestViolationIsReadFromAnyPlaceInTheTree(t *testing.T) {
	err := fmt.Errorf("insert: %w", errors.Join(errors.New("first"), &pqError{"s", "t", "c", "d"}))
	want := dialect.Violation{Text: "pq: duplicate key", Schema: "s", Table: "t", Constraint: "c", Detail: "d"}
	if got := dialect.ViolationOf(err); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
