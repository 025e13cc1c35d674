package apply

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/group"
	"github.com/rowlatch/rowlatch/internal/keyqueue"
)

type member = group.Request[lane, *call]

// runner runs one group, on a goroutine of its own.
type runner struct {
	*lanes
	batch   *group.Batch[lane, *call]
	members []*member // those that have no answer yet
	round   *round

	gathered   bool // it takes no more calls
	committing bool
	waitErr    error // why the wait for the lane's row failed
}

// run runs a batch, once it is its turn and it has a seat.
func (l *lanes) run(h *conn.Handle, b *group.Batch[lane, *call]) {
	g := &runner{lanes: l, batch: b, gathered: b.Key.suspect}
	l.size.Store(int64(h.Size()) + 1)
	room, waits := l.room(h), b.Key.row != rowName{}
	o := keyqueue.Options{}
	if b.Key.stepwise {
		o.Slots = room.runners
	} else if !waits && !b.Key.suspect && h.Dialect().RowLocks {
		o.Patience = patience
	}
	turn, _ := l.turns.Enter(context.Background(), b.Key, o) // which has no way to fail
	defer turn.Leave()
	defer func() {
		if _ = recover(); !g.committing { // a panic in a user's code is left for its own caller to meet
			g.recall()
		}
		b.Abort(errs.ErrPanicked)
	}()

	var seat *seat
	if !waits {
		seat = l.sit(context.Background(), runners, room.runners, -1)
	} else if seat = l.sit(context.Background(), waiters, room.waiters, patience); seat == nil {
		l.contend(b.Key.row, 0) // the main lane is to see if it has become free
		b.Fail(errAgain)
		return
	}
	defer seat.Leave()
	if g.members = b.Take(); len(g.members) == 0 {
		return
	}
	ctx, cancel := b.Context()
	defer cancel()
	if waits {
		l.contend(b.Key.row, math.MaxInt64/2)
		defer func() {
			if len(g.members) < crowd {
				l.contend(b.Key.row, 0)
			} else {
				l.contend(b.Key.row, lull)
			}
		}()
	}
	g.finish(g.play(ctx, h))
}

// groupAttempts bounds the runs of a group that meets deadlocks or serialization failures.
const groupAttempts = 5

// play plays rounds until one has a result, or no other could do better.
func (g *runner) play(ctx context.Context, h *conn.Handle) error {
	m := manner{judging: true, hoping: !g.refused.lasts(), probing: g.repeated.lasts()}
	waitLimit := groupWait
	if g.batch.Key.suspect {
		waitLimit = suspectWait
	}
	opts := TxOptions(h, groupAttempts, nil)
	opts.Abandons = true
	for {
		g.round = &round{manner: m}
		err := conn.InBatches(ctx, h, opts, func(ctx context.Context, tx *conn.Handle) error {
			g.recall()
			g.round, g.committing = &round{manner: m, tx: tx, shared: true, waitLimit: waitLimit, owned: true}, false
			err := g.transact(ctx)
			g.committing = err == nil
			return err
		})
		if err == nil || errs.IsUnknown(err) || errors.Is(err, errNothing) {
			return err
		}
		g.committing = false
		g.recall()
		g.round.stalled = g.round.stalled || gaveUp(err)
		g.dismiss(func(c *call) bool { return c.dismiss != nil && !errors.Is(c.dismiss, errAgain) })
		next, again := g.round.retreat(ctx, err)
		switch {
		case errors.Is(err, errCulprit) && !g.round.stalled && ctx.Err() == nil && len(g.members) > 0:
			continue
		case !again || g.round.tx == nil || g.waitErr != nil:
			return err
		case next.probing && !m.probing:
			g.repeated.set(time.Second)
		case g.round.hoped:
			g.refused.set(patience)
		}
		m = next
	}
}

// transact is the body of a round.
func (g *runner) transact(ctx context.Context) error {
	r := g.round
	for _, m := range g.members {
		r.enter(m.Value)
	}
	if r.tx.Dialect().RowLocks {
		if err := g.lock(ctx); err != nil {
			return err
		}
	} else {
		g.gather()
	}
	g.dismiss(func(c *call) bool { return c.dismiss != nil })
	g.members = slices.DeleteFunc(g.members, func(m *member) bool { return !m.Send() })
	calls := make([]*call, len(g.members))
	for i, m := range g.members {
		calls[i] = m.Value
	}
	return r.play(ctx, calls)
}

// gather takes in the calls that have come while the group was getting its connection, or its row.
func (g *runner) gather() {
	if g.gathered || len(g.members) > groupWeight/4 {
		return
	}
	g.groups.Yield(g.batch.Key)
	g.gathered = true
	for _, m := range g.batch.TakeLate() {
		g.members = append(g.members, m)
		g.round.enter(m.Value)
	}
}

// dismiss sends on the calls for which which is true. Nothing of theirs can be committed.
func (g *runner) dismiss(which func(*call) bool) {
	g.members = slices.DeleteFunc(g.members, func(m *member) bool {
		c := m.Value
		if !which(c) {
			return false
		}
		m.Recall()
		m.Finish(c.dismiss)
		return true
	})
}

// recall notes that nothing of any call's can be committed.
func (g *runner) recall() {
	for _, m := range g.members {
		m.Recall()
	}
}

// finish answers the calls, after the last round has ended with err.
func (g *runner) finish(err error) {
	ended := err == nil || errors.Is(err, errNothing)
	if g.dismiss(func(c *call) bool { return c.dismiss != nil }); len(g.members) >= crowd {
		g.crowded.set(lull)
	}
	if g.round.refusals {
		g.refused.set(patience)
	}
	for _, m := range g.members {
		c := m.Value
		switch c.company = len(g.members); {
		case ended:
			m.Finish(nil)
		case errs.IsUnknown(err) && c.verdict == nil:
			m.Finish(err)
		case g.waitErr != nil && !c.keyed:
			m.Finish(g.waitErr)
		default: // a refusal may rest on writes that were not committed
			m.Recall()
			m.Finish(g.round.dismissal())
		}
	}
}
