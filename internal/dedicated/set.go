package dedicated

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// ErrRetired ends a connection that is no longer needed.
var ErrRetired = errors.New("the connection is no longer needed")

// Set is some connections that are used alike, each by a goroutine of its own.
// Set its exported fields before its first use.
type Set struct {
	DB *conn.Handle
	// Max is how many connections there may be with a spare one among them, and
	// Redial how long none is tried after one could not be opened.
	Max    int
	Redial time.Duration
	// OpenTimeout, unless it is zero, bounds dialling and setting up.
	OpenTimeout time.Duration
	// Recheck is how often a connection that has no work is checked, and Idle how
	// long it is kept unused.
	Recheck, Idle time.Duration

	running sync.WaitGroup
	mu      sync.Mutex
	counts  Counts
	refused time.Time
	closed  bool
}

// Counts describes a [Set].
type Counts struct {
	Total   int // from the start of dialling to the end of closing
	Opening int
	Serving int
	Waiting int // serving, and free for work
	Pins    int
}

// Worker is what one connection does. Its functions run on the connection's
// goroutine, and an error from any of them ends the connection.
type Worker struct {
	// Spare marks a connection that the caller can do without.
	Spare bool
	SetUp func(context.Context, *Conn) error
	// Work is called each time that Wake is raised. With no Wake it is called once,
	// and is the whole life of the connection.
	Wake Signal
	Work func(context.Context) error
	// Check, if set, is told for how long there has been no work.
	Check func(ctx context.Context, idle time.Duration) error
	// MayRetire, if set, can keep a connection that has been idle for too long.
	MayRetire func() bool
	// Closed is told why the connection ended, and whether it had been set up.
	Closed func(why error, served bool)
}

// Signal wakes a worker. One that is raised while none waits is kept for the next.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Start opens a connection in the background, and has w use it until ctx ends. It
// reports false if s is closed, or if w is spare and s is to have no more for now.
func (s *Set) Start(ctx context.Context, w Worker) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || w.Spare && !s.hasRoom() {
		return false
	}
	s.counts.Total++
	s.counts.Opening++
	s.running.Go(func() {
		served, err := s.run(ctx, w)
		s.update(func(n *Counts) { n.Total-- })
		w.Closed(err, served)
	})
	return true
}

// HasRoom reports whether a spare connection would be started now.
func (s *Set) HasRoom() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hasRoom()
}

func (s *Set) hasRoom() bool {
	return s.counts.Total < s.Max && s.counts.Opening == 0 && time.Since(s.refused) > s.Redial
}

func (s *Set) run(ctx context.Context, w Worker) (served bool, err error) {
	opening, cancel := context.WithTimeout(ctx, cmp.Or(s.OpenTimeout, math.MaxInt64))
	c, err := Open(opening, s.DB, w.Spare)
	if err == nil {
		defer c.Close()
		err = w.SetUp(opening, c)
	}
	cancel()
	s.update(func(n *Counts) {
		if n.Opening--; err != nil {
			s.refused = time.Now()
		} else {
			n.Serving++
		}
	})
	if err != nil {
		return false, err
	}
	return true, s.serve(ctx, w)
}

// serve returns why the connection must end.
func (s *Set) serve(ctx context.Context, w Worker) (err error) {
	retired := false
	defer s.update(func(n *Counts) {
		if !retired {
			n.Serving--
		}
	})
	if w.Wake == nil {
		return w.Work(ctx)
	}
	ticker := time.NewTicker(s.Recheck)
	defer ticker.Stop()
	for used := time.Now(); err == nil; {
		switch woken := s.await(ctx, w.Wake, ticker.C); {
		case ctx.Err() != nil:
			err = context.Cause(ctx)
		case woken:
			err = w.Work(ctx)
			used = time.Now()
		case time.Since(used) >= s.Idle && (w.MayRetire == nil || w.MayRetire()) && s.retire():
			retired, err = true, ErrRetired
		case w.Check != nil:
			err = w.Check(ctx, time.Since(used))
		}
	}
	return err
}

func (s *Set) await(ctx context.Context, wake Signal, tick <-chan time.Time) (woken bool) {
	s.update(func(n *Counts) { n.Waiting++ })
	defer s.update(func(n *Counts) { n.Waiting-- })
	select {
	case <-wake:
		return true
	case <-tick:
	case <-ctx.Done():
	}
	return false
}

// retire stops counting a connection as serving, unless it is the last of a pinned set.
func (s *Set) retire() (retired bool) {
	s.update(func(n *Counts) {
		if retired = n.Pins == 0 || n.Serving > 1; retired {
			n.Serving--
		}
	})
	return retired
}

// Pin keeps the last connection from being retired until unpin is called, once.
func (s *Set) Pin() (unpin func()) {
	s.update(func(n *Counts) { n.Pins++ })
	return func() { s.update(func(n *Counts) { n.Pins-- }) }
}

// Counts returns how things stand.
func (s *Set) Counts() (counts Counts) {
	s.update(func(n *Counts) { counts = *n })
	return counts
}

func (s *Set) update(change func(*Counts)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.counts)
}

// Close waits for the connections to end, and starts no more. End their contexts first.
func (s *Set) Close() {
	s.update(func(*Counts) { s.closed = true })
	s.running.Wait()
}
