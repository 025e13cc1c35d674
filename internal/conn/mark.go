package conn

import (
	"context"
	"reflect"

	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// firstMark is the savepoint of [TxOptions.Marked], of which a transaction has one.
const firstMark = "SAVEPOINT rowlatch_work"

// NeverUndone is embedded in the result of a function that has no use for [Handle.Undoable], to spare it the savepoint.
// On PostgreSQL that makes a subtransaction, whose end wakes everybody who waits for its rows once more.
type NeverUndone struct{}

func (NeverUndone) neverUndone() {}

// MayUndo reports whether T does not embed [NeverUndone].
func MayUndo[T any]() bool {
	return !reflect.TypeFor[T]().Implements(reflect.TypeFor[interface{ neverUndone() }]())
}

// Undoable runs fn in the transaction h, with a function that undoes what has been done since fn began.
// Unlike a savepoint of [Handle.Transact] it costs one statement, since it is neither released nor rolled
// back unasked. So the caller must be about to end the transaction, or a savepoint of its own.
func (h *Handle) Undoable(ctx context.Context, fn func(undo func() error) error) error {
	if h.tx.marked.CompareAndSwap(true, false) {
		return fn(h.undoing(ctx, firstMark))
	}
	name, free := savepointName()
	defer free()
	if err := h.Exec(ctx, stmt.Text(name)); err != nil {
		return errs.Wrap("savepoint", err)
	}
	return fn(h.undoing(ctx, name))
}

// undoing returns the function that goes back to the savepoint which has just been made. It refuses
// after a lost race, since what the caller has concluded may rest on that failure.
func (h *Handle) undoing(ctx context.Context, name string) func() error {
	s := h.opened(name, nil)
	return func() error {
		if lost := h.tx.lostRace(); lost != nil {
			return lost
		}
		return errs.Wrap("savepoint", s.back(ctx))
	}
}
