package statemachine

import (
	"context"
	"fmt"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/apply"
	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// Transition moves the row with the given key to the state to, from any state
// that has an edge to it. clauses are those of [rowlatch.Table.Update], and may
// not change the status column. If the row is in no such state, the error is
// [ErrTransition], and also [ErrAlready] if it is in to.
//
// Without history this is one statement. With history, the change and its
// record are stored together or not at all, also if db is a transaction that
// commits after Transition has failed.
func (m *Machine[S]) Transition(ctx context.Context, db *rowlatch.DB, key any, to S, clauses ...rowlatch.Clause) error {
	h := (*conn.Handle)(db)
	return apply.Do(ctx, h, m.transition(h, key, to, clauses), "statemachine.transition")
}

// TransitionOp declares a [Machine.Transition], for [rowlatch.Apply].
func (m *Machine[S]) TransitionOp(key any, to S, clauses ...rowlatch.Clause) rowlatch.Op {
	return rowlatch.Op(apply.Declare(key, clauses, func(h *conn.Handle, key any, clauses []rowlatch.Clause) *write.Op {
		return m.transition(h, key, to, clauses)
	}))
}

func (m *Machine[S]) transition(h *conn.Handle, key any, to S, clauses []rowlatch.Clause) *write.Op {
	mv, err := m.newMove(h, "Transition", stmt.UpdateClauses, to, clauses)
	if err != nil {
		return &write.Op{Err: err}
	}
	op := write.Update(mv.plan, key)
	if m.history {
		op.Recorded = func(ctx context.Context, tx *conn.Handle, update *write.Op) error {
			return (&move[S]{Machine: m, to: to, plan: update.Plan()}).one(ctx, tx, update)
		}
	}
	return op
}

// TransitionAll moves to the state to every row that has an edge to it and
// passes the guards, and returns how many. clauses are those of
// [rowlatch.Table.UpdateAll], among them [rowlatch.ReturningKeys], which tells which
// rows have moved. With no condition it moves every row that can move.
//
// Without history this is one statement. With history it locks the rows, holds
// their keys in memory, and records each with the state that it left. Work
// through a large table in batches, with [rowlatch.Limit].
func (m *Machine[S]) TransitionAll(ctx context.Context, db *rowlatch.DB, to S, clauses ...rowlatch.Clause) (int64, error) {
	h := (*conn.Handle)(db)
	mv, err := m.newMove(h, "TransitionAll", stmt.UpdateAllClauses, to, clauses)
	if err != nil {
		return 0, err
	}
	if len(mv.sources) == 0 {
		return 0, mv.plan.Wrap(fmt.Errorf("TransitionAll: no allowed edge leads to %s", show(to)))
	}
	const name = "statemachine.transition_all"
	op := write.UpdateAll(mv.plan)
	if !m.history || op.Err != nil {
		return op.Count(ctx, h, name)
	}
	var n int64
	err = mv.together(ctx, h, name, func(ctx context.Context, tx *conn.Handle) (err error) {
		n, err = mv.all(ctx, tx, op.Keys)
		return err
	})
	if err != nil {
		return 0, err
	}
	op.Keys.Deliver()
	return n, nil
}

// move is one checked call of Transition or TransitionAll.
type move[S State] struct {
	*Machine[S]
	to      S
	sources []S
	plan    *stmt.Plan // the caller's clauses, with the status guard and the new status
}

func (m *Machine[S]) newMove(h *conn.Handle, op string, accept stmt.Kind, to S, clauses []rowlatch.Clause) (*move[S], error) {
	if err := m.known(); err != nil {
		return nil, err
	}
	if err := m.known(to); err != nil {
		return nil, m.resolved.Wrap(err)
	}
	if err := h.Err(); err != nil {
		return nil, err
	}
	for _, s := range stmt.OpenAll(clauses) {
		if s.Kind&(stmt.KindSet|stmt.KindAdd) != 0 && h.Dialect().SameColumn(s.Column, m.column) {
			return nil, m.resolved.Wrap(fmt.Errorf("%s(%s): %s sets the status column itself", s.Name, errs.Show(s.Column), op))
		}
	}
	sources, all := m.narrow(to, clauses)
	all = append(all, m.guard(sources, &to), rowlatch.Set(m.column, m.stored[to]))
	p := write.NewPlan(h, m.resolved, op, accept, all)
	return &move[S]{Machine: m, to: to, sources: sources, plan: p}, p.Err
}

// together runs fn as one observed operation, in a transaction or a savepoint.
func (mv *move[S]) together(ctx context.Context, h *conn.Handle, name string, fn conn.TxFunc) error {
	var out conn.Outcome
	return h.Report(ctx, conn.Operation{Name: name, Table: mv.plan.String()}, &out, func(ctx context.Context) error {
		if err := mv.plan.Ready(); err != nil {
			return err
		}
		return catalog.Use(ctx, h, mv.plan, catalog.WriteFirst, func() error {
			if err := write.Undoable(mv.plan); err != nil {
				return err
			}
			err := h.Transact(ctx, conn.TxOptions{ReadCommitted: true, Count: &out, Yields: true}, fn)
			return write.AtCommit(ctx, h, err, write.Idle(mv.plan, stmt.RowID{}))
		})
	})
}
