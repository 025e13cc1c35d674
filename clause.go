package rowlatch

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/rowlatch/rowlatch/internal/limit"
	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// A Clause is part of a statement: a change, a guard or an option. Clauses from
// any rowlatch package combine in any order, and each sees the row as it was
// before the write. A clause can be kept and shared. Bad arguments are reported
// by the call that it is passed to, before any SQL is sent.
//
// Values are always bound and names always quoted. A value is anything that the
// driver accepts, or an [Expr].
type Clause stmt.Clause

func clause(s stmt.Spec) Clause { return Clause(stmt.Make(s)) }

// Set stores value in column. A nil value stores NULL. A value that the
// column cannot hold is an error.
func Set(column string, value any) Clause {
	return clause(stmt.Spec{Name: "Set", Kind: stmt.KindSet, Column: column, Value: operand(value)})
}

// Add adds delta, which may be negative, to a numeric column. NULL counts as 0,
// in that column and in a [Col] within delta. The server does the sum, so
// concurrent calls lose nothing.
//
// Give an exact fraction as a decimal type or a string. A fraction for an integer
// column is an error.
func Add(column string, delta any) Clause {
	return clause(stmt.Spec{Name: "Add", Kind: stmt.KindAdd, Column: column, Value: operand(delta)})
}

// Initial gives column a value in the row that [Table.Upsert] makes if there is none.
// It does nothing to a row that exists.
func Initial(column string, value any) Clause {
	return clause(stmt.Spec{Name: "Initial", Kind: stmt.KindInitial, Column: column, Value: operand(value)})
}

// Returning stores in dest the value that column has after an update or an
// insert, or had before a delete. dest is meaningful only if the call succeeds.
// On MySQL, which has no RETURNING, the write then takes a transaction.
//
// If the value does not fit dest, the call fails. Where the write had already
// committed, that failure matches [ErrUnknownOutcome].
func Returning[T any](column string, dest *T) Clause {
	return clause(stmt.Spec{Name: "Returning", Kind: stmt.KindReturning, Column: column, Value: dest, Public: true, Err: checkDestination[T](dest == nil)})
}

// ReturningKeys stores in dest the keys of the rows that [Table.UpdateAll] or a state machine's TransitionAll
// has changed: one for each row that it counts, in no particular order. It replaces what dest held, and
// only if the call succeeds. K is a type that the driver can scan the key into, or [Key] for a composite key.
//
// On MySQL, which has no RETURNING, the call then locks the rows and updates them by key, in a transaction.
// It counts a row that already had the new values, as the other servers do.
//
// If a key is NULL or does not fit K, the call fails and changes nothing.
func ReturningKeys[K any](dest *[]K) Clause {
	collect := func() rowkey.Report { return &rowkey.List[K, Key]{Dest: dest} }
	return clause(stmt.Spec{Name: "ReturningKeys", Kind: stmt.KindKeys, Value: collect, Err: checkDestination[K](dest == nil)})
}

func checkDestination[T any](isNil bool) error {
	switch {
	case isNil:
		return errors.New("the destination is nil")
	case limit.Endless(reflect.TypeFor[T]()):
		return errors.New("the destination is a pointer to itself")
	}
	return nil
}

// Scope narrows the table for one call, to a tenant for instance. A row that
// fails one of the conditions counts as missing, and the error tells nothing
// about it.
func Scope(conditions ...Clause) Clause {
	return clause(stmt.Spec{Name: "Scope", Kind: stmt.KindScope, Of: stmt.OpenAll(conditions)})
}

// Limit makes [Table.UpdateAll] change at most n rows. n must be positive.
func Limit(n int) Clause {
	s := stmt.Spec{Name: "Limit", Kind: stmt.KindLimit, Value: n}
	if n < 1 {
		s.Err = fmt.Errorf("%d is not positive", n)
	}
	return clause(s)
}

// OrderBy takes rows in ascending order of column, which decides those within a
// [Limit]. Further OrderBy and [OrderByDesc] clauses break ties.
func OrderBy(column string) Clause {
	return clause(stmt.Spec{Name: "OrderBy", Kind: stmt.KindOrder, Column: column})
}

// OrderByDesc is [OrderBy] in descending order.
func OrderByDesc(column string) Clause {
	return clause(stmt.Spec{Name: "OrderByDesc", Kind: stmt.KindOrder, Column: column, Desc: true})
}

// An Expr is a value that the server computes. It can stand for the value in
// [Set], [Add] and the conditions.
type Expr stmt.Expr

// Now is the time by the database's clock at the start of the statement. On
// MySQL the call is refused unless the session's time zone is the DSN's loc.
func Now() Expr { return Expr(stmt.Now()) }

// Col is the value that a column of the same row had before the write.
func Col(column string) Expr { return Expr(stmt.Col(column)) }

// Plus adds a number or another Expr to a number, or a time.Duration to a time.
// The term may be negative.
func (e Expr) Plus(term any) Expr { return Expr(stmt.Expr(e).Plus(operand(term))) }

func operand(v any) any {
	if e, ok := v.(Expr); ok {
		return stmt.Expr(e)
	}
	return v
}
