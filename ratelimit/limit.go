package ratelimit

import (
	"errors"
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch/internal/meter"
)

// A Limit says how much a key may have. Make one with [Bucket] or [Window].
//
// Its counts are from 1 to 10^15, and its period is from a microsecond to 100 years.
// A call with any other Limit, the zero one included, returns an error.
//
// A key has one limit at a time. If a call brings another, the units that the key
// has in use carry over. To hold somebody to two limits, give each a key of its own.
type Limit struct {
	window bool
	limit  meter.Limit
}

// Bucket returns a limit that holds at most burst units, and refills evenly with
// rate of them in each period. In any stretch of time t it admits at most
// burst + rate × t / period.
func Bucket(rate int, period time.Duration, burst int) Limit {
	return Limit{limit: meter.Limit{Rate: int64(rate), Period: period, Burst: int64(burst)}}
}

// Window returns a limit of n units in the period that begins when the first is
// taken. Then all are back at once. A stretch of one period can span two windows,
// and so admit up to 2n − 1. With an n of 1 it is a cooldown.
func Window(n int, period time.Duration) Limit {
	return Limit{window: true, limit: meter.Limit{Period: period, Burst: int64(n)}}
}

// String returns the call that makes l, such as "Window(1, 1m0s)".
func (l Limit) String() string {
	if l.window {
		return fmt.Sprintf("Window(%d, %v)", l.limit.Burst, l.limit.Period)
	}
	return fmt.Sprintf("Bucket(%d, %v, %d)", l.limit.Rate, l.limit.Period, l.limit.Burst)
}

// call returns a checked call for n units.
func (l Limit) call(op meter.Op, key string, n int) (c meter.Call, err error) {
	counts := func(n int64) bool { return n >= 1 && n <= meter.MaxCount }
	switch {
	case l == Limit{}:
		err = errors.New("rowlatch: the Limit is zero: make one with ratelimit.Bucket or ratelimit.Window")
	case !counts(l.limit.Burst) || !l.window && !counts(l.limit.Rate):
		err = fmt.Errorf("rowlatch: ratelimit.%v: a count must be from 1 to 10^15", l)
	case l.limit.Period < meter.MinPeriod || l.limit.Period > meter.MaxPeriod:
		err = fmt.Errorf("rowlatch: ratelimit.%v: the period must be from a microsecond to 100 years", l)
	case n < 0:
		err = fmt.Errorf("rowlatch: ratelimit: n is %d, and cannot be negative", n)
	case op != meter.Give && int64(n) > l.limit.Burst:
		err = fmt.Errorf("rowlatch: ratelimit.%v can never give %d at once", l, n)
	}
	return meter.Call{Op: op, Key: key, Limit: l.limit, N: min(int64(n), meter.MaxCount)}, err
}
