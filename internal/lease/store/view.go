package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
)

const (
	// lookAhead is how soon a held slot must expire for a view to show it. No waiter sleeps for longer.
	lookAhead = 500 * time.Millisecond
	// A name with wideSlots or more can have a long line, of which only the front matters.
	// For up to maxWide such names in a batch, that is worth a query of its own.
	wideSlots, maxWide = 32, 4
	// minFront is the fewest waiters that such a query asks for.
	minFront = 8
)

// view is an unlocked read of some names, and what a batch has made of it so far.
// Reading and using it takes time in proportion to the free slots, not to the held ones.
type view map[string]*vacancy

// vacancy is what a view knows of one name.
type vacancy struct {
	first Row           // slot 0, which says how many slots there are, or zero if the name has no rows
	free  []int         // the slots that looked free
	left  time.Duration // until another is free, if that is known
	line  []Ticket      // its live waiters in order: all of them, or more than there are free slots

	// Attempts have chosen this many of the free slots, from start on. served of them are in line.
	start, chosen, served int
}

// readUnlocked reads slots and lines in one statement. Between two, another process could
// serve some waiters, and their slots would seem to be left over for a latecomer.
func (c *session) readUnlocked(ctx context.Context, takes []*take) (view, error) {
	var names, queued, wide []string
	seen := make(map[string]bool, len(takes)) // true if its line is wanted
	for _, t := range takes {
		for _, name := range t.Names {
			wanted, ok := seen[name]
			if !ok {
				names = append(names, name)
			}
			switch seen[name] = wanted || t.ticket.Since != skipsLine; {
			case seen[name] == wanted:
			case t.Slots >= wideSlots && len(wide) < maxWide:
				wide = append(wide, name)
			default:
				queued = append(queued, name)
			}
		}
	}
	for {
		front := c.front + minFront
		v, now, err := c.readView(ctx, names, c.selectView(names, queued, wide, front), takes[0].choice)
		if err != nil {
			return nil, err
		}
		short, free := false, 0
		for _, name := range wide {
			n := v[name]
			short, free = short || len(n.line) == front && len(n.free) >= front, max(free, len(n.free))
		}
		if len(wide) > 0 {
			c.front = max(free+free/4, c.front/2)
		}
		if !short {
			for _, t := range takes {
				t.Now = now
			}
			return v, nil
		}
	}
}

// In place of a slot, these mark the rows of selectView that are a waiter, and the clock.
const waiterRow, clockRow = -1, -2

// selectView has the slots of names, the lines of queued, and the first waiters in the lines of wide.
func (t tables) selectView(names, queued, wide []string, front int) query {
	now := t.dialect.Clock
	if !t.steadyClock {
		now = "(SELECT " + now + ")"
	}
	line := "SELECT l.name, " + strconv.Itoa(waiterRow) + " AS slot, 0 AS slots, 0 AS state, l.since, l.waiter FROM " + t.waiters + " l WHERE l.expires_at > " + now + " AND "
	q := t.query("SELECT l.name, l.slot, l.slots, l.state, l.expires_at, l.secret FROM " + t.leases + " l" + t.byKey + " WHERE ")
	q.nameIn(names).sql(" AND (l.slot = 0 OR l.expires_at <= " + now + " + ").int(micros(lookAhead)).sql(")")
	if len(queued) > 0 {
		q.sql(" UNION ALL " + line).nameIn(queued)
	}
	for _, name := range wide {
		q.sql(" UNION ALL SELECT * FROM (" + line + "l.name = ").text(name).sql(" ORDER BY l.since, l.waiter LIMIT ").int(int64(front)).sql(") front")
	}
	return q.sql(" UNION ALL SELECT NULL, " + strconv.Itoa(clockRow) + ", 0, 0, " + t.now + ", NULL")
}

// readView runs a selectView of names. Attempts will choose among free slots from start on.
func (c *session) readView(ctx context.Context, names []string, q query, start int) (v view, now int64, err error) {
	v = make(view, len(names))
	for _, name := range names {
		v[name] = &vacancy{left: MaxTTL, start: start}
	}
	type slot struct {
		of        *vacancy
		slot      int
		expiresAt int64
	}
	var slots []slot
	var r Row
	var name []byte
	_, err = c.db.Read(ctx, q.Query(), func(src conn.Row) error {
		if err := src.Scan(&name, &r.Slot, &r.Slots, (*int64)(&r.State), &r.ExpiresAt, &r.Secret); err != nil {
			return err
		}
		switch n := v[string(name)]; r.Slot {
		case clockRow:
			now = r.ExpiresAt
		case waiterRow:
			n.line = append(n.line, Ticket{r.ExpiresAt, r.Secret})
		case 0:
			n.first = r
			fallthrough
		default:
			slots = append(slots, slot{n, r.Slot, r.ExpiresAt})
		}
		return nil
	})
	for _, s := range slots {
		if n := s.of; s.expiresAt <= now {
			n.free = append(n.free, s.slot)
		} else {
			n.left = min(n.left, time.Duration(s.expiresAt-now)*time.Microsecond)
		}
	}
	for _, n := range v {
		if n.first.Now = now; n.missing() {
			n.free = []int{0}
		}
		slices.SortFunc(n.line, Ticket.compare)
	}
	return v, now, cmp.Or(err, checkClock(now))
}

func (n *vacancy) missing() bool { return n.first.Slots == 0 }

// toResize returns a name whose number of slots is not t's, and that number,
// if it can be changed. If the name is in use it refuses t instead.
func (v view) toResize(t *take) (name string, slots int) {
	for _, name := range t.Names {
		switch slots := max(v[name].first.Slots, 1); {
		case slots == t.Slots:
		case len(v[name].free) < slots:
			t.refusal = fmt.Errorf("%s is held with Slots(%d), and this call has Slots(%d): all callers must agree", errs.Show(name), slots, t.Slots)
			return "", 0
		default:
			return name, slots
		}
	}
	return "", 0
}

// choose picks a slot for t, if each name has one left over by the waiters ahead.
// Attempts must choose in the order of their tickets.
func (v view) choose(t *take) bool {
	for i, name := range t.Names {
		n := v[name]
		free := len(n.free)
		t.At, t.Left = i, n.left
		if t.Ahead, _ = slices.BinarySearchFunc(n.line, t.ticket, Ticket.compare); t.reenters(n.first) {
			free, t.Ahead = 1, 0
		}
		if free <= t.Ahead {
			t.outcome = blocked
		}
		if free-n.chosen <= max(t.Ahead-n.served, 0) {
			return false // unless t is blocked, those who chose before it may yet fail
		}
	}
	for _, name := range t.Names {
		n := v[name]
		if t.Slots > 1 {
			t.slot = n.slot(n.chosen)
		}
		if _, inLine := slices.BinarySearchFunc(n.line, t.ticket, Ticket.compare); inLine {
			n.served++
		}
		n.chosen++
	}
	return true
}

// slot returns the ith of the free slots to be chosen. Each batch starts somewhere else.
func (n *vacancy) slot(i int) int { return n.free[(n.start+i)%len(n.free)] }

// spare returns the free slots that no attempt has chosen.
func (n *vacancy) spare(name string) []Key {
	var keys []Key
	for i := n.chosen; i < len(n.free); i++ {
		keys = append(keys, Key{name, n.slot(i)})
	}
	return keys
}

// due returns the waiters, other than takes, to whom a semaphore's free slots are due.
func (v view) due(takes []*take) []Ticket {
	var due []Ticket
	for _, n := range v {
		if n.first.Slots > 1 {
			due = append(due, n.line[:min(len(n.line), len(n.free))]...)
		}
	}
	if len(due) == 0 {
		return nil
	}
	asking := make(map[string]bool, len(takes))
	for _, t := range takes {
		asking[string(t.ticket.ID)] = true
	}
	return slices.DeleteFunc(due, func(w Ticket) bool { return asking[string(w.ID)] })
}
