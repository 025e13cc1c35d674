package history

import "time"

// Limit is a rate limit: a bucket, or a window if Rate is 0.
type Limit struct {
	Rate, Burst int64
	Period      time.Duration
}

// Lasting is a period so long that nothing comes back within a run.
const Lasting = 30 * 24 * time.Hour

// Refill is the longest that an exhausted key takes to be full again.
func (l Limit) Refill() time.Duration {
	if l.Rate == 0 || l.Period == Lasting {
		return l.Period
	}
	return l.Period * time.Duration(l.Burst) / time.Duration(l.Rate)
}

// Most is how many units a key may admit within any stretch of length d.
func (l Limit) Most(d time.Duration) int64 {
	switch {
	case l.Period == Lasting:
		return l.Burst
	case l.Rate == 0: // the stretch may begin as one window ends
		return l.Burst * int64(d/l.Period+2)
	}
	return l.Burst + l.Rate*int64(d)/int64(l.Period)
}
