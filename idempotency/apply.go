package idempotency

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/apply"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// Apply is [rowlatch.Apply] unless req has been done before. It stores the key and
// result together with the writes, and returns the result as [Do] does: a repeat gets the
// first call's, before any guard is tested, and replayed is then true. After a refusal
// the key stays free.
//
// It shares its table and its rules with Do, and on a handle from [rowlatch.DB.Grouped]
// it shares commits too. ops may not have [rowlatch.Returning], which could not reach the stored result.
func Apply[T any](ctx context.Context, db *rowlatch.DB, req Request, result T, ops []rowlatch.Op, opts ...Option) (stored T, replayed bool, err error) {
	h := (*conn.Handle)(db)
	e, err := newEntry(h, req, opts)
	if err != nil {
		return stored, false, err
	}
	list, err := apply.Build(h, ops)
	if err != nil {
		return stored, false, err
	}
	if i := slices.IndexFunc(list, func(o *write.Op) bool { return len(o.Plan().Returning) > 0 }); i >= 0 {
		return stored, false, &rowlatch.OpError{Index: i, Err: errReturning}
	}
	encoded, result, err := encode(result)
	if err != nil {
		return stored, false, e.wrap(err)
	}
	after := e.used(ctx, h)
	defer func() { after(err == nil && !replayed) }()
	err = e.report(ctx, h, "apply", func(ctx context.Context, out *conn.Outcome) error {
		alone := func() error {
			if err := list.Announce(ctx, h); err != nil {
				return err
			}
			opts := apply.TxOptions(h, 0, out)
			if e.isolation != sql.LevelDefault {
				opts.Isolation, opts.ReadCommitted = e.isolation, false
			}
			earlier, err := e.acquire(ctx, h, opts, func(ctx context.Context, tx *conn.Handle) error {
				if err := e.store(ctx, tx, encoded); err != nil { // before the rows are locked
					return e.wrap(err)
				}
				return list.Within(ctx, tx)
			})
			if replayed = earlier != nil; replayed {
				result, err = decode[T](earlier)
				return e.wrap(err)
			}
			return err
		}
		if !h.IsGrouped() {
			return alone()
		}
		// A group has the default level, and may wait for a duplicate for most of a second.
		if out.Group = 1; e.isolation != sql.LevelDefault || e.wait < time.Second {
			return alone()
		}
		return list.Keyed(ctx, h, e.completed(h, encoded), out, alone)
	})
	if err != nil {
		return stored, false, err
	}
	return result, replayed, nil
}

var errReturning = errors.New("rowlatch: Returning does not apply to idempotency.Apply, since a replay could not fill it: use idempotency.Do, and return the value in its result")

var keyColumns = []string{"scope", "request_key"}

// completed returns the insert of e's row as it is once the work is done.
func (e *entry) completed(h *conn.Handle, result []byte) *write.Op {
	return write.Insert(write.NewPlan(h, stmt.Table{Schema: e.schema, Name: schema.IdempotencyTable, Key: keyColumns}, "Apply", stmt.InsertClauses, []rowlatch.Clause{
		rowlatch.Set("scope", []byte(e.scope)), rowlatch.Set("request_key", []byte(e.key)),
		rowlatch.Set("fingerprint", e.fingerprint[:]), rowlatch.Set("claim", e.claim[:]), rowlatch.Set("claimed_until", int64(0)),
		rowlatch.Set("expires_at", stmt.Later(e.retention)), rowlatch.Set("result", result),
	}))
}
