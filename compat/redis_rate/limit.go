package redis_rate

import (
	"fmt"
	"time"

	"github.com/rowlatch/rowlatch/internal/meter"
)

// Limit is a bucket that holds at most Burst events, and regains Rate of them evenly in each Period.
//
// Rate must be at least 1, and Period from a microsecond to 100 years. A count above 10^15 is taken as that.
type Limit struct {
	Rate   int
	Burst  int
	Period time.Duration
}

// PerSecond returns a limit that regains rate events in a second, and holds as many.
func PerSecond(rate int) Limit { return Limit{rate, rate, time.Second} }

// PerMinute returns a limit that regains rate events in a minute, and holds as many.
func PerMinute(rate int) Limit { return Limit{rate, rate, time.Minute} }

// PerHour returns a limit that regains rate events in an hour, and holds as many.
func PerHour(rate int) Limit { return Limit{rate, rate, time.Hour} }

var units = map[time.Duration]string{time.Second: "s", time.Minute: "m", time.Hour: "h"}

// String returns a text such as "10 req/s (burst 20)".
func (l Limit) String() string {
	period, named := units[l.Period]
	if !named {
		period = l.Period.String()
	}
	return fmt.Sprintf("%d req/%s (burst %d)", l.Rate, period, l.Burst)
}

// IsZero reports whether none of l's fields is set.
func (l Limit) IsZero() bool { return l.Rate == 0 && l.Burst == 0 && l.Period == 0 }

func (l Limit) bucket() (meter.Limit, error) {
	if l.Rate < 1 || l.Period < meter.MinPeriod || l.Period > meter.MaxPeriod {
		return meter.Limit{}, fmt.Errorf("redis_rate: %v: the rate must be at least 1, and the period from a microsecond to 100 years", l)
	}
	return meter.Limit{Rate: count(l.Rate), Burst: count(l.Burst), Period: l.Period}, nil
}

func count(n int) int64 { return min(max(int64(n), -meter.MaxCount), meter.MaxCount) }
