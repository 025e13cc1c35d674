package conn

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/stmt"
)

// A holder is a call that runs a user's function while it has a connection which the user
// did not ask for. The function may need another, and other calls may be waiting in the server
// for the holder's locks. If they filled the pool, nobody could go on.
//
// So whatever can wait in the server takes a seat: a write outside a transaction, a transaction
// and a holder. While there is a holder, the seats and the connections that lockers have borrowed
// come to one less than the pool. The holders of other processes are then sure to finish too.
// Reads and rate limits take no seat, and calls from within a user's function never wait for one.

// Sized is a [Pool] whose size is not its [Pool.Budget].
type Sized interface {
	// Size returns the most connections that the pool has at once, or 0 if it has no limit.
	Size() int
}

// Underlying is a [Pool] that pools of another adapter can lie on.
type Underlying interface {
	// AsSource returns their [Pool.Source].
	AsSource() *State
}

// budgetOf returns the one budget of p and of all the pools that have its connections.
func budgetOf(p Pool) *budget { return Part[budget](SourceOf(p)) }

// SourceOf returns what stands for p and for all the pools that have its connections, through either adapter.
func SourceOf(p Pool) *State {
	if u, ok := p.(Underlying); ok {
		return u.AsSource()
	}
	return p.Source()
}

func sizeOf(p Pool) int {
	if s, ok := p.(Sized); ok {
		return s.Size()
	}
	return p.Budget()
}

// standstill is how long nobody may have got a seat before the last connection is let go too.
// The holders may be waiting for a goroutine of their own that is in the line, or just be slow.
// It does not go to a write that is known to wait for a holder's row, and any other gives it back if it has to wait.
// Nor does it go to a holder while a write is under way, which may come to wait for that holder.
const standstill = time.Second

// budget shares out the connections of one pool. With no holder, a seat costs only atomic additions.
type budget struct {
	seats    atomic.Int64
	passers  atomic.Int64 // the seats that have that role
	watchers atomic.Int64 // holders, and callers in line
	borrowed atomic.Int64 // changed under mu
	// stuck counts the calls from within a user's function that have lasted for a standstill.
	stuck atomic.Int64

	mu      sync.Mutex
	size    int // as last seen
	holders int
	locked  map[string]int // the holders' rows, as far as they are known
	line    list.List      // of *seeker
	moved   time.Time      // when a seat was last given in the usual way
}

type role uint8

const (
	writer role = iota // one statement
	passer             // it runs no function that may need the pool, or else the user has asked for its connection
	holder
	bystander // like a read, it takes no seat
)

type seeker struct {
	role   role
	row    string // that it writes, if it is known
	last   bool   // it has been given the last connection
	seated chan struct{}
}

// seat is a place in a budget. The zero seat is that of a call which is not on a pool.
type seat struct {
	budget *budget
	role   role
	last   bool
	nested *time.Timer
	rows   []string // that a holder has locked; guarded by the budget's mu
}

// sit returns a seat, which the caller must leave, once there is one. row may be nil.
func (h *Handle) sit(ctx context.Context, r role, row *stmt.RowID) (seat, error) {
	return h.sitOr(ctx, r, row, nil)
}

// sitOr is sit with the function of [TxOptions.Queued].
func (h *Handle) sitOr(ctx context.Context, r role, row *stmt.RowID, queued func() error) (seat, error) {
	pool := h.Pool()
	if pool == nil || r == bystander {
		return seat{}, nil
	}
	b := h.budget
	if r != holder {
		// A holder announces itself and then counts the seats, so one of the two sees the other.
		if b.seats.Add(1); b.watchers.Load() == 0 {
			b.count(r, 1)
			return seat{budget: b, role: r}, nil
		}
		b.seats.Add(-1)
	}
	return b.await(ctx, pool, r, row, queued)
}

func (b *budget) await(ctx context.Context, pool Pool, r role, row *stmt.RowID, queued func() error) (seat, error) {
	s, me := seat{budget: b, role: r}, &seeker{role: r, seated: make(chan struct{})}
	if row != nil {
		me.row = row.String()
	}
	size, nested := sizeOf(pool), inFunction(ctx)
	b.mu.Lock()
	if b.size = size; b.watchers.Add(1) == 1 {
		b.moved = time.Now()
	}
	var place *list.Element
	if nested {
		b.admit(me)
		s.nested = time.AfterFunc(standstill, func() { b.stuck.Add(1) })
	} else if me.last = ctx.Value(aheadKey{}) != nil; me.last {
		b.admit(me)
	} else {
		place = b.line.PushBack(me)
	}
	b.advance()
	b.mu.Unlock()

	for {
		select {
		case <-me.seated:
			s.last = me.last
			return s, nil
		default:
		}
		select {
		case <-me.seated:
		case <-time.After(standstill / 4):
			size := sizeOf(pool)
			b.mu.Lock()
			b.size = size
			b.advance()
			b.mu.Unlock()
			if queued != nil {
				if err := s.stayIf(queued, me, place); err != nil {
					return seat{}, err
				}
				queued = nil
			}
		case <-ctx.Done():
			if b.withdraw(me, place) {
				return seat{}, fmt.Errorf("waiting for a connection of the pool: %w", Cancelled(ctx))
			}
		}
	}
}

// stayIf gives up me's place in line, or the seat s if that has come meanwhile, unless test returns nil.
func (s *seat) stayIf(test func() error, me *seeker, place *list.Element) error {
	stays := false
	defer func() {
		if !stays && !s.budget.withdraw(me, place) {
			s.leave()
		}
	}()
	err := test()
	stays = err == nil
	return err
}

// withdraw takes s out of the line, unless it has just got its seat.
func (b *budget) withdraw(s *seeker, place *list.Element) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-s.seated:
		return false
	default:
	}
	b.line.Remove(place)
	b.watchers.Add(-1)
	b.advance()
	return true
}

func (b *budget) count(r role, n int64) {
	if r == passer {
		b.passers.Add(n)
	}
}

func (b *budget) admit(s *seeker) {
	b.seats.Add(1)
	if b.count(s.role, 1); s.role == holder {
		b.holders++
	} else {
		b.watchers.Add(-1)
	}
	close(s.seated)
}

// free returns how many more seats leave one connection. A pool that cannot spare one has no limit.
func (b *budget) free() (n int64, limited bool) {
	room := int64(b.size) - b.borrowed.Load() - 1
	return room - b.seats.Load(), room > 0
}

// advance seats those in line who fit, in order.
func (b *budget) advance() {
	for place := b.line.Front(); place != nil; {
		s, next := place.Value.(*seeker), place.Next()
		switch free, limited := b.free(); {
		case !limited || free > 0 || s.role != holder && b.holders == 0 && place == b.line.Front():
			b.moved = time.Now()
		case free < 0 || time.Since(b.moved) < standstill:
			return
		case s.role == holder && b.seats.Load() > b.passers.Load(), b.locked[s.row] > 0:
			place = next // it would keep the last connection from the others
			continue
		default:
			s.last = true
		}
		b.line.Remove(place)
		b.admit(s)
		place = next
	}
}

// locks notes that a holder has locked row, until it leaves.
func (s *seat) locks(row *stmt.RowID) {
	b, name := s.budget, row.String()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.locked == nil {
		b.locked = map[string]int{}
	}
	b.locked[name]++
	s.rows = append(s.rows, name)
}

// watching returns fn with a transaction that tells s of the rows that it writes.
func (s *seat) watching(fn TxFunc) TxFunc {
	return func(ctx context.Context, tx *Handle) error {
		tx.holder = s // nobody else has seen the handle yet
		return fn(ctx, tx)
	}
}

func (s *seat) leave() {
	b := s.budget
	if b == nil {
		return
	}
	if s.nested != nil {
		s.nested.Stop()
	}
	b.count(s.role, -1)
	if b.seats.Add(-1); b.watchers.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.role == holder {
		for _, name := range s.rows {
			if b.locked[name]--; b.locked[name] == 0 {
				delete(b.locked, name)
			}
		}
		b.holders--
		b.watchers.Add(-1)
	}
	b.advance()
}

// Borrow counts a connection that a locker is about to take out of pool, until giveBack is called.
// It reports false if that is the one which is being left for holders, or one of the two that a
// later holder and its function will need, and counts it all the same.
func Borrow(pool Pool) (giveBack func(), ok bool) {
	b, size := budgetOf(pool), sizeOf(pool)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.size = size
	free, _ := b.free()
	left := int64(size) - b.borrowed.Add(1)
	return sync.OnceFunc(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.borrowed.Add(-1)
		b.advance()
	}), size == 0 || left >= 2 && (b.holders == 0 || free > 0)
}

// Cramped reports whether h is a pool that has no connection to spare for a holder's function.
func (h *Handle) Cramped() bool {
	if h.Pool() == nil {
		return false
	}
	size := int64(sizeOf(h.Pool()))
	return size > 0 && size-h.budget.borrowed.Load() < 2
}
