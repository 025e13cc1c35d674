package wait

import (
	"math/rand/v2"
	"time"

	"github.com/rowlatch/rowlatch/internal/lease/store"
)

// The bounds on the pause of the first waiter in line. With notifications,
// polling only has to make up for one that was missed, and for dead waiters.
const (
	minPoll         = time.Millisecond
	maxPoll         = 100 * time.Millisecond
	minPollNotified = 10 * time.Millisecond
)

// poller paces one waiter.
type poller struct {
	at, ahead int
	moved     time.Time // when the line last moved
}

// interval returns the pause after the denial t. It is a fraction of the time for which the
// line has stood still, so a lease lies idle for a fraction of its last hold.
// Those behind the second poll less often, and so does everybody while attempts
// take long, so that polling cannot swamp a busy server.
func (p *poller) interval(t store.Denial, listening bool) time.Duration {
	if t.At != p.at || t.Ahead != p.ahead {
		p.at, p.ahead, p.moved = t.At, t.Ahead, time.Now()
	}
	least, most := minPoll, maxPoll
	if t.Blocked && listening {
		least, most = minPollNotified, placeRefresh
	}
	d := min(max(time.Since(p.moved)/4, least, 2*t.Took), most)
	d = min(d*time.Duration(max(t.Ahead, 1)), placeRefresh)
	d = d/2 + rand.N(d/2)
	if t.Blocked {
		d = min(d, t.Left+minPoll)
	}
	return d
}
