package apply

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/group"
	"github.com/rowlatch/rowlatch/internal/keyqueue"
)

// lane is the calls that may share a transaction. As a rule one group of a lane runs at a time, while the next gathers.
type lane struct {
	account string
	// stepwise is set for calls that each take round trips of their own. Several such groups run side by side.
	stepwise bool
	// row, if set, is held by others from time to time. All of the lane's calls name it, and its groups wait for it.
	row rowName
	// suspect is set for calls whose group has stalled, and that have found no seat to wait in. Each is
	// a group of its own, which gives up soon.
	suspect bool
}

// weight returns the weight of any call in l, or 0 if each has its own.
func (l lane) weight() int {
	if l.suspect {
		return groupWeight
	}
	return 0
}

// lanes is this package's part of a pool's state.
type lanes struct {
	ready  sync.Once
	groups group.Group[lane, *call]
	turns  keyqueue.Queue[lane, struct{}]
	seats  keyqueue.Queue[bench, struct{}]

	crowded  mood // calls have come in numbers, so the next is not likely to be alone
	repeated mood // they have had duplicates
	refused  mood // the server has refused some of the tail

	mu        sync.Mutex
	contended map[rowName]time.Time // until when calls go straight to the lane of each row
	size      atomic.Int64          // of the pool, as the last group saw it, plus one
}

func lanesOf(h *conn.Handle) *lanes {
	l := conn.Part[lanes](h.Pool().State())
	l.ready.Do(func() { l.groups.Limit, l.contended = groupWeight, map[rowName]time.Time{} })
	return l
}

// mood is a fact that lapses.
type mood struct{ until atomic.Pointer[time.Time] }

func (m *mood) set(d time.Duration) { m.until.Store(new(time.Now().Add(d))) }

func (m *mood) lasts() bool {
	until := m.until.Load()
	return until != nil && time.Now().Before(*until)
}

const (
	// crowd is the fewest calls for which a group costs less than they do alone.
	crowd = 3
	// lull is how long after such a group its callers are expected back.
	lull = 20 * time.Millisecond
	// patience is how long a group waits for the one before it, which may be stuck.
	patience = 50 * time.Millisecond
)

// bench is a part of the pool.
type bench uint8

const (
	runners bench = iota // groups that wait for no row
	waiters              // groups that wait for one, and calls that may wait alone
)

// room is how many connections each bench has. One is left for the user's own statements, if the pool has three.
type room struct{ runners, waiters int }

func (l *lanes) room(h *conn.Handle) room {
	const unlimited = 16
	if l.size.Load() == 0 {
		l.size.Store(int64(h.Size()) + 1)
	}
	size := int(l.size.Load() - 1)
	if size == 0 {
		size = unlimited
	}
	n := max((size-1)/2, 1)
	return room{n, max(size-1-n, 1)}
}

type seat = keyqueue.Ticket[bench, struct{}]

// sit returns one of the first n seats of b, or nil if none is free within wait. A negative wait has no end.
func (l *lanes) sit(ctx context.Context, b bench, n int, wait time.Duration) *seat {
	o := keyqueue.Options{Slots: n}
	if wait >= 0 {
		o.Deadline = time.Now().Add(wait)
	}
	s, _ := l.seats.Enter(ctx, b, o) // a context that has ended is noticed at the next step
	return s
}

// idle returns a seat for a call that has too little company to gain from a group, or nil.
func (l *lanes) idle(ctx context.Context, h *conn.Handle) *seat {
	if l.crowded.lasts() {
		return nil
	}
	n := min(crowd-1, max(l.room(h).waiters-1, 1))
	if !h.Dialect().RowLocks { // it would keep the group from the database
		n = 1
	}
	return l.sit(ctx, waiters, n, 0)
}

// route returns the lane of a row of c that is contended, or else main.
func (l *lanes) route(c *call, main lane) lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := 0; i < len(c.steps) && len(l.contended) > 0; i++ {
		name := c.steps[i].name
		if until, ok := l.contended[name]; ok && time.Now().Before(until) {
			return lane{account: main.account, row: name}
		}
	}
	return main
}

// contend has calls go straight to the lane of row for d.
func (l *lanes) contend(row rowName, d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	l.contended[row] = now.Add(d)
	maps.DeleteFunc(l.contended, func(_ rowName, until time.Time) bool { return !until.After(now) })
}
