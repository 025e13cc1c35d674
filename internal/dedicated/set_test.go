package dedicated_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dedicated"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// worker records what its set asks of it.
type worker struct {
	dedicated.Worker
	works, checks atomic.Int32
	ended         chan error
}

func newWorker(spare bool, setUp error) *worker {
	w := &worker{ended: make(chan error, 1)}
	w.Worker = dedicated.Worker{
		Spare: spare, Wake: make(dedicated.Signal, 1),
		SetUp:  func(context.Context, *dedicated.Conn) error { return setUp },
		Work:   func(context.Context) error { w.works.Add(1); return nil },
		Check:  func(context.Context, time.Duration) error { w.checks.Add(1); return nil },
		Closed: func(why error, _ bool) { w.ended <- why },
	}
	return w
}

func (w *worker) endsWith(t *testing.T, want error) {
	t.Helper()
	if why := <-w.ended; !errors.Is(why, want) {
		t.Errorf("the connection ended with %v, want %v", why, want)
	}
}

func TestPinnedSetKeepsItsLastConnection(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		s := &dedicated.Set{DB: (*conn.Handle)(db.DB), Recheck: time.Millisecond}
		defer s.Close()
		unpin, a, b := s.Pin(), newWorker(false, nil), newWorker(false, nil)
		s.Start(t.Context(), a.Worker)
		s.Start(t.Context(), b.Worker)
		kept := a
		select {
		case <-a.ended:
			kept = b
		case <-b.ended:
		}
		checks := kept.checks.Load()
		kept.Wake.Raise()
		testdb.Eventually(t, "work and checks on the last connection", func() bool {
			return kept.works.Load() == 1 && kept.checks.Load() > checks+3
		})
		unpin()
		kept.endsWith(t, dedicated.ErrRetired)
		if s.Len() != 0 {
			t.Errorf("%d connections are left", s.Len())
		}
	})
}

func TestSpareConnectionsAreRationed(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		s := &dedicated.Set{DB: (*conn.Handle)(db.DB), Max: 1, Redial: time.Hour, Recheck: time.Hour}
		ctx, cancel := context.WithCancel(t.Context())
		starts := func(w *worker, want bool, when string) *worker {
			t.Helper()
			if s.Start(ctx, w.Worker) != want {
				t.Fatalf("%s, Start reported %v", when, !want)
			}
			return w
		}
		first := starts(newWorker(true, nil), true, "in an empty set")
		testdb.Eventually(t, "the connection to be free", func() bool { return !s.Busy() })
		starts(newWorker(true, nil), false, "in a full set")

		refusal := errors.New("the server will not do")
		starts(newWorker(false, refusal), true, "for a connection that is needed").endsWith(t, refusal)
		cancel()
		first.endsWith(t, context.Canceled)
		starts(newWorker(true, nil), false, "just after a refusal")
		s.Close()
		starts(newWorker(false, nil), false, "after Close")
	})
}

func TestSpareIsNotRedialledAtOnceAfterItFails(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		s := &dedicated.Set{DB: (*conn.Handle)(db.DB), Max: 1, Redial: time.Hour}
		defer s.Close()
		for _, why := range []error{dedicated.ErrRetired, errors.New("the session was killed")} {
			w := newWorker(true, nil)
			w.Wake, w.Work = nil, func(context.Context) error { return why }
			if !s.Start(t.Context(), w.Worker) {
				t.Fatal("no connection was started, although none had failed")
			}
			w.endsWith(t, why)
		}
		if s.Start(t.Context(), newWorker(true, nil).Worker) {
			t.Error("a connection was started just after one failed")
		}
	})
}
