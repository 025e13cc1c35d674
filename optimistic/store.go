package optimistic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/group"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// Config configures a [Store]. The zero Config suits most uses.
type Config struct {
	// Policy says how [Store.Update] retries, and when it takes the row lock.
	Policy Policy
	// QueueWait is the longest that one call to Update keeps the next call for the
	// same row waiting in this process. The next then goes ahead, and the version
	// decides between them. The default is one second.
	QueueWait time.Duration
	// Coalesce makes Update apply the functions that are waiting for a row, in
	// order, to one read, and store the result in one write. That multiplies the
	// throughput of a hot row. Each caller still gets its own result and version,
	// once the write has committed, and a function that fails leaves no trace.
	//
	// Constraints and triggers see only the joint write, so a rule such as "never
	// below zero" belongs in the function. A call runs by itself if it has clauses or
	// is not on a pool, if the server computes a field from the others, or if the pool
	// could choose the table or its rows by the caller's context.
	Coalesce bool
}

// Store reads and writes the rows of one table as values of the struct type T.
// It is safe for concurrent use, works with any DB, and needs no closing.
//
// A field's column is named by its db tag, else by its gorm or bun tag, else by
// its name in snake case. Embedded structs are flattened. Maps, slices and other
// structs are stored as JSON, or as an array if the column is one. The db tag
// takes the options readonly, omitempty and json, and db:"-" leaves a field out.
//
// To change a JSON column whose stored document has a member that the struct has
// no field for is an error, since the write would drop that member.
type Store[T any] struct {
	*model
	last      atomic.Pointer[model] // over the table that the last call met
	policy    Policy
	queueWait time.Duration
	batches   *group.Group[batchKey, *call[T]] // nil unless Config.Coalesce
	needsPool atomic.Bool                      // a function has had to wait for a pool with no connection to spare
}

// NewStore returns a Store for table, which needs a Version column. T needs a
// field for the version and for each key column. A field that cannot be mapped
// to a column is an error. NewStore does no I/O.
func NewStore[T any](table rowlatch.Table, config Config) (*Store[T], error) {
	m, err := newModel(table, reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	if config.QueueWait < 0 {
		return nil, fmt.Errorf("rowlatch: optimistic.Config.QueueWait is negative: %v", config.QueueWait)
	}
	s := &Store[T]{model: m, queueWait: cmp.Or(config.QueueWait, time.Second)}
	if s.policy, err = config.Policy.resolve(); err != nil {
		return nil, err
	}
	if config.Coalesce {
		s.batches = new(group.Group[batchKey, *call[T]])
	}
	return s, nil
}

// Get returns the row with the given key, or [rowlatch.ErrNotFound]. It takes
// [rowlatch.Scope] and conditions. NULL in a field that cannot hold it reads as
// the zero value.
//
// On MySQL, in a transaction that took a lock after its first read, Get takes a
// shared lock on the row, so as to show it as it is and not as the snapshot has it.
func (s *Store[T]) Get(ctx context.Context, db *rowlatch.DB, key any, clauses ...rowlatch.Clause) (T, error) {
	var row T
	r, err := s.request(db, "Get", stmt.KindGuard|stmt.KindScope, clauses)
	if err == nil {
		err = r.find(key)
	}
	if err != nil {
		return row, err
	}
	err = r.report(ctx, "optimistic.get", nil, func(ctx context.Context) error {
		return r.use(ctx, catalog.Plain, func() error {
			_, err := r.read(ctx, r.db, fields(&row), r.db.LockToRead(ctx, r.row))
			return err
		})
	})
	return result(&row, err)
}

// Save stores row if the table still has it at the version in row, and
// otherwise returns [ErrConflict]. It suits an edit that began in an earlier
// request, such as a form or an If-Match header, and is never retried.
//
// Save reads the row, writes the columns that differ, and always advances the
// version. It then refreshes row, which it leaves alone on any error. A
// [rowlatch.Set] among the clauses takes the place of its column's field.
// Fields over generated and ON UPDATE columns are left to the server.
func (s *Store[T]) Save(ctx context.Context, db *rowlatch.DB, row *T, clauses ...rowlatch.Clause) error {
	if row == nil {
		return errors.New("rowlatch: Save was given a nil row")
	}
	given := fields(row)
	r, err := s.request(db, "Save", stmt.UpdateClauses, clauses)
	if err == nil {
		err = r.findVersionOf(given)
	}
	if err != nil {
		return err
	}
	out := conn.Outcome{Attempts: 1}
	return r.report(ctx, "optimistic.save", &out, func(ctx context.Context) error {
		before, after := fields(new(T)), fields(new(T))
		err := r.use(ctx, catalog.Plain, func() error {
			sources, err := r.read(ctx, r.db, before, lockIn(r.db))
			if err != nil {
				return err
			}
			r.overlay(after, before, given)
			return r.store(ctx, r.db, before, after, sources, true)
		})
		if err == nil {
			s.assign(given, after)
		} else if lostRace(err) {
			out.Conflicts = 1
		}
		return err
	})
}

// request checks what every call is given.
func (s *Store[T]) request(db *rowlatch.DB, op string, accept stmt.Kind, clauses []rowlatch.Clause) (*request, error) {
	if s == nil || s.model == nil {
		return nil, errors.New("rowlatch: the Store is nil or zero: get one from optimistic.NewStore")
	}
	h := (*conn.Handle)(db)
	if err := h.Err(); err != nil {
		return nil, err
	}
	plan := write.NewPlan(h, s.resolved, op, accept, clauses)
	return &request{model: s.model, declared: s.model, last: &s.last, db: h, plan: plan, writes: accept == stmt.UpdateClauses}, plan.Err
}

// report runs fn as the operation name, for the observer.
func (r *request) report(ctx context.Context, name string, out *conn.Outcome, fn func(context.Context) error) error {
	if r.out = out; out == nil {
		r.out = &conn.Outcome{Attempts: 1}
	}
	if r.db.IsGrouped() {
		r.out.Group = 1
	}
	return r.db.Report(ctx, conn.Operation{Name: name, Table: r.name}, r.out, fn)
}

// lockIn returns the lock for a read on h that leads to a write. In a
// transaction a plain read could show a snapshot that no write can match.
func lockIn(h *conn.Handle) dialect.LockMode {
	if h.InTx() {
		return dialect.LockUpdate
	}
	return dialect.NoLock
}

func fields[T any](row *T) reflect.Value { return reflect.ValueOf(row).Elem() }

// result keeps a half-read or unwritten row from the caller.
func result[T any](row *T, err error) (T, error) {
	if err != nil {
		var zero T
		return zero, err
	}
	return *row, nil
}
