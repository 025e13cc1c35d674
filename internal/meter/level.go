package meter

import (
	"math"
	"math/bits"
	"time"
)

// The limits on a [Limit]. At them, no product of two values passes 128 bits and no sum passes 63.
const (
	MaxCount  = 1_000_000_000_000_000
	MinPeriod = time.Microsecond
	MaxPeriod = 36525 * 24 * time.Hour // also the longest that a key is remembered, and the longest time in a [Verdict]
)

// Limit lets a key have Burst units in use. They come back evenly, Rate of them in each Period.
// If Rate is 0 they all come back together, a Period after the first was taken.
type Limit struct {
	Rate, Burst int64
	Period      time.Duration
}

func (l Limit) samePace(other Limit) bool { return l.Rate == other.Rate && l.Period == other.Period }

// level is a key's row.
type level struct {
	Limit       // under which it was last decided
	used  int64 // it is above Burst if the limit has been lowered
	// progress counts up to Period, at which the next unit comes back. Each nanosecond
	// adds Rate to it, or 1 if all the units come back together.
	progress int64
	at       int64 // the moment that it describes, in microseconds by the database's clock
}

// settled returns v as it is at now. It leaves alone a level whose moment has not come, as after the clock has been set back.
func (v level) settled(now int64) level {
	if now <= v.at {
		return v
	}
	elapsed := min(now-v.at, MaxPeriod.Microseconds()) * int64(time.Microsecond)
	if v.at = now; v.used == 0 {
		return v
	}
	back, rest := mulAddDiv(elapsed, max(v.Rate, 1), v.progress, int64(v.Period))
	if v.Rate == 0 && back > 0 || elapsed == int64(MaxPeriod) {
		back = v.used
	}
	v.progress = rest
	return v.less(back)
}

// less returns v with n fewer units in use, or none.
func (v level) less(n int64) level {
	if v.used -= min(n, v.used); v.used == 0 {
		v.progress = 0
	}
	return v
}

// under returns v with its units carried over to l. With byTime, what carries over is the time until it is full.
func (v level) under(l Limit, byTime bool) level {
	switch {
	case v.used == 0 || v.samePace(l):
	case byTime && l.Rate > 0:
		whole, part := mulAddDiv(int64(v.until(v.used)), l.Rate, 0, int64(l.Period))
		if v.used, v.progress = min(whole, math.MaxInt64/4), 0; part > 0 {
			v.used, v.progress = v.used+1, int64(l.Period)-part
		}
	case v.Rate > 0 && l.Rate > 0:
		v.progress, _ = mulAddDiv(v.progress, int64(l.Period), 0, int64(v.Period))
	case v.Rate > 0 || l.Rate > 0:
		v.progress = 0
	case v.progress >= int64(l.Period): // the window keeps its start, and so is over
		v = v.less(v.used)
	}
	v.Limit = l
	return v
}

// moved returns v as it is at now, under l. If that is another limit, it came into force at some
// moment since v's own, and the key has the better of the earliest and the latest.
func (v level) moved(now int64, l Limit, byTime bool) level {
	late := v.settled(now).under(l, byTime)
	if byTime || v.samePace(l) {
		return late
	}
	if early := v.under(l, false).settled(now); early.used < late.used || early.used == late.used && early.progress > late.progress {
		return early
	}
	return late
}

// free returns how many units can be taken.
func (v level) free() int64 { return max(v.Burst-v.used, 0) }

// until returns how long it is until n more units have come back.
func (v level) until(n int64) time.Duration {
	if n <= 0 {
		return 0
	}
	next := int64(v.Period) - v.progress
	if v.Rate == 0 {
		return time.Duration(next)
	}
	wait, _ := mulAddDiv(n-1, int64(v.Period), next+v.Rate-1, v.Rate)
	return min(time.Duration(wait), MaxPeriod)
}

// A row expires at a multiple of expiryGrain, at least expirySlack after its key is full.
// So a busy key seldom changes the index on that column, and is not deleted between two calls.
const expiryGrain, expirySlack = 2_000_000, 1_000_000

// life returns the microseconds for which v's row is needed, with the slack.
func (v level) life() int64 { return v.until(v.used).Microseconds() + expirySlack }

func (v level) expiry() int64 { return ((v.at+v.life())/expiryGrain + 1) * expiryGrain }

// mulAddDiv divides a*b+c by d. None is negative, and a quotient that does not fit is the largest that does.
func mulAddDiv(a, b, c, d int64) (quotient, remainder int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(c), 0)
	if hi += carry; hi >= uint64(d) {
		return math.MaxInt64, 0
	}
	q, r := bits.Div64(hi, lo, uint64(d))
	return int64(min(q, math.MaxInt64)), int64(r)
}
