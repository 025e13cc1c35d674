package ratelimit

import (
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
type Limit meter.Declared

// Bucket returns a limit that holds at most burst units, and refills evenly with
// rate of them in each period. In any stretch of time t it admits at most
// burst + rate × t / period.
func Bucket(rate int, period time.Duration, burst int) Limit {
	return Limit(meter.Bucket(int64(rate), period, int64(burst)))
}

// Window returns a limit of n units in the period that begins when the first is
// taken. Then all are back at once. A stretch of one period can span two windows,
// and so admit up to 2n − 1. With an n of 1 it is a cooldown.
func Window(n int, period time.Duration) Limit {
	return Limit(meter.Window(int64(n), period))
}

// String returns the call that makes l, such as "Window(1, 1m0s)".
func (l Limit) String() string { return meter.Declared(l).String() }

// call returns a checked call for n units.
func (l Limit) call(op meter.Op, key string, n int) (meter.Call, error) {
	limit, err := meter.Declared(l).Checked()
	switch {
	case err != nil:
	case n < 0:
		err = fmt.Errorf("rowlatch: ratelimit: n is %d, and cannot be negative", n)
	case op != meter.Give && int64(n) > limit.Burst:
		err = fmt.Errorf("rowlatch: ratelimit.%v can never give %d at once", l, n)
	}
	return meter.Call{Op: op, Key: key, Limit: limit, N: min(int64(n), meter.MaxCount)}, err
}
