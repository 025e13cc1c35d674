package statemachine

import (
	"errors"
	"slices"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

const inName = "statemachine.In"

// In requires the row to be in one of states, and refuses with [ErrTransition].
// It guards any write, and selects rows for UpdateAll and pessimistic.Next. In
// a transition it narrows the legal sources, and never widens them.
func (m *Machine[S]) In(states ...S) rowlatch.Clause {
	err := m.known(states...)
	if err == nil && len(states) == 0 {
		err = errors.New("no state given")
	}
	if err != nil {
		return rowlatch.Clause(stmt.Make(stmt.Spec{Name: inName, Kind: stmt.KindGuard, Err: err}))
	}
	return m.guard(slices.Clone(states), nil)
}

// guard requires one of allowed, for a move to target if that is not nil.
func (m *Machine[S]) guard(allowed []S, target *S) rowlatch.Clause {
	values := make([]any, len(allowed))
	for i, s := range allowed {
		values[i] = m.stored[s]
	}
	return rowlatch.Clause(stmt.Make(stmt.Spec{
		Name: inName, Kind: stmt.KindGuard, Rank: errs.Status, Op: stmt.In, Column: m.column, Values: values,
		Refuse: func(r stmt.Refusal) error {
			err := &TransitionError[S]{
				Row: rowlatch.RowID(r.Row), Column: m.column, Allowed: slices.Clone(allowed), stored: r.Found, target: target,
			}
			err.Found, err.Valid = m.decode(r.Found)
			err.already = err.Valid && target != nil && err.Found == *target
			return err
		},
	}))
}

// narrow returns the sources of to that every In among clauses allows, and the
// other clauses. One guard then stands for them all, so that a refusal lists
// the states that would really have passed.
func (m *Machine[S]) narrow(to S, clauses []rowlatch.Clause) (sources []S, rest []rowlatch.Clause) {
	sources, rest = slices.Clone(m.sources[to]), make([]rowlatch.Clause, 0, len(clauses)+2)
	for _, c := range clauses {
		if in := stmt.Open(c); in.Rank == errs.Status && in.Column == m.column {
			sources = slices.DeleteFunc(sources, func(s S) bool { return !slices.Contains(in.Values, m.stored[s]) })
		} else {
			rest = append(rest, c)
		}
	}
	return sources, rest
}
