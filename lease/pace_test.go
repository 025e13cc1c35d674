package lease

import (
	"testing"
	"time"
)

func TestPace(t *testing.T) {
	for _, period := range []time.Duration{minPeriod, time.Second, time.Hour, maxPeriod} {
		p, tick := pace{period: period, ttl: defaultTTL}, time.Unix(0, 0)
		for range 100 {
			tick = tick.Add(1)
			if !p.turnTo(tick) || p.turnTo(tick) || p.pause(tick, false) != 0 {
				t.Fatalf("%v: a new tick is not tried at once", period)
			}
			if got := p.pause(tick, true); got != min(period, maxSleep) {
				t.Fatalf("%v: it sleeps for %v after a success", period, got)
			}
			if p.failed(tick); p.pause(tick, false) > period/10 || p.afterOutage(1) > period/10 {
				t.Fatalf("%v: the first retry is late", period)
			}
			var longest time.Duration
			for range 100 {
				p.failed(tick)
				longest = max(longest, p.retryAt.Sub(tick))
				if end := tick.Add(period - 1); p.pause(end, false) > 1 {
					t.Fatalf("%v: it sleeps past the next tick", period)
				}
				if p.gaveWay(tick); p.pause(tick, false) > min(max(period/10, leastPoll), defaultTTL) {
					t.Fatalf("%v: it would be slow to see that a holder has failed", period)
				}
			}
			if longest < period/10 || longest > period/4 {
				t.Fatalf("%v: it backs off to %v", period, longest)
			}
		}
	}
}
