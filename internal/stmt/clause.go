package stmt

import (
	"errors"
	"fmt"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// Clause is the underlying type of rowlatch.Clause. Its field is unexported so
// that users can neither build nor open one.
type Clause struct{ spec *Spec }

// AnyClause is [Clause] or rowlatch.Clause.
type AnyClause interface{ ~struct{ spec *Spec } }

// Make returns a clause that means s: rowlatch.Clause(stmt.Make(s)).
func Make(s Spec) Clause {
	s.listed = len(s.Values)
	for _, member := range s.Of {
		s.listed = min(s.listed+member.listed, MaxValues+1)
		s.depth, s.size = max(s.depth, member.depth+1), s.size+member.size+1
	}
	switch {
	case s.depth > MaxDepth:
		s.Of, s.Err = nil, errDepth
	case s.size > MaxArgs:
		s.Of, s.Err, s.size = nil, errSize, MaxArgs+1
	}
	return Clause{&s}
}

// MaxDepth is how deep conditions and sums may be nested.
const MaxDepth = 200

var (
	errDepth = fmt.Errorf("it is nested more than %d deep", MaxDepth)
	errSize  = fmt.Errorf("it has more than %d parts", MaxArgs)
)

var zeroClause = &Spec{Name: "Clause", Err: errors.New("the zero value is not a clause")}

// Open returns what c means. Clauses are shared, so the result is read-only.
func Open[C AnyClause](c C) *Spec {
	if s := Clause(c).spec; s != nil {
		return s
	}
	return zeroClause
}

// OpenAll opens each of clauses.
func OpenAll[C AnyClause](clauses []C) []*Spec {
	specs := make([]*Spec, len(clauses))
	for i, c := range clauses {
		specs[i] = Open(c)
	}
	return specs
}

// Kind is the part that a clause plays. Kinds are bits, so that an operation
// can say which it accepts.
type Kind uint16

// The kinds of clause.
const (
	KindSet       Kind = 1 << iota // Column = Value
	KindAdd                        // Column grows by Value
	KindGuard                      // a test of the row, which explains itself with Refuse
	KindStamp                      // a guard that also sets Column to Value
	KindExternal                   // a test that does not depend on the row
	KindScope                      // the guards in Of narrow the table
	KindReturning                  // Column is scanned into Value after the write
	KindOrder                      // sorts by Column
	KindLimit                      // Value is the most rows, an int
	KindOption                     // Value means something to one package
	KindInitial                    // Column = Value in a row that an upsert makes
	KindKeys                       // Value makes what collects the keys of the changed rows: see write.Keys
)

// The kinds of clause that operations accept.
const (
	Changes = KindSet | KindAdd | KindStamp
	Tests   = KindGuard | KindExternal | KindScope // any statement on existing rows takes these

	UpdateClauses    = Changes | Tests | KindReturning
	UpsertClauses    = UpdateClauses | KindInitial
	UpdateAllClauses = Changes | Tests | KindOrder | KindLimit | KindKeys
	DeleteClauses    = KindStamp | Tests | KindReturning
	InsertClauses    = KindSet | KindStamp | KindExternal | KindReturning
)

// Op is a guard's comparison.
type Op uint8

// The comparisons.
const (
	Equal Op = iota + 1
	NotEqual
	Less
	Greater
	AtLeast
	AtMost
	IsNull
	NotNull
	In  // Column is among Values
	Any // one of Of passes
)

// Role names a column through the table. NULL in such a column counts as 0.
type Role uint8

// The roles. The zero Role means that the clause names its own column.
const (
	RoleVersion Role = iota + 1
	RoleToken
)

// Spec is the meaning of a clause.
type Spec struct {
	Name string // the constructor, for messages: "AtLeast", "optimistic.Version"
	Err  error  // the constructor was given bad arguments

	Kind Kind
	Op   Op
	Role Role
	Rank errs.Kind // of its refusal, which decides between guards that both refuse
	Desc bool
	// Listed has a KindReturning read a PostgreSQL array as JSON: see [Builder.Selected].
	Listed bool
	// Public is set for a KindReturning whose destination is a user's.
	Public bool

	Column string
	Value  any // a bound value, or an [Expr]
	Values []any
	Of     []*Spec

	depth, size int   // of the tree under Of
	listed      int   // the Values in it, and its own
	original    *Spec // see [Plan.Detach]

	// Refuse returns the error for a guard or stamp that did not pass.
	Refuse   func(Refusal) error
	External External
}

// Refusal is what a guard found when it did not pass.
type Refusal struct {
	Row    RowID
	Guard  *Spec
	Column string // empty for Any
	Found  any    // the column's value, see [Plain]; an int64 if the guard has a Role
}

// External is a guard on something other than the row, such as a lease. Once
// it has failed it must never pass again.
type External interface {
	// Ready is called before each statement, and an error stops the statement.
	Ready() error
	// Condition writes a boolean expression that names no column of the
	// guarded table. It is also evaluated alone, in a SELECT with no FROM.
	Condition(b *Builder)
	// Refuse returns the error for a condition that was false.
	Refuse() error
}
