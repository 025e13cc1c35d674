package catalog

import (
	"context"
	"errors"
	"reflect"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// ErrMoved says that a statement met another table than the one that it was built for, and did nothing.
var ErrMoved = errors.New("the name leads to one table and then to another: give all of the pool's connections the same settings, or set Table.Schema")

// Purpose is what a call is going to do, as far as that decides how its table is found.
type Purpose uint8

// The purposes.
const (
	Plain Purpose = iota
	// WriteFirst: the call's first statement takes SQLite's write lock. After a read, it could not wait for that.
	WriteFirst
	// Share: other goroutines send the call's statements, without its context. If the pool may go by that,
	// the name is looked up with it first, and [stmt.Plan.Account] is set.
	Share
)

// Known returns the table that p's name last led to, or nil.
func Known(h *conn.Handle, p *stmt.Plan) *shape.Table {
	if e := newFinder(h, p).last.Load(); e != nil {
		return e.Table
	}
	return nil
}

// Use sets p.Shape and calls fn, which is to write nothing if it fails, or else to report an unknown outcome.
//
// As a rule p.Shape is the table that the name led to last time, and nothing is sent for it: the
// statements test that they have met that table. If fn's error could come from having met
// another, or from a change to the table, Use looks again. If it finds a difference it calls fn again.
func Use(ctx context.Context, h *conn.Handle, p *stmt.Plan, purpose Purpose, fn func() error) error {
	return newFinder(h, p).use(ctx, h, p, purpose, fn)
}

// UseToLock is [Use] for an fn that waits for row locks, and can be repeated. A snapshot that
// began before the wait would hide their holders' writes. It is no Purpose, since to keep fn
// would put the variables of every caller of Use on the heap.
func UseToLock(ctx context.Context, h *conn.Handle, p *stmt.Plan, fn func() error) error {
	f := newFinder(h, p)
	f.early = func() error {
		p.Shape = &shape.Table{Dialect: p.Dialect, Blind: true}
		if err := fn(); conn.IsRetryable(err) || dialect.LockTimeout.Has(err) || dialect.TimeLimit.Has(err) {
			return err
		}
		return nil // the second run gives the verdict
	}
	return f.use(ctx, h, p, Plain, fn)
}

func (f finder) use(ctx context.Context, h *conn.Handle, p *stmt.Plan, purpose Purpose, fn func() error) error {
	err := f.try(ctx, h, p, purpose, fn)
	if !errors.Is(err, shape.ErrUnlisted) {
		return err
	}
	// The server has the last word: it may have a column that its catalog does not show.
	open := *p.Shape
	open.Open, p.Shape = true, &open
	return fn()
}

func (f finder) try(ctx context.Context, h *conn.Handle, p *stmt.Plan, purpose Purpose, fn func() error) error {
	const tries = 8
	e, fresh := f.last.Load(), false
	var outdated *entry
	var failed error
	personal := purpose == Share && h.Pool().Contextual()
	if p.Sure = personal || !e.alive() || f.wary.Load() > 0 || mustLocate(h, e); !p.Sure && e.due(h) {
		p.Sure, outdated = true, e
	}
	for n := 1; ; n++ {
		if p.Sure {
			before := e
			var err error
			if purpose == WriteFirst {
				err = LockDatabase(ctx, f.h, p)
			}
			if err == nil {
				var account string
				if e, account, fresh, err = f.find(ctx, outdated); personal {
					p.Account = account
				}
			}
			switch {
			case failed != nil && (err != nil || e.place.id == before.place.id && reflect.DeepEqual(e.Table, before.Table)):
				return failed
			case err != nil && p.Subject != nil:
				return p.Subject.Wrap(err)
			case err != nil:
				return p.Wrap(err)
			}
		}
		p.Shape = e.Table
		f.complete(ctx, e)
		err := p.CheckRoute()
		if err == nil {
			err = fn()
		}
		switch {
		case errors.Is(err, ErrMoved) && n < tries:
			p.Sure, outdated, failed = true, nil, nil
			continue
		case !suspect(ctx, err):
			return err
		}
		lost := errs.IsUnknown(err) || h.Err() != nil || h.InTx() && h.Dialect().ErrorsAbort && dialect.CodeOf(err) != dialect.Code{}
		if !lost && dialect.CodeOf(err) != (dialect.Code{}) {
			if wrong := checkZone(ctx, h, p); wrong != nil {
				return wrong
			}
		}
		switch {
		case fresh || n == tries:
			return err
		case !lost:
			p.Sure, outdated, failed = true, e, err
			continue
		}
		if e.doubted.Store(true); dialect.Unsuited.Has(err) {
			return conn.Outdated(err)
		}
		return err
	}
}

// mustLocate reports whether it would do harm to build a statement for the wrong table.
func mustLocate(h *conn.Handle, e *entry) bool {
	if e.Routed && e.Namesakes { // a wrapper, or whoever has the connection to themselves, may have sent USE
		pool := h.Pool()
		return pool == nil || pool.Contextual() || pool.Budget() == 1
	}
	return e.Pin.Weak || e.Namesakes && h.InTx() && h.Dialect().ErrorsAbort
}

// suspect reports whether err could come from a description that is out of date.
func suspect(ctx context.Context, err error) bool {
	switch {
	case err == nil || errs.KindOf(err) != 0 || ctx.Err() != nil || conn.IsRetryable(err):
		return false
	case dialect.CodeOf(err) != dialect.Code{}:
		return dialect.MayBeStale.Has(err)
	}
	return true
}

// Confirm is for a statement of p that has found no row. It returns nil if that is the truth
// about the table, and [ErrMoved] if the statement was built for another.
func Confirm(ctx context.Context, h *conn.Handle, p *stmt.Plan) error {
	if p.Shape.Pin.Test != "" && !p.Loud() && (!p.Sure || h.Pool() != nil) || p.Account != "" {
		held, err := ask(ctx, h, p.Place)
		if err == nil && !held || dialect.IsMissingTable(err) {
			err = ErrMoved
		}
		if err != nil {
			return p.Wrap(err)
		}
	}
	return checkZone(ctx, h, p)
}

// checkZone refuses Now in a session whose clock disagrees with the times that the driver sends and reads.
func checkZone(ctx context.Context, h *conn.Handle, p *stmt.Plan) error {
	if !p.NeedsZone() {
		return nil
	}
	if same, err := ask(ctx, h.Aside(), stmt.SameZone); same || err != nil {
		return p.Wrap(err)
	}
	return p.Wrap(errs.Unsupported("Now would be off by hours, since the session's time_zone is not the zone of the DSN's loc, " +
		"which is UTC unless set: put time_zone=%%27%%2B00%%3A00%%27 in the DSN, or the server's zone as loc"))
}

func ask(ctx context.Context, h *conn.Handle, test func(*stmt.Builder) *stmt.Builder) (bool, error) {
	var yes int64
	q := test(stmt.New(h.Dialect()).SQL("SELECT CASE WHEN ")).SQL(" THEN 1 ELSE 0 END").Query()
	_, err := h.Unhooked().Read(ctx, q, conn.Into(&yes))
	return yes == 1, err
}
