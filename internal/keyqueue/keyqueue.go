// Package keyqueue admits the goroutines that want the same key in the order in
// which they came. A key that nobody holds or awaits takes no memory.
package keyqueue

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// Queue holds a line for each key in use, and with it an S for its holders to
// share. The zero Queue is ready.
type Queue[K comparable, S any] struct {
	mu      sync.Mutex
	lines   map[K]*line[K, S]
	awaited map[K]*line[K, S] // those that have waiters
}

// Options say how a caller enters. The zero Options wait to hold the key alone.
type Options struct {
	// Shared lets in any number of shared callers together, and Slots that many callers.
	Shared bool
	Slots  int
	// Deadline, unless it is zero, is when the caller gives up.
	Deadline time.Time
	// Patience, unless it is zero, is how long the caller waits at the head of the line
	// before it takes the place of the latest holder, who is not told. The queue then
	// only lowers contention, and is no lock.
	Patience time.Duration
}

type line[K comparable, S any] struct {
	queue   *Queue[K, S]
	key     K
	state   S
	holders int
	latest  *Ticket[K, S] // the last to be admitted
	waiting list.List     // of *Ticket
	timer   *time.Timer   // runs out the patience of the first waiter
}

// Ticket is one caller's place in a line, and then its hold on the key.
type Ticket[K comparable, S any] struct {
	line     *line[K, S]
	options  Options
	since    time.Time     // set if it had to wait
	admitted chan struct{} // made if it had to wait
	holds    bool
}

// Enter returns once the caller holds key, and the caller must then leave. If the
// deadline passes first, it returns [ErrDeadline]. A free key is had even after that.
func (q *Queue[K, S]) Enter(ctx context.Context, key K, o Options) (*Ticket[K, S], error) {
	q.mu.Lock()
	l := q.lines[key]
	if l == nil {
		if q.lines == nil {
			q.lines, q.awaited = map[K]*line[K, S]{}, map[K]*line[K, S]{}
		}
		l = &line[K, S]{queue: q, key: key}
		q.lines[key] = l
	}
	t := &Ticket[K, S]{line: l, options: o}
	if l.waiting.Len() == 0 && l.admit(t) {
		q.mu.Unlock()
		return t, nil
	}
	t.since, t.admitted = time.Now(), make(chan struct{})
	var expired <-chan time.Time
	if !o.Deadline.IsZero() {
		if !t.since.Before(o.Deadline) {
			q.mu.Unlock()
			return nil, ErrDeadline
		}
		expired = time.After(o.Deadline.Sub(t.since))
	}
	place := l.waiting.PushBack(t)
	q.awaited[key] = l
	l.advance()
	q.mu.Unlock()

	err := ErrDeadline
	select {
	case <-t.admitted:
		return t, nil
	case <-expired:
	case <-ctx.Done():
		err = conn.Cancelled(ctx)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	l.waiting.Remove(place)
	t.leave() // it may have been admitted at the same moment
	return nil, err
}

// Waiting returns how many callers are waiting for key.
func (q *Queue[K, S]) Waiting(key K) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l := q.lines[key]; l != nil {
		return l.waiting.Len()
	}
	return 0
}

// ErrDeadline means that the key was still held at [Options.Deadline].
var ErrDeadline = errors.New("rowlatch: the wait for the key is over")

func (l *line[K, S]) admit(t *Ticket[K, S]) bool {
	o := t.options
	if l.holders > 0 && (o.Shared != l.latest.options.Shared || !o.Shared && l.holders >= o.Slots) {
		return false
	}
	l.holders++
	l.latest, t.holds = t, true
	return true
}

// advance admits the waiters that fit, times the next one's patience, and forgets a line that is empty.
func (l *line[K, S]) advance() {
	head, latest := l.waiting.Front(), l.latest
	for ; head != nil && l.admit(head.Value.(*Ticket[K, S])); head = l.waiting.Front() {
		close(l.waiting.Remove(head).(*Ticket[K, S]).admitted)
	}
	if l.timer != nil && (head == nil || l.latest != latest) {
		l.timer.Stop()
		l.timer = nil
	}
	if head != nil && l.timer == nil {
		if patience := head.Value.(*Ticket[K, S]).options.Patience; patience > 0 {
			l.timer = time.AfterFunc(patience, l.latest.Leave)
		}
	}
	if head == nil && l.queue.awaited[l.key] == l {
		delete(l.queue.awaited, l.key)
	}
	if l.holders == 0 && l.queue.lines[l.key] == l {
		delete(l.queue.lines, l.key)
	}
}

// Leave gives up the key. It does nothing if t no longer holds it.
func (t *Ticket[K, S]) Leave() {
	t.line.queue.mu.Lock()
	defer t.line.queue.mu.Unlock()
	t.leave()
}

func (t *Ticket[K, S]) leave() {
	if t.holds {
		t.holds = false
		t.line.holders--
	}
	t.line.advance()
}

// Waited reports whether t had to wait for another holder.
func (t *Ticket[K, S]) Waited() bool { return t.admitted != nil }

// State returns what the key's holders share, until nobody holds or awaits it.
// They may use it at the same time.
func (t *Ticket[K, S]) State() *S { return &t.line.state }

// Awaited reports whether another caller is waiting for t's key.
func (t *Ticket[K, S]) Awaited() bool {
	t.line.queue.mu.Lock()
	defer t.line.queue.mu.Unlock()
	return t.line.waiting.Len() > 0
}

// Waiter describes a caller in line.
type Waiter struct {
	Since  time.Time
	Shared bool
}

// Lines returns the waiters for each key that is held, who may be none.
func (q *Queue[K, S]) Lines() map[K][]Waiter {
	q.mu.Lock()
	defer q.mu.Unlock()
	return waiters(q.lines)
}

// Awaited is [Queue.Lines] for the keys that have waiters. Its cost does not grow with the others.
func (q *Queue[K, S]) Awaited() map[K][]Waiter {
	q.mu.Lock()
	defer q.mu.Unlock()
	return waiters(q.awaited)
}

func waiters[K comparable, S any](lines map[K]*line[K, S]) map[K][]Waiter {
	all := make(map[K][]Waiter, len(lines))
	for key, l := range lines {
		all[key] = nil
		for place := l.waiting.Front(); place != nil; place = place.Next() {
			t := place.Value.(*Ticket[K, S])
			all[key] = append(all[key], Waiter{t.since, t.options.Shared})
		}
	}
	return all
}
