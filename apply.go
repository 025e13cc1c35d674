package rowlatch

import (
	"context"
	"fmt"

	"github.com/rowlatch/rowlatch/internal/apply"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// An Op is a write that has been declared, for [Apply] to make. It can be kept and
// shared. Bad arguments are reported by Apply, before any write is sent.
type Op apply.Op

// Apply stores all of its writes or none, as if they ran in the order given. It takes up to 1,000 ops.
//
// If one is refused, or the server rejects it, the error is an [*OpError] for the first
// such op. [Returning] clauses are filled only on success. An op cannot use a key that an
// earlier one generated: that is what [InTx] is for.
//
// Apply locks the rows that the ops name in one global order, so two calls do not deadlock
// over them. If db is a transaction, Apply is a savepoint within it. Otherwise it retries
// a deadlock or a serialization failure, and a commit that gets no answer is [ErrUnknownOutcome].
func Apply(ctx context.Context, db *DB, ops ...Op) error {
	list, err := apply.Build(db.handle(), ops)
	if err != nil {
		return err
	}
	return list.Do(ctx, db.handle())
}

// OpError says which op of an [Apply] failed. errors.Is and errors.As see through it.
type OpError struct {
	Index int // in the list, from 0
	Err   error
}

func (e *OpError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("rowlatch: op %d failed", e.Index)
	}
	return errs.Wrap(fmt.Sprint("op ", e.Index), e.Err).Error()
}

// Unwrap returns Err.
func (e *OpError) Unwrap() error { return e.Err }

func init() {
	apply.OpError = func(index int, err error) error { return &OpError{index, err} }
}

// UpdateOp declares a [Table.Update].
func (t Table) UpdateOp(key any, clauses ...Clause) Op {
	return Op(apply.Declare(key, clauses, t.update))
}

// UpsertOp declares a [Table.Upsert].
func (t Table) UpsertOp(key any, clauses ...Clause) Op {
	return Op(apply.Declare(key, clauses, t.upsert))
}

// DeleteOp declares a [Table.Delete].
func (t Table) DeleteOp(key any, clauses ...Clause) Op {
	return Op(apply.Declare(key, clauses, t.delete))
}

// InsertOp declares a [Table.Insert].
func (t Table) InsertOp(clauses ...Clause) Op { return Op(apply.Declare(nil, clauses, t.insert)) }

func (t Table) update(h *conn.Handle, key any, clauses []Clause) *write.Op {
	return write.Update(write.Plan(h, t, "Update", stmt.UpdateClauses, clauses), key)
}

func (t Table) upsert(h *conn.Handle, key any, clauses []Clause) *write.Op {
	return write.Upsert(write.Plan(h, t, "Upsert", stmt.UpsertClauses, clauses), key)
}

func (t Table) delete(h *conn.Handle, key any, clauses []Clause) *write.Op {
	return write.Delete(write.Plan(h, t, "Delete", stmt.DeleteClauses, clauses), key)
}

func (t Table) insert(h *conn.Handle, _ any, clauses []Clause) *write.Op {
	return write.Insert(write.Plan(h, t, "Insert", stmt.InsertClauses, clauses))
}
