package meter

import (
	"errors"
	"fmt"
	"time"
)

// Declared is the underlying type of ratelimit.Limit: a limit as a user wrote it, which may not be a valid one.
type Declared struct {
	window bool
	limit  Limit
}

// Bucket is ratelimit.Bucket.
func Bucket(rate int64, period time.Duration, burst int64) Declared {
	return Declared{limit: Limit{Rate: rate, Period: period, Burst: burst}}
}

// Window is ratelimit.Window.
func Window(n int64, period time.Duration) Declared {
	return Declared{window: true, limit: Limit{Period: period, Burst: n}}
}

func (d Declared) String() string {
	if d.window {
		return fmt.Sprintf("Window(%d, %v)", d.limit.Burst, d.limit.Period)
	}
	return fmt.Sprintf("Bucket(%d, %v, %d)", d.limit.Rate, d.limit.Period, d.limit.Burst)
}

// Checked returns the limit, or what is wrong with it.
func (d Declared) Checked() (_ Limit, err error) {
	counts := func(n int64) bool { return n >= 1 && n <= MaxCount }
	switch {
	case d == Declared{}:
		err = errors.New("rowlatch: the Limit is zero: make one with ratelimit.Bucket or ratelimit.Window")
	case !counts(d.limit.Burst) || !d.window && !counts(d.limit.Rate):
		err = fmt.Errorf("rowlatch: ratelimit.%v: a count must be from 1 to 10^15", d)
	case d.limit.Period < MinPeriod || d.limit.Period > MaxPeriod:
		err = fmt.Errorf("rowlatch: ratelimit.%v: the period must be from a microsecond to 100 years", d)
	}
	return d.limit, err
}
