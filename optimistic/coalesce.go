package optimistic

import (
	"context"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/group"
	"github.com/rowlatch/rowlatch/internal/rowmap"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// With Config.Coalesce, the calls for each row are gathered into batches.
//
// A batch has a goroutine of its own, so that no caller's cancellation stops it.
// Each function still runs on its caller's goroutine, when the batch offers it
// the row: a panic or runtime.Goexit unwinds the right stack, and a batch can
// leave behind a function that does not return.

// batchKey names a row as one account reaches it, by one description of its table.
type batchKey struct {
	rowKey
	table   *shape.Table
	account string
}

// shareable reports whether r may be served by statements that are not its own, and have none of its context's values.
func (r *request) shareable() bool {
	t := r.table
	personal := t.Namesakes || t.RowSecurity || t.View || r.plan.Effects(shape.Update) != 0 && t.Unseen == 0
	return !r.unshared.Load() && (!personal || !r.db.Pool().Contextual())
}

// call is one Update, as its batch sees it.
type call[T any] struct {
	ctx    context.Context
	db     *conn.Handle
	offers chan offer[T]
	steps  chan step[T]

	// The batch sets these just before it finishes the call's request.
	row       *T
	err       error
	conflicts int
}

// member is a call's request. It is sent while the call's change is part of a state that may commit.
type member[T any] = group.Request[batchKey, *call[T]]

// offer is the row as the functions so far have left it. Nobody modifies state.
type offer[T any] struct {
	state   *T
	sources sourceList
	locked  bool // the batch has the row lock
}

// step is what a function made of an offer.
type step[T any] struct {
	row     *T // the caller's result
	next    *T // a copy for the next offer, if there are changes
	changes []change
	err     error
}

// updateInBatch runs fn as part of a batch. After [group.ErrEjected] nothing was written for it.
func (s *Store[T]) updateInBatch(ctx context.Context, r *request, id rowKey, fn func(*T) error, out *conn.Outcome) (*T, error) {
	start, c := time.Now(), &call[T]{ctx: ctx, db: r.db, offers: make(chan offer[T], 1), steps: make(chan step[T], 1)}
	m, opened := s.batches.Submit(ctx, batchKey{id, r.table, r.plan.Account}, 1, c)
	defer m.Leave() // fn may not return
	if opened != nil {
		b := &batch[T]{Batch: opened, store: s, request: *r}
		b.request.plan, b.request.out = r.plan.With(), new(conn.Outcome)
		b.request.plan.Subject = &b.request.row
		b.request.row.Values = rowmap.Clone(r.row.Values).([]any) // the caller may leave, and reuse its key
		go b.run()
	}
	for answered := false; !answered && ctx.Err() == nil; {
		select {
		case o := <-c.offers:
			if out.Attempts++; out.Attempts == 1 {
				out.Wait = time.Since(start)
			}
			var result step[T]
			if o.locked {
				conn.Holding(func() { result = take(r, o, fn) })
			} else {
				result = take(r, o, fn)
			}
			if ctx.Err() == nil {
				c.steps <- result
			}
		case <-m.Answered():
			answered = true
		case <-ctx.Done():
		}
	}
	if err := m.Wait(); err != nil {
		return nil, r.row.Wrap(err)
	}
	out.Conflicts = c.conflicts
	return c.row, c.err
}

// take runs fn on a copy of the offer.
func take[T any](r *request, o offer[T], fn func(*T) error) step[T] {
	row := new(T)
	before, after := fields(o.state), fields(row)
	r.copy(after, before)
	if err := fn(row); err != nil {
		return step[T]{err: final{err}}
	}
	changes, err := r.changes(before, after, o.sources)
	if err != nil || len(changes) == 0 {
		return step[T]{row: row, err: r.row.Wrap(err)}
	}
	next := new(T)
	r.assign(fields(next), before)
	for i := range changes {
		if err := changes[i].detach(fields(next), after); err != nil {
			return step[T]{err: r.row.Wrap(err)}
		}
	}
	for _, dst := range []*T{row, next} {
		if err := r.version.SetInt(fields(dst), r.versionOf(before)+1); err != nil {
			return step[T]{err: r.row.Wrap(err)}
		}
	}
	return step[T]{row: row, next: next, changes: changes}
}
