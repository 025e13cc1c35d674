package apply

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/group"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// request is a call as its caller has it.
type request struct {
	ops   List
	keyed bool
	// described is set if the caller rests on the descriptions that the plans have.
	described bool
}

// These are the ways in which a group sends a call on, having done nothing for it, besides [group.ErrEjected].
var (
	errAgain   = errors.New("rowlatch: the call is to join another group")
	errStalled = errors.New("rowlatch: the call's group has had to wait, perhaps because of it")
)

// held says that another transaction holds a row of the call.
type held struct{ row rowName }

func (held) Error() string { return "rowlatch: the row is held" }

// departure is the error of a call whose context has ended, or whose commit got no answer.
type departure struct{ error }

func (d departure) Unwrap() error { return d.error }

// maxMoves is how often a call may find one of its rows held, before it waits for them all by itself.
const maxMoves = 3

// repeatWait is how long a call that may be a repeat waits for a row, before its key is looked up.
const repeatWait = 250 * time.Millisecond

// share runs a request in a group, or else calls alone. It sets out.Group.
func share(ctx context.Context, h *conn.Handle, req request, out *conn.Outcome, alone func() error) error {
	if !h.IsGrouped() {
		return alone()
	}
	if out.Group = 1; len(req.ops) == 0 || h.Sharing() == conn.ShareNever || h.Awaited(ctx) {
		return alone()
	}
	l := lanesOf(h)
	if seat := l.idle(ctx, h); seat != nil {
		defer seat.Leave()
		return alone()
	}
	c, main, weight := req.call(ctx, h)
	if c == nil {
		return alone()
	}
	key, moves, seatWait, probed := l.route(c, main), 0, time.Duration(0), !req.keyed
	for {
		m, opened := l.groups.Submit(ctx, key, cmp.Or(key.weight(), weight), c)
		if opened != nil {
			go l.run(h, opened)
		}
		if !probed && key.row != (rowName{}) && m.WithdrawAfter(repeatWait) {
			if c, main, weight = req.call(ctx, h); c == nil { // a runner may still be looking at the old one
				return alone()
			}
			key, probed = main, true
			continue
		}
		err := m.Wait()
		to, moved := errors.AsType[held](err)
		switch {
		case err == nil:
			if out.Group = c.company; c.verdict != nil {
				return req.ops.resolved(ctx, h, c.verdict)
			}
			return write.AbortAfter(ctx, h, c.deliver())
		case errors.Is(err, group.ErrEjected):
			return alone()
		case errors.Is(err, errAgain) && !key.suspect:
			key, moves = l.route(c, main), 0
		case moved && moves < maxMoves && !key.suspect:
			key, moves, probed = lane{account: main.account, row: to.row}, moves+1, true
		case moved || errors.Is(err, errStalled) || errors.Is(err, errAgain):
			if seat := l.sit(ctx, waiters, l.room(h).waiters, seatWait); seat != nil {
				defer seat.Leave()
				return alone()
			}
			// Those who have the seats may be waiting for something else, and this call for nothing.
			key, seatWait = lane{account: main.account, suspect: true}, min(2*seatWait+patience, time.Second)
		default:
			if errs.IsUnknown(err) && !m.Abandoned() {
				out.Group = max(c.company, 1)
			}
			return departure{err}
		}
	}
}

// The weights bound a group in calls, rows and bytes.
const (
	groupWeight = 256
	unitBytes   = 1 << 10
	tailWeight  = 6 // of a call that the book cannot judge
)

// call returns the request as another goroutine can run it, with its usual lane and its weight, or nil if it is to run alone.
func (req request) call(ctx context.Context, h *conn.Handle) (_ *call, main lane, weight int) {
	if len(req.ops) > groupWeight/2 {
		return nil, main, 0
	}
	ops, account, ok := req.ops.locate(ctx, h, req.described)
	if !ok {
		return nil, main, 0
	}
	c := &call{keyed: req.keyed, steps: make([]step, 0, len(ops))}
	for _, o := range ops {
		p, row, size, ok := o.Plan().Detach(o.Row)
		if !ok || !o.Fits() || p.Ready() != nil || p.Shape.Deferral == shape.Untestable || !o.Sole() {
			return nil, main, 0
		}
		// Any other table that it reaches could be another tenant's.
		if c.add(o, p, row); h.Sharing() == conn.ShareLocated && !c.steps[len(c.steps)-1].contained() {
			return nil, main, 0
		}
		weight += 1 + size/unitBytes
	}
	main.account = account
	if !c.judgeable && h.Dialect().RowLocks {
		weight, main.stepwise = max(weight, tailWeight), !h.Batches() || !c.hopeful()
	}
	if weight > groupWeight/2 {
		return nil, main, 0
	}
	return c, main, weight
}

// locate returns l with the descriptions of its tables, if statements without ctx are sure to meet the same ones, or to find no row.
// Its errors are left for the call to meet alone.
func (l List) locate(ctx context.Context, h *conn.Handle, described bool) (_ List, account string, ok bool) {
	if server, err := h.Server(ctx); err != nil || server.CheckLocks() != nil {
		return nil, "", false
	}
	ops, purpose := l, catalog.Plain
	if h.Sharing() == conn.ShareLocated {
		ops, purpose = make(List, len(l)), catalog.Share
		for i, o := range l {
			ops[i] = o.On(o.Plan().With(), o.Row)
		}
	}
	if !described || purpose == catalog.Share {
		var err error
		if account, err = describe(ctx, h, ops, purpose, false); err != nil {
			return nil, "", false
		}
	}
	for i, o := range ops {
		if p := o.Plan(); !shareable(h, p) || described && p.Shape != l[i].Plan().Shape {
			return nil, "", false
		}
	}
	return ops, account, true
}

// shareable reports whether a statement on p's table means the same without its caller's context.
func shareable(h *conn.Handle, p *stmt.Plan) bool {
	t := p.Shape
	if t.View || t.Blind || t.Open || t.Engine != "" || t.Pin.Weak || t.ShardedBy != nil {
		return false
	}
	return h.Sharing() == conn.ShareFreely ||
		!t.Namesakes && !t.RowSecurity && t.Effects(shape.Insert|shape.Update|shape.Delete, true) == 0 && t.Constraints != nil && !t.Constraints.Personal
}
