package store

import "time"

const (
	// maxGather is the longest that a batch waits for callers to join it.
	maxGather = 5 * time.Millisecond
	// maxRest is for how many batches nobody is waited for, if callers keep staying away.
	maxRest = 63
)

// gathering keeps together callers that ask again as soon as they have their answers. If the next
// batch left with the quickest of them, the rest would need a commit of their own, and would stay apart.
type gathering struct {
	missing int         // how many of those last answered have yet to ask again
	timer   *time.Timer // set while serial batches wait for them
	// Each time in a row that most of them stay away, nobody is waited for in twice as many batches.
	rest, resting int
}

// gather holds back serial batches until n more requests have come. It is called before n callers are
// answered by a batch that took took, and waits for a fraction of that at most.
func (s *scheduler) gather(n int, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := &s.gathering
	if g.resting > 0 {
		g.resting--
		return
	}
	if g.missing += n; g.timer != nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(min(took/2, maxGather), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if g.timer == timer {
			g.end(2*g.missing < n) // a few are often late, having to wait for a name
			s.dispatch()
		}
	})
	g.timer = timer
}

func (g *gathering) end(came bool) {
	g.timer.Stop()
	if came {
		*g = gathering{}
	} else {
		*g = gathering{resting: g.rest, rest: min(2*g.rest+1, maxRest)}
	}
}

// arrive counts a request. The caller holds the scheduler's mutex.
func (g *gathering) arrive() {
	if g.timer == nil {
		return
	}
	if g.missing--; g.missing == 0 {
		g.end(true)
	}
}
